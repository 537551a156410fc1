#include "loader/driver_load.hpp"

namespace kpk {

void* Destination::load(const Driver& cuda, const UnitCode& code, std::string_view what) const {
  const ScopedRelaxedCapture relaxed;
  const ScopedContext current(context);
  const std::string bound = variables.empty() ? "" : bind_variables(code.bytes.view, variables);
  const void* const image = variables.empty() ? code.bytes.view.data() : bound.data();
  const char* const kernel = code.cubin && !code.cubin->kernels.empty() ? code.cubin->kernels[0].name.c_str() : nullptr;
  CUlibrary library = nullptr;
  CUmodule module = nullptr;
  cuda.check(
      context == nullptr ? cuda.load_library(library, image, kernel, bytes) : cuda.cuModuleLoadData(&module, image),
      cat("load ", what));
  return context == nullptr ? static_cast<void*>(library) : module;
}

// A failure is ignored: at exit the driver may have shut down first, and then there is nothing left to free.
void Destination::unload(const Driver& cuda, void* handle) const {
  context == nullptr ? cuda.cuLibraryUnload(static_cast<CUlibrary>(handle))
                     : cuda.cuModuleUnload(static_cast<CUmodule>(handle));
}

}  // namespace kpk
