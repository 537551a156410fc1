#include "os/terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/text.hpp"
#include "os/linux/quiet_write.hpp"
#include "os/process.hpp"

namespace kpk {
namespace {

// NOLINTNEXTLINE(readability-identifier-naming): it is read as the library is loaded.
const bool was_closed_at_load = fcntl(STDERR_FILENO, F_GETFD) < 0;

}  // namespace

void write_standard_error(std::string_view line, bool erases_line) {
  const std::string text = cat(erases_line ? "\r\x1b[K" : "", line);
  for (std::string_view rest = text; !rest.empty();) {
    const ssize_t count =
        write_quietly([&] { return TEMP_FAILURE_RETRY(write(STDERR_FILENO, rest.data(), rest.size())); });
    if (count <= 0) return;
    rest.remove_prefix(static_cast<size_t>(count));
  }
}

bool has_standard_error() {
  const int flags = fcntl(STDERR_FILENO, F_GETFD);
  if (was_closed_at_load || flags < 0 || fileno(stderr) != STDERR_FILENO) return false;
  // A redirection is inherited across exec, and most files that a program opens for itself are not.
  struct stat status{};
  return (flags & FD_CLOEXEC) == 0 || (fstat(STDERR_FILENO, &status) == 0 && !S_ISREG(status.st_mode));
}

std::optional<unsigned> terminal_width() {
  if (isatty(STDERR_FILENO) == 0 || environment_variable("TERM") == "dumb") return std::nullopt;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

bool has_colour(Stream stream) {
  return isatty(stream == Stream::kOutput ? STDOUT_FILENO : STDERR_FILENO) != 0 &&
         environment_variable("TERM") != "dumb" && !environment_variable("NO_COLOR");
}

}  // namespace kpk
