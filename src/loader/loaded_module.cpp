#include "loader/loaded_module.hpp"

#include <algorithm>

#include "binary/fatbin.hpp"
#include "package/spelling.hpp"

namespace kpk {

LoadedModule::~LoadedModule() {
  for (const Unit& unit : units_) {
    // At exit the driver may have shut down first, and then there is nothing left to free.
    if (unit.library != nullptr) driver().cuLibraryUnload(unit.library);
  }
}

LoadedModule::Unit LoadedModule::load(const SharedBytes& cubin) const {
  const Driver& cuda = driver();
  // The driver takes no length, so the cubin is checked first.
  Unit unit{nullptr, is_opaque() ? Cubin() : read_cubin(cubin.view), cubin};
  if (is_opaque()) read_fatbin(cubin.view);
  const std::vector<CubinKernel>& kernels = unit.cubin.kernels;
  const CUresult result = cuda.load_library(unit.library, cubin.view.data(),
                                            kernels.empty() ? nullptr : kernels[0].name.c_str(), Driver::Bytes::kKept);
  cuda.check(result, cat("load ", printable(routed_.module().name), " (", routed_.image().name(), ')'));
  return unit;
}

const LoadedModule::Unit* LoadedModule::unit(size_t index, Blocking blocking) {
  const auto acquire = [&] {
    return blocking == Blocking::kYes ? std::unique_lock(mutex_) : std::unique_lock(mutex_, std::try_to_lock);
  };
  Unit& unit = units_[index];
  if (const auto lock = acquire(); !lock || unit.library != nullptr) return lock ? &unit : nullptr;

  for (const std::shared_ptr<Job> job = routed_.job(index);;) {
    if (job && blocking == Blocking::kNo && !job->poll()) return nullptr;
    // The wait is outside the lock, so that the module's other units stay within reach.
    const SharedBytes cubin = routed_.cubin(index);
    const auto lock = acquire();
    if (!lock) return nullptr;
    if (abandoned_) fail(ErrorKind::kDriver, "another image has taken its place");
    try {
      if (unit.library == nullptr) unit = load(cubin);
      return &unit;
    } catch (const Error& error) {
      if (!job || error.kind() == ErrorKind::kOutOfMemory || !job->came_from_cache()) throw;
      job->distrust_cache();
    }
  }
}

std::optional<LoadedModule::Kernel> LoadedModule::kernel(std::string_view name, Blocking blocking) {
  const std::optional<size_t> index = routed_.find_unit(name);
  const Unit* const loaded = index ? unit(*index, blocking) : nullptr;
  if (index && loaded == nullptr) return std::nullopt;

  const std::string compiled_name = routed_.compiled_name(name);
  const CubinKernel* const found = loaded != nullptr ? loaded->cubin.find_kernel(compiled_name) : nullptr;
  if (CUkernel handle = nullptr;
      is_opaque() && driver().cuLibraryGetKernel(&handle, loaded->library, compiled_name.c_str()) == CUDA_SUCCESS) {
    return Kernel{.handle = handle, .module = &routed_};
  }
  if (found == nullptr) {
    fail(ErrorKind::kNotFound, printable(short_name(name)), " is not in the ", routed_.image().name(), " image of ",
         printable(routed_.module().name), ": it was built for other architectures only");
  }
  Kernel kernel{nullptr, &found->resources, loaded->cubin.virtual_arch, &routed_};
  const CUresult result = driver().cuLibraryGetKernel(&kernel.handle, loaded->library, compiled_name.c_str());
  if (result != CUDA_SUCCESS) driver().check(result, "get the kernel " + printable(short_name(name)));
  return kernel;
}

std::optional<LoadedModule::Variable> LoadedModule::variable(std::string_view name) {
  const std::optional<size_t> index = routed_.find_unit(name);
  if (!index) return std::nullopt;
  CUlibrary library = unit(*index, Blocking::kYes)->library;
  const std::string compiled_name = routed_.compiled_name(name);
  const Driver& cuda = driver();
  Variable variable;
  CUresult result = cuda.cuLibraryGetGlobal(&variable.address, &variable.size, library, compiled_name.c_str());
  if (result == CUDA_ERROR_NOT_FOUND) {
    result = cuda.cuLibraryGetManaged(&variable.address, &variable.size, library, compiled_name.c_str());
  }
  if (result == CUDA_ERROR_NOT_FOUND) return std::nullopt;
  cuda.check(result, "get the variable " + printable(name));
  return variable;
}

bool LoadedModule::abandon() {
  const std::lock_guard lock(mutex_);
  abandoned_ = std::ranges::all_of(units_, [](const Unit& unit) { return unit.library == nullptr; });
  return abandoned_;
}

}  // namespace kpk
