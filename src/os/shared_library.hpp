#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kpk {

/// A shared library that stays loaded for the life of the process.
class SharedLibrary {
 public:
  /// Whether libraries that are loaded later may bind to its symbols.
  enum class Scope { kLocal, kGlobal };

  /// Throws with the system's reason. On Windows, a name with no folder is looked for in the system folder only.
  explicit SharedLibrary(const char* name, Scope scope = Scope::kLocal);

  /// The library's own, past any library that wraps dlsym. Null if there is no such symbol.
  void* find(const char* symbol) const;

  // The rest serve the adapter, and exist only where it does.

  /// Empty unless the process has loaded it already.
  static std::optional<SharedLibrary> if_loaded(const char* name);
  /// What dlsym gives the program, which may be one of the adapter's hooks.
  void* find_as_program(const char* symbol) const;
  /// What the dlsym behind the adapter's gives.
  void* find_behind_adapter(const char* symbol) const;

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

/// The program, or a library in it.
struct LoadedObject {
  std::string path;
  uintptr_t base = 0;  ///< What was added to the addresses in its file.
};

/// It does not wait for a dlopen that is running constructors, which may be waiting for a compile.
std::optional<LoadedObject> object_containing(const void* address);

}  // namespace kpk
