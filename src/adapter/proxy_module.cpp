#include "adapter/proxy_module.hpp"

#include <algorithm>

#include "adapter/load_image.hpp"

namespace kpk::adapter {

ProxyModule::ProxyModule(std::shared_ptr<SplitModule> code, CUcontext context, OnFallback on_fallback)
    : code_(std::move(code)),
      context_(context),
      on_fallback_(std::move(on_fallback)),
      units_(code_->plan().units.size()) {}

CUresult ProxyModule::load(const std::string& image, const ptx::Unit* unit, void*& handle) const {
  const bool has_kernel = unit != nullptr && !unit->kernels.empty();
  return load_image(image, has_kernel ? code_->plan().compiled_name(unit->kernels[0]) : "", context_, handle);
}

CUresult ProxyModule::open(void*& handle) {
  const CUresult result = load(code_->compiled_empty(), nullptr, empty_);
  handle = empty_;
  return result;
}

void ProxyModule::close() {
  const std::lock_guard lock(mutex_);
  const auto unload = [&](void*& handle) {
    if (handle == nullptr) return;
    is_library() ? driver().cuLibraryUnload(static_cast<CUlibrary>(handle))
                 : driver().cuModuleUnload(static_cast<CUmodule>(handle));
    handle = nullptr;
  };
  unload(whole_);
  std::ranges::for_each(units_, unload);
}

/// Call it with the lock held.
CUresult ProxyModule::fall_back(size_t unit, const std::string& reason) {
  if (is_loaded(unit)) return CUDA_SUCCESS;
  if (std::ranges::all_of(units_, [](const void* handle) { return handle == nullptr; })) {
    on_fallback_(reason);
    return load(code_->whole_as_ptx(), nullptr, whole_);
  }
  on_fallback_("for one unit, " + reason);
  return load(code_->as_ptx(unit), nullptr, units_[unit]);
}

CUresult ProxyModule::load_unit(size_t unit, std::string_view name) {
  const ptx::Unit& planned = code_->plan().units[unit];
  const bool is_kernel = std::ranges::count(planned.kernels, name) > 0;
  for (std::unique_lock lock(mutex_); !is_loaded(unit);) {
    lock.unlock();  // The module's other units stay within reach during the wait.
    std::string image;
    try {
      image = code_->compiled(unit, is_kernel ? name : "");
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kNoImage) throw;  // The policy forbids compiling, by the driver too.
      lock.lock();
      return fall_back(unit, error.what());
    }
    lock.lock();
    const CUresult result = is_loaded(unit) ? CUDA_SUCCESS : load(image, &planned, units_[unit]);
    if (!blames_image(result)) return result;
    if (!distrust_cache(code_->jobs(unit))) {
      return fall_back(unit, "the driver refused the compiled code: " + driver().describe(result));
    }
  }
  return CUDA_SUCCESS;
}

CUresult ProxyModule::load_all() {
  Wants all;
  for (size_t unit = 0; unit < units_.size(); ++unit) {
    for (const std::shared_ptr<Job>& job : code_->jobs(unit)) all.add({job}, Priority::kNeeded);
  }
  for (size_t unit = 0; unit < units_.size(); ++unit) {
    if (const CUresult result = load_unit(unit, ""); result != CUDA_SUCCESS) return result;
  }
  return CUDA_SUCCESS;
}

CUresult ProxyModule::locate(std::string_view name, Place& place) {
  const std::optional<size_t> unit = code_->find_unit(name);
  if (const CUresult result = unit ? load_unit(*unit, name) : CUDA_SUCCESS; result != CUDA_SUCCESS) return result;
  const std::lock_guard lock(mutex_);
  if (whole_ != nullptr || !unit) {
    place = {whole_ != nullptr ? whole_ : empty_, std::string(name)};
  } else {
    place = {units_[*unit], code_->plan().compiled_name(name)};
  }
  return CUDA_SUCCESS;
}

}  // namespace kpk::adapter
