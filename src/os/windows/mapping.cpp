// Windows lets nobody cut a mapped file short. A network drive can still go away under it.

#include "os/mapping.hpp"

#include "os/windows/descriptor.hpp"

namespace kpk {
namespace {

struct UnmapView {
  void operator()(void* address) const { UnmapViewOfFile(address); }
};

}  // namespace

SharedBytes map_descriptor(const Descriptor& file, std::string_view path) {
  const uint64_t size = file.size();
  const Handle section(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  void* const address = section ? MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, size) : nullptr;
  if (address == nullptr) fail_system("map", path);
  return {{static_cast<const char*>(address), size}, std::shared_ptr<void>(address, UnmapView())};
}

bool is_mapped(const SharedBytes& bytes) { return std::get_deleter<UnmapView>(bytes.owner) != nullptr; }

// Unlocking pages that are not locked takes them out of the working set.
void release_pages(const SharedBytes& bytes) {
  if (is_mapped(bytes) && !bytes.view.empty()) VirtualUnlock(const_cast<char*>(bytes.view.data()), bytes.view.size());
}

// Where the kernel does the reading, a missing page is an error and not an exception.
SharedBytes snapshot(const SharedBytes& bytes) {
  if (!is_mapped(bytes) || bytes.view.empty()) return bytes;
  std::string copy(bytes.view.size(), '\0');
  if (ReadProcessMemory(GetCurrentProcess(), bytes.view.data(), copy.data(), copy.size(), nullptr) == 0)
    fail(ErrorKind::kIo, "its file can no longer be read. Open it again, from a drive that stays connected");
  return SharedBytes::own(std::move(copy));
}

void exit_on_truncated_file() {}

}  // namespace kpk
