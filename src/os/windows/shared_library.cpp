#include "os/shared_library.hpp"

#include "base/error.hpp"
#include "base/once.hpp"
#include "os/paths.hpp"
#include "os/windows/system.hpp"

namespace kpk {
namespace {

/// The base of the program or DLL that holds it, which is also its handle.
void* allocation_of(const void* address) {
  MEMORY_BASIC_INFORMATION region{};
  return VirtualQuery(address, &region, sizeof region) != 0 && region.Type == MEM_IMAGE ? region.AllocationBase
                                                                                        : nullptr;
}

LoadedObject describe_object(void* base) {
  const auto fill = [&](wchar_t* text, DWORD size) {
    return GetModuleFileNameW(static_cast<HMODULE>(base), text, size);
  };
  return {from_system_path(filled_text(fill)), reinterpret_cast<uintptr_t>(base)};
}

/// Asking for a path may take the loader lock, whose holder may be waiting for the thread that asks. So kpack's own is
/// read as it is loaded, and never destroyed.
const LoadedObject& own_object() {
  return make_once([] { return describe_object(allocation_of(reinterpret_cast<const void*>(&own_object))); });
}

// NOLINTNEXTLINE(readability-identifier-naming)
[[maybe_unused]] const uintptr_t own_base = own_object().base;

}  // namespace

// The usual search takes in the program's folder and the current one, where anybody could have put a DLL.
SharedLibrary::SharedLibrary(const char* name, Scope /*scope*/) {
  const std::wstring file = has_folder(name) ? to_system_path(name) : widen(name);
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);  // A damaged DLL would open a dialog.
  handle_ = LoadLibraryExW(file.c_str(), nullptr,
                           LOAD_LIBRARY_SEARCH_SYSTEM32 | (has_folder(name) ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0));
  const DWORD code = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (handle_ == nullptr) fail_system("load", name, code);
}

void* SharedLibrary::find(const char* symbol) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol));
}

std::optional<LoadedObject> object_containing(const void* address) {
  void* const base = allocation_of(address);
  if (base == nullptr) return std::nullopt;
  return reinterpret_cast<uintptr_t>(base) == own_object().base ? own_object() : describe_object(base);
}

}  // namespace kpk
