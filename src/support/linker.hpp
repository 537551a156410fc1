// The dynamic linker.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kpk {

/// A shared library that stays loaded for the life of the process.
class SharedLibrary {
 public:
  /// Throws with the dynamic linker's reason.
  explicit SharedLibrary(const char* name);
  /// Null if the library has no such symbol. It is never one of the adapter's hooks.
  void* find(const char* symbol) const;

 private:
  void* handle_;
};

/// The program, or a library in it.
struct LoadedObject {
  std::string path;
  uintptr_t base = 0;  ///< What was added to the addresses in its file.
};

// These do not wait for a dlopen that is running constructors, which may be waiting for a compile.

std::vector<LoadedObject> loaded_objects();
std::optional<LoadedObject> object_containing(const void* address);

/// Grows whenever an object is loaded.
uint64_t loads_so_far();

/// Whether libkpack_adapter.so is loaded, and early enough to see the program's look-ups.
bool adapter_is_in_front();

}  // namespace kpk
