#include "driver/interposers.hpp"

#include <algorithm>
#include <vector>

#include "base/once.hpp"
#include "driver/driver.hpp"
#include "os/linux/linker.hpp"

namespace kpk {
namespace {

constexpr const char* kGetProcAddress = "cuGetProcAddress_v2";
constexpr int kOldestCuda = 12000;

const SharedLibrary& driver_library() {
  return make_once([] { return SharedLibrary(kDriverLibrary); });
}

LoadedObject owner_of(const void* function) { return object_containing(function).value_or(LoadedObject{}); }

/// Each function that the program may have been given for this one: by linking, by dlsym or by cuGetProcAddress.
std::vector<void*> as_the_program_finds(const DriverSymbol& function) {
  std::vector<void*> found{find_linked(function.symbol)};
  // An interposer's own code is run only if that is the one way to learn what it does.
  if (is_interposed(found[0])) return found;
  found.push_back(driver_library().find_as_program(function.symbol));
  const bool is_wrapped_behind = is_interposed(function_behind_adapter(kGetProcAddress));
  for (void* const getter : {find_linked(kGetProcAddress), driver_library().find_as_program(kGetProcAddress)}) {
    if (getter == nullptr || (!is_interposed(getter) && !is_wrapped_behind)) continue;
    CUdriverProcAddressQueryResult status{};
    reinterpret_cast<decltype(&cuGetProcAddress)>(getter)(function.name, &found.emplace_back(), kOldestCuda, 0,
                                                          &status);
  }
  return found;
}

std::string find_unreachable_limiter() {
  if (!adapter_is_in_front()) return "";
#define KPK_TEXT(symbol) #symbol
#define KPK_SYMBOL(name) DriverSymbol{KPK_TEXT(name), #name},
  for (const DriverSymbol& function : {KPK_DEVICE_FUNCTIONS(KPK_SYMBOL)}) {
    for (void* const found : as_the_program_finds(function)) {
      if (is_interposed(found) && found != function_behind_adapter(function.symbol)) return owner_of(found).path;
    }
  }
#undef KPK_SYMBOL
#undef KPK_TEXT
  return "";
}

}  // namespace

bool is_drivers(const void* function) {
  return owner_of(function).base == make_once([] { return owner_of(driver_library().find("cuInit")).base; });
}

bool is_interposed(const void* function) {
  return function != nullptr && !is_drivers(function) && !is_part_of_adapter(function) && is_preloaded(function);
}

void* function_behind_adapter(const char* symbol) {
  for (void* const found : {driver_library().find_behind_adapter(symbol), find_linked_behind_adapter(symbol)}) {
    if (is_interposed(found)) return found;
  }
  return driver_library().find(symbol);
}

void* driver_function(const char* symbol) {
  // A hook would call back into the adapter, which may be the very caller, unless the adapter has stepped aside.
  if (adapter_always_hooks(symbol) && unreachable_limiter().empty()) return function_behind_adapter(symbol);
  void* const found = driver_library().find_as_program(symbol);
  return found != nullptr && is_drivers(found) ? function_behind_adapter(symbol) : found;
}

const std::string& unreachable_limiter() {
  return make_once([] { return find_unreachable_limiter(); });
}

Bypass bypass_of(const DriverSymbol& function) {
  if (driver_library().find(function.symbol) == nullptr) return Bypass::kNever;
  const std::vector<void*> found = as_the_program_finds(function);
  const auto misses_adapter = [](void* each) { return each != nullptr && !is_part_of_adapter(each); };
  if (is_interposed(found[0]) || std::any_of(found.begin() + 1, found.end(), misses_adapter)) return Bypass::kAlways;
  const bool is_rebound = found[0] != nullptr && is_drivers(found[0]) && adapter_is_bound_late();
  return misses_adapter(found[0]) && !is_rebound ? Bypass::kIfLinked : Bypass::kNever;
}

}  // namespace kpk
