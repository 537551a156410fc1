#include "adapter/deferred/deferred.hpp"

#include <algorithm>

#include "adapter/adapter.hpp"
#include "adapter/look_up.hpp"

namespace kpk::adapter {
namespace {

using Attribute = DeferredKernel::Attribute;

CUresult apply_to(CUfunction function, const Attribute& given) {
  return given.attribute == Attribute::kCacheConfig
             ? driver().cuFuncSetCacheConfig(function, static_cast<CUfunc_cache>(given.value))
             : driver().cuFuncSetAttribute(function, static_cast<CUfunction_attribute>(given.attribute), given.value);
}

CUresult apply_to(CUkernel kernel, const Attribute& given) {
  return given.attribute == Attribute::kCacheConfig
             ? driver().cuKernelSetCacheConfig(kernel, static_cast<CUfunc_cache>(given.value), given.device)
             : driver().cuKernelSetAttribute(static_cast<CUfunction_attribute>(given.attribute), given.value, kernel,
                                             given.device);
}

CUcontext context_of(CUstream stream) {
  // Asking about the legacy stream would end any capture of a blocking one.
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return current_context();
  CUcontext context = nullptr;
  driver().check(driver().cuStreamGetCtx(stream, &context), "find a stream's context");
  return context;
}

void keep(std::vector<Attribute>& attributes, const Attribute& given) {
  std::erase_if(attributes,
                [&](const Attribute& old) { return old.attribute == given.attribute && old.device == given.device; });
  attributes.push_back(given);
}

bool has_kernel(TrackedModule& part, const std::string& name) {
  CUkernel kernel = nullptr;
  return part.served
             ? part.served->find_kernel(name) != nullptr
             : driver().cuLibraryGetKernel(&kernel, static_cast<CUlibrary>(part.handle), name.c_str()) == CUDA_SUCCESS;
}

}  // namespace

DeferredKernel::DeferredKernel(std::weak_ptr<TrackedModule> owner, std::string name, bool may_wait)
    : owner_(std::move(owner)), name_(std::move(name)), may_wait_(may_wait) {}

std::shared_ptr<TrackedModule> DeferredKernel::owner() const {
  std::shared_ptr<TrackedModule> module = owner_.lock();
  if (!module) driver().check(CUDA_ERROR_INVALID_HANDLE, "use a kernel of an unloaded module");
  return module;
}

bool DeferredKernel::is_in_library() const { return owner()->served->is_library(); }

CUkernel DeferredKernel::kernel_handle() {
  Adapter::get().handles().set(as_kernel_.handle, {owner(), nullptr, name_.c_str()});
  return static_cast<CUkernel>(as_kernel_.handle);
}

Placeholder* DeferredKernel::find_function(CUcontext context) const {
  Placeholder* function = as_kernel_.next;
  while (function != nullptr && function->context != context) function = function->next;
  return function;
}

DeferredKernel::Function& DeferredKernel::function_of(const Placeholder& placeholder) {
  return *std::ranges::find(functions_, &placeholder, [](const Function& each) { return &each.placeholder; });
}

CUfunction DeferredKernel::function_handle(CUcontext context) {
  if (context == nullptr) driver().check(CUDA_ERROR_INVALID_CONTEXT, "find a function");
  if (const Placeholder* const known = find_function(context)) return static_cast<CUfunction>(known->handle);
  const ScopedContext current(context);
  const CUdevice device = find_device(-1).ordinal;
  Lock lock(mutex_);
  Placeholder* placeholder = find_function(context);
  if (placeholder == nullptr) placeholder = find_function(nullptr);
  if (placeholder == nullptr) {
    placeholder = &functions_.emplace_back(*this).placeholder;
    placeholder->next = as_kernel_.next.load();
    as_kernel_.next = placeholder;
  }
  function_of(*placeholder).device = device;
  placeholder->context = context;
  lock.unlock();
  Adapter::get().handles().set(placeholder->handle, {owner(), context, name_.c_str()});
  return static_cast<CUfunction>(placeholder->handle);
}

CUfunction DeferredKernel::look_up_function(CUcontext context) {
  CUfunction function = function_handle(context);
  Adapter::get().load_ahead().after_promise(owner(), name_, context);
  return function;
}

void DeferredKernel::forget(CUcontext ended) {
  const Lock lock(mutex_);
  Placeholder* const placeholder = find_function(ended);
  if (placeholder == nullptr) return;
  placeholder->real = nullptr;
  placeholder->is_ready_to_launch = false;
  placeholder->context = nullptr;
  function_of(*placeholder).attributes.clear();
}

/// A function's own attributes win over its kernel's, as in the driver.
void DeferredKernel::replay(const Function& function, void* real) {
  std::vector<Attribute> all;
  std::ranges::copy_if(attributes_, std::back_inserter(all),
                       [&](const Attribute& each) { return each.device == function.device; });
  all.insert(all.end(), function.attributes.begin(), function.attributes.end());
  for (const Attribute& each : all)
    driver().check(apply_to(static_cast<CUfunction>(real), each), "set an attribute of " + printable(name_));
}

void* DeferredKernel::load_function(Placeholder& placeholder) {
  if (void* const known = placeholder.real) return known;
  CUcontext context = placeholder.context;
  if (context == nullptr) driver().check(CUDA_ERROR_INVALID_HANDLE, "use a function whose context has ended");
  const ScopedContext current(context);
  void* const real = load_real_function(owner(), name_, context);
  const Lock lock(mutex_);
  if (placeholder.real == nullptr) replay(function_of(placeholder), real);
  return placeholder.real = real;
}

CUkernel DeferredKernel::real_kernel(const Device& device) {
  const std::shared_ptr<TrackedModule> module = owner();
  CUkernel real = load_real_kernel(module, name_, device);
  const Lock lock(mutex_);
  if (real_kernels_.contains(real)) return real;
  for (const Attribute& each : attributes_) {
    if (&module->part_for(find_device(each.device).arch) == &module->part_for(device.arch))
      driver().check(apply_to(real, each), "set an attribute of " + printable(name_));
  }
  real_kernels_.insert(real);
  return real;
}

void* DeferredKernel::load_for_all_contexts() {
  CUkernel real = real_kernel(find_device(-1));
  // The driver will launch its own function for each context, which must have what was set through the deferred one.
  std::vector<Placeholder*> with_attributes;
  Lock lock(mutex_);
  for (Function& function : functions_) {
    if (!function.attributes.empty()) with_attributes.push_back(&function.placeholder);
  }
  lock.unlock();
  for (Placeholder* const function : with_attributes) load_function(*function);
  return as_kernel_.real = real;
}

void* DeferredKernel::real_function(Placeholder& placeholder, CUstream stream, CUcontext context) {
  if (is_function(placeholder)) return load_function(placeholder);
  if (void* const known = as_kernel_.real) return known;
  // The first launch of a kernel that may wait has to be seen in each context.
  if (!may_wait_ && !is_per_context_ && has_one_real_kernel(*owner(), name_)) return load_for_all_contexts();
  return load_function(function_for(placeholder, stream, context));
}

Placeholder& DeferredKernel::function_for(Placeholder& placeholder, CUstream stream, CUcontext context) {
  if (is_function(placeholder)) return placeholder;
  is_per_context_ = true;
  if (context == nullptr) context = context_of(stream);
  if (Placeholder* const known = context != nullptr ? find_function(context) : nullptr) return *known;
  const ScopedContext current(context);
  return *Placeholder::of(function_handle(owning_context()));
}

void* DeferredKernel::function_to_launch(Placeholder& placeholder, CUstream stream, CUcontext context) {
  if (!may_wait_) return real_function(placeholder, stream, context);
  Placeholder& function = function_for(placeholder, stream, context);
  if (!function.is_ready_to_launch && function.context != nullptr) {
    const ScopedContext current(function.context.load());
    Adapter::get().load_ahead().before_launch(owner(), name_, function.context);
    function.is_ready_to_launch = true;
  }
  return load_function(function);
}

/// Whether the driver accepts the attribute whatever the kernel turns out to be, so that no compile is needed to tell.
bool DeferredKernel::is_sure_to_be_accepted(const Attribute& given, CUdevice device) const {
  const auto lies_in = [&](int least, int most) { return given.value >= least && given.value <= most; };
  if (given.attribute == Attribute::kCacheConfig) return lies_in(CU_FUNC_CACHE_PREFER_NONE, CU_FUNC_CACHE_PREFER_EQUAL);
  if (given.attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) return lies_in(-1, 100);
  if (given.attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return false;

  // The dynamic size must fit beside the static one. That has a bound only in code for a plain architecture: sm_90a and
  // its like may take all that the GPU has.
  constexpr int kMostStaticShared = 48 << 10;
  const std::optional<ServedModule>& served = owner()->part_for(find_device(device).arch).served;
  if (!served || served->ptx().image().arch.suffix != Arch::Suffix::kNone) return false;
  int shared = 0;
  driver().cuDeviceGetAttribute(&shared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device);
  return lies_in(0, shared - kMostStaticShared);
}

CUresult DeferredKernel::set(Placeholder& placeholder, Attribute attribute) {
  if (is_function(placeholder)) return set_for_function(placeholder, attribute);
  const CUresult result = set_for_kernel(attribute);
  // The driver loads a kernel when an attribute is set.
  if (result == CUDA_SUCCESS) Adapter::get().load_ahead().after_promise(owner(), name_, owning_context());
  return result;
}

CUresult DeferredKernel::set_for_function(Placeholder& placeholder, Attribute attribute) {
  Lock lock(mutex_);
  Function& function = function_of(placeholder);
  const bool can_wait = placeholder.real == nullptr && placeholder.context != nullptr && real_kernels_.empty();
  if (!can_wait || !is_sure_to_be_accepted(attribute, function.device)) {
    lock.unlock();
    auto* const real = static_cast<CUfunction>(load_function(placeholder));
    lock.lock();
    if (const CUresult result = apply_to(real, attribute); result != CUDA_SUCCESS) return result;
  }
  keep(function.attributes, attribute);
  return CUDA_SUCCESS;
}

CUresult DeferredKernel::set_for_kernel(Attribute attribute) {
  if (static_cast<size_t>(attribute.device) >= all_devices().size()) return CUDA_ERROR_INVALID_DEVICE;
  Lock lock(mutex_);
  if (!real_kernels_.empty() || !is_sure_to_be_accepted(attribute, attribute.device)) {
    lock.unlock();
    CUkernel real = real_kernel(find_device(attribute.device));
    lock.lock();
    if (const CUresult result = apply_to(real, attribute); result != CUDA_SUCCESS) return result;
  }
  keep(attributes_, attribute);
  for (const Function& function : functions_) {
    if (void* const real = function.placeholder.real) replay(function, real);
  }
  return CUDA_SUCCESS;
}

DeferredKernel* DeferredKernels::find(const std::shared_ptr<TrackedModule>& module, std::string_view name) {
  DeferredKernels& self = *module->deferred;
  const std::string key(name);
  const auto is_in_part = [&](const auto& entry) { return has_kernel(*entry.second, key); };
  if (!has_kernel(*module, key) && std::ranges::none_of(module->parts, is_in_part)) return nullptr;
  const bool may_wait = module->served->ptx().plan()->waiting_of(name) != ptx::Waiting::kNever;
  Lock lock(self.mutex_);
  const auto [found, is_new] = self.kernels_.try_emplace(key, module, key, may_wait);
  lock.unlock();
  if (is_new) Adapter::get().note_deferred();
  return &found->second;
}

void DeferredKernels::forget(CUcontext ended) {
  const Lock lock(mutex_);
  for (auto& entry : kernels_) entry.second.forget(ended);
}

}  // namespace kpk::adapter
