#include "start_up.hpp"

#include <csignal>

namespace kpk::tool {

std::vector<std::string> start_up(int count, char** arguments) {
  std::vector<std::string> words(arguments + 1, arguments + count);
  // With SIGCHLD ignored, the exit status of nvcc would be lost. But `run` must hand on what it has inherited.
  if (!words.empty() && words[0] == "run") return words;
  std::signal(SIGCHLD, SIG_DFL);
  // A limit on the size of files then fails a write, with a message. Unlike an ignored signal, a handler ends at exec.
  std::signal(SIGXFSZ, [](int /*signal*/) {});
  return words;
}

}  // namespace kpk::tool
