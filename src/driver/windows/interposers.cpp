// Nothing is preloaded on Windows, so every function is the driver's own.

#include "driver/interposers.hpp"

#include "base/once.hpp"
#include "driver/driver.hpp"
#include "os/shared_library.hpp"

namespace kpk {

void* driver_function(const char* symbol) {
  return make_once([] { return SharedLibrary(kDriverLibrary); }).find(symbol);
}

bool is_drivers(const void* /*function*/) { return true; }

}  // namespace kpk
