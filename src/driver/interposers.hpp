// Other libraries that wrap the driver's functions, as GPU limiters and tracers do. They may be preloaded in front of
// the adapter or behind it, and may work by their exports, by dlsym or by cuGetProcAddress.
#pragma once

#include <string>

namespace kpk {

/// A function of the driver's.
struct DriverSymbol {
  const char* symbol;  ///< "cuCtxPushCurrent_v2".
  const char* name;    ///< For cuGetProcAddress: "cuCtxPushCurrent".
};

/// Where the adapter passes a call on to: an interposer behind it, or else the driver. Null if neither has the symbol.
void* function_behind_adapter(const char* symbol);

/// What kpack calls for its own needs. It goes through every interposer that it safely can.
void* driver_function(const char* symbol);

/// A library that may change which GPUs and contexts the program sees, and that the adapter cannot call through. Empty
/// if there is none.
const std::string& unreachable_limiter();

/// When the program's call of a function that the adapter hooks may reach the driver without the adapter.
enum class Bypass {
  kNever,
  kIfLinked,  ///< The driver itself is preloaded in front. Whoever uses dlsym still gets the hook.
  kAlways,
};
Bypass bypass_of(const DriverSymbol& function);

bool is_drivers(const void* function);

/// Whether `function` belongs to a preloaded library other than the driver and kpack. A library of the program's own
/// may define the driver's symbols too, in order to load the driver lazily, but it is no interposer.
bool is_interposed(const void* function);

/// True on a thread while an interposer handles a call that kpack has made for its own needs.
inline bool& is_own_call() {
  thread_local bool is_own = false;
  return is_own;
}

}  // namespace kpk
