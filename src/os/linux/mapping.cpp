#include "os/mapping.hpp"

#include <sys/mman.h>

#include <array>
#include <csignal>

#include "os/linux/descriptor.hpp"

namespace kpk {
namespace {

struct Unmap {
  size_t size;
  void operator()(void* address) const { munmap(address, size); }
};

}  // namespace

SharedBytes map_descriptor(int descriptor, size_t size, std::string_view path) {
  void* const address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) fail_errno("map", path);
  return {{static_cast<const char*>(address), size}, std::shared_ptr<void>(address, Unmap{size})};
}

bool is_mapped(const SharedBytes& bytes) { return std::get_deleter<Unmap>(bytes.owner) != nullptr; }

void release_pages(const SharedBytes& bytes) {
  if (!is_mapped(bytes) || bytes.view.empty()) return;
  const size_t into_page = reinterpret_cast<uintptr_t>(bytes.view.data()) % static_cast<size_t>(getpagesize());
  madvise(const_cast<char*>(bytes.view.data() - into_page), into_page + bytes.view.size(), MADV_DONTNEED);
}

// The bytes go through a pipe, since where the kernel does the reading, a missing page is an error and not a signal.
// Reading the file instead would need a descriptor to stay open, which a host that becomes a daemon closes.
SharedBytes snapshot(const SharedBytes& bytes) {
  if (!is_mapped(bytes)) return bytes;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return bytes;  // A lack of descriptors must not fail a load.
  const Descriptor reader(ends[0]);
  const Descriptor writer(ends[1]);
  if (reader.get() < 0 || writer.get() < 0) return bytes;
  const size_t size = bytes.view.size();
  const std::shared_ptr<char[]> copy(new char[size]);
  for (size_t done = 0; done < size;) {
    const ssize_t count = write(writer.get(), bytes.view.data() + done, size - done);
    if (count < 0 && errno == EFAULT) {
      fail(ErrorKind::kIo,
           "its file has been overwritten since it was opened. Open it again, and replace files that are ",
           "in use by renaming, as mv does");
    }
    if (count <= 0 || read(reader.get(), copy.get() + done, static_cast<size_t>(count)) != count) return bytes;
    done += static_cast<size_t>(count);
  }
  return {{copy.get(), size}, copy};
}

void exit_on_truncated_file() {
  std::signal(SIGBUS, [](int /*signal*/) {
    constexpr std::string_view kMessage =
        "error: an input file was overwritten while it was being read; run this again\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    _exit(1);
  });
}

}  // namespace kpk
