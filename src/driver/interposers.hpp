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

/// Whether `function` belongs to an interposer, and not to the driver or to kpack.
bool is_interposed(const void* function);

}  // namespace kpk
