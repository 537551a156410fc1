// The driver's functions as the program sees them. Each hook has the name and the signature of its function.

#include <algorithm>

#include "adapter/hook_list.hpp"
#include "adapter/hooks/guarded.hpp"
#include "adapter/hooks/hook_table.hpp"
#include "adapter/look_up.hpp"
#include "compiler/link_contexts.hpp"
#include "driver/interposers.hpp"
#include "ptx/normalise.hpp"

// The hooks cover both versions of these, which cuda.h hides behind one name.
#undef cuGetProcAddress
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset

namespace kpk::adapter {
namespace {

/// `source` is an image in memory, or a path. `pass_on` makes the program's own call with it.
template <class Handle, class Source, class PassOn>
CUresult load(Handle* handle, Source source, const LoadOptions& options, const PassOn& pass_on) {
  const auto by_driver = [&] { return pass_on(source); };
  const bool has_gaps = (!options.jit.empty() && options.jit_values == nullptr) ||
                        (!options.library.empty() && options.library_values == nullptr);
  if (handle == nullptr || source == nullptr || has_gaps) return by_driver();
  return guarded([&](Adapter& adapter) {
    if constexpr (std::is_same_v<Source, const void*>) source = adapter.old_runtimes().original_of(source);
    SharedBytes file;
    const auto read = [&] {
      if constexpr (std::is_same_v<Source, const char*>) {
        file = read_image_file(source);
        return read_request(file, options);
      } else {
        return read_request(source, options);
      }
    };
    void* loaded = nullptr;
    const CUresult result =
        adapter.load(std::is_same_v<Handle, CUlibrary> ? Api::kLibrary : Api::kModule, loaded, read, options, [&] {
          const CUresult passed = by_driver();
          loaded = *handle;
          return passed;
        });
    if (result == CUDA_SUCCESS) *handle = static_cast<Handle>(loaded);
    return result;
  });
}

template <class Option>
std::span<const Option> list_of(const Option* options, unsigned count) {
  return {options, options != nullptr ? count : 0};
}

template <auto Hook, class Handle>
CUresult unload(Handle handle) {
  return guarded([&](Adapter& adapter) {
    const HandleRecord record = adapter.handles().find(handle);
    // A library's module is not the program's to unload, as the driver will say.
    if (!record.owner || record.owner->handle != handle) return pass<Hook>(handle);
    const CUresult result = pass<Hook>(handle);
    if (result != CUDA_SUCCESS) return result;
    // Another thread may have been given the same address by now. Its record then has another owner, and stays.
    adapter.unload(*record.owner);
    return result;
  });
}

/// The context in which the program uses the handle now. Null if the thread has none.
CUcontext context_of(const HandleRecord& record) {
  return record.context != nullptr ? record.context : owning_context();
}

/// The library or module that answers for the program's in the current context. That is another one for a shell, and
/// on some kinds of GPU where they need different images.
CUmodule answering_for(Adapter& adapter, CUmodule module) { return adapter.old_runtimes().module_for(module); }

CUlibrary answering_for(Adapter& /*adapter*/, CUlibrary library) { return library_for_current_gpu(library); }

/// A managed variable belongs to no context, so asking for one loads nothing into any.
enum class InContexts { kCurrent, kNone };

/// For a hook whose last arguments are a library or module and the name of something other than a kernel. The driver
/// is asked about the real library or module that holds it.
template <auto Hook, InContexts Where = InContexts::kCurrent, class Handle, class... Outputs>
CUresult get_by_name(Handle given, const char* name, Outputs... outputs) {
  return guarded([&](Adapter& adapter) {
    const Handle handle = answering_for(adapter, given);
    const HandleRecord record = adapter.handles().find(handle);
    ServedModule* const split = record.split();
    if (split == nullptr || name == nullptr) return pass<Hook>(outputs..., handle, name);
    CUcontext user = Where == InContexts::kCurrent ? context_of(record) : nullptr;
    const ServedModule::Place place = adapter.locate_variable(record.owner, name, user, Hooked<Hook>::caller());
    auto real = static_cast<Handle>(place.handle);
    const ScopedRelaxedCapture relaxed;
    const ScopedContext context(record.context);
    if (Where == InContexts::kCurrent) adapter.load_ahead().after_use(record.owner, user);
    const Hold watch = adapter.watch_load(record.owner->name, name);
    if constexpr (std::is_same_v<Handle, CUmodule>) {
      if (split->is_library() && !place.is_bound)
        driver().check(driver().cuLibraryGetModule(&real, static_cast<CUlibrary>(place.handle)), "find a module");
    } else if constexpr (sizeof...(Outputs) == 2) {
      if (place.is_bound)
        return driver().cuModuleGetGlobal(outputs..., static_cast<CUmodule>(place.handle), place.name.c_str());
    } else if (place.is_bound) {
      return CUDA_ERROR_NOT_FOUND;  // It is a variable, and this asks for a function.
    }
    return pass<Hook>(outputs..., real, place.name.c_str());
  });
}

/// Throws if the split module has no such kernel.
template <class Kernel>
Kernel get_split_kernel(const HandleRecord& record, const std::string& name) {
  LoadAhead& load_ahead = Adapter::get().load_ahead();
  DeferredKernel* const deferred = record.owner->deferred ? DeferredKernels::find(record.owner, name) : nullptr;
  if (record.owner->deferred && deferred == nullptr) driver().check(CUDA_ERROR_NOT_FOUND, "find a kernel");
  Kernel kernel = nullptr;
  if constexpr (std::is_same_v<Kernel, CUkernel>) {
    kernel = deferred != nullptr ? deferred->kernel_handle() : load_real_kernel(record.owner, name, find_device(0));
    if (deferred != nullptr) load_ahead.after_use(record.owner, context_of(record));
  } else {
    kernel = deferred != nullptr ? deferred->look_up_function(record.context)
                                 : load_real_function(record.owner, name, record.context);
  }
  if (deferred == nullptr) load_ahead.before_launch(record.owner, name, context_of(record));
  return kernel;
}

template <auto Hook, class Kernel, class Handle>
CUresult get_kernel(Kernel* kernel, Handle handle, const char* name) {
  return guarded([&](Adapter& adapter) {
    if constexpr (std::is_same_v<Handle, CUmodule>) handle = answering_for(adapter, handle);
    const HandleRecord record = adapter.handles().find(handle);
    if (record.split() != nullptr && kernel != nullptr && name != nullptr) {
      *kernel = get_split_kernel<Kernel>(record, name);
      return CUDA_SUCCESS;
    }
    const CUresult result = pass<Hook>(kernel, handle, name);
    if (result != CUDA_SUCCESS) return adapter.note_failure(record.owner.get(), result);
    adapter.handles().set(*kernel, {});
    adapter.note_kernel_given();
    if (record.owner) adapter.note_use(*record.owner, name);
    if (record.owner && record.owner->served)
      adapter.load_ahead().before_launch(record.owner, name, context_of(record));
    return result;
  });
}

template <auto Hook, class Handle>
CUresult count_kernels(unsigned* count, Handle handle) {
  return guarded([&](Adapter& adapter) {
    if constexpr (std::is_same_v<Handle, CUmodule>) handle = answering_for(adapter, handle);
    const CUresult result = pass<Hook>(count, handle);
    const HandleRecord record = adapter.handles().find(handle);
    if (result == CUDA_SUCCESS && record.split() != nullptr)
      *count = static_cast<unsigned>(record.split()->module().kernels.size());
    return result;
  });
}

template <auto Hook, class Kernel, class Handle>
CUresult enumerate_kernels(Kernel* kernels, unsigned capacity, Handle handle) {
  return guarded([&](Adapter& adapter) {
    if constexpr (std::is_same_v<Handle, CUmodule>) handle = answering_for(adapter, handle);
    const HandleRecord record = adapter.handles().find(handle);
    if (record.split() == nullptr || kernels == nullptr || capacity == 0) return pass<Hook>(kernels, capacity, handle);
    const std::vector<std::string>& names = record.split()->module().kernels;
    if (!record.owner->deferred) adapter.load_all(*record.split());
    for (size_t i = 0; i < std::min<size_t>(capacity, names.size()); ++i) {
      // The order is unspecified, but the driver lists a library's kernels from the last.
      const std::string& name = names[std::is_same_v<Handle, CUlibrary> ? names.size() - 1 - i : i];
      kernels[i] = get_split_kernel<Kernel>(record, name);
    }
    return CUDA_SUCCESS;
  });
}

/// For a hook that gives a library's or a kernel's counterpart in the current context.
template <auto Hook, class Counterpart, class Handle>
CUresult get_in_context(Counterpart* counterpart, Handle handle) {
  return guarded([&](Adapter& adapter) {
    if constexpr (std::is_same_v<Handle, CUlibrary>) handle = answering_for(adapter, handle);
    HandleRecord record = adapter.handles().find(handle);
    Hold watch = record.kernel != nullptr ? adapter.watch_load(record.owner->name, record.kernel) : nullptr;
    const CUresult result = pass<Hook>(counterpart, handle);
    watch.reset();
    if (result != CUDA_SUCCESS) return adapter.note_failure(record.owner.get(), result);
    if (record.owner) record.context = owning_context();
    if (record.split() != nullptr) adapter.load_ahead().after_use(record.owner, record.context);
    adapter.handles().set(*counterpart, std::move(record));
    return result;
  });
}

/// Compiled names lack what changes from build to build.
template <auto Hook, class Handle>
CUresult get_name(const char** name, Handle handle) {
  if (const Placeholder* const deferred = Placeholder::of(handle); deferred != nullptr && name != nullptr)
    return *name = deferred->kernel.name().c_str(), CUDA_SUCCESS;
  const CUresult result = pass<Hook>(name, handle);
  if (result != CUDA_SUCCESS || !ptx::has_stripped_names(*name)) return result;
  return guarded([&](Adapter& /*adapter*/) {
    if (const char* const own = record_of(handle).kernel) *name = own;
    return result;
  });
}

CUresult after_context_made(CUresult result, const CUcontext* context, CUdevice device) {
  if (result != CUDA_SUCCESS || !Adapter::is_running()) return result;
  guarded([&](Adapter& adapter) {
    adapter.load_ahead().after_context_made(*context, device);
    return CUDA_SUCCESS;
  });
  return result;
}

template <auto Hook>
CUresult end_primary_context(CUdevice device) {
  if (!Adapter::is_running()) return pass<Hook>(device);
  return guarded([&](Adapter& adapter) {
    const ScopedNoLinks no_links;
    CUcontext context = active_primary_context(device);
    const CUresult result = pass<Hook>(device);
    if (active_primary_context(device) == nullptr) adapter.forget(context);
    return result;
  });
}

template <auto Hook>
CUresult offer_hook(CUresult result, void** function, const char* name, int version, uint64_t flags,
                    bool is_first_version) {
  if (result != CUDA_SUCCESS) return result;
  return caught([&] {
    *function = hook_for({name, version, flags, Hooked<Hook>::caller(), is_first_version}, *function);
    return result;
  });
}

namespace hook {
// NOLINTBEGIN(readability-identifier-naming)

CUresult cuInit(unsigned flags) {
  guarded([](Adapter& adapter) { return adapter.before_init(), CUDA_SUCCESS; });
  const CUresult result = pass<cuInit>(flags);
  if (result == CUDA_SUCCESS) {
    guarded([](Adapter& adapter) {
      adapter.after_init();
      adapter.old_runtimes().serve_runtime_of(Hooked<cuInit>::caller());
      return CUDA_SUCCESS;
    });
  }
  return result;
}

CUresult cuGetProcAddress(const char* name, void** function, int version, uint64_t flags) {
  const CUresult result = pass<cuGetProcAddress>(name, function, version, flags);
  return offer_hook<cuGetProcAddress>(result, function, name, version, flags, true);
}

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, uint64_t flags, void* status) {
  const CUresult result = pass<cuGetProcAddress_v2>(name, function, version, flags, status);
  return offer_hook<cuGetProcAddress_v2>(result, function, name, version, flags, false);
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned flags, CUdevice device) {
  return after_context_made(pass<cuCtxCreate_v2>(context, flags, device), context, device);
}

CUresult cuCtxCreate_v3(CUcontext* context, void* affinities, int count, unsigned flags, CUdevice device) {
  return after_context_made(pass<cuCtxCreate_v3>(context, affinities, count, flags, device), context, device);
}

CUresult cuCtxCreate_v4(CUcontext* context, void* parameters, unsigned flags, CUdevice device) {
  return after_context_made(pass<cuCtxCreate_v4>(context, parameters, flags, device), context, device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return after_context_made(pass<cuDevicePrimaryCtxRetain>(context, device), context, device);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  return guarded([&](Adapter& adapter) {
    const CUresult result = pass<cuCtxDestroy_v2>(context);
    if (result == CUDA_SUCCESS) adapter.forget(context);
    return result;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return end_primary_context<cuDevicePrimaryCtxRelease>(device); }
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return end_primary_context<cuDevicePrimaryCtxRelease_v2>(device);
}
CUresult cuDevicePrimaryCtxReset(CUdevice device) { return end_primary_context<cuDevicePrimaryCtxReset>(device); }
CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) { return end_primary_context<cuDevicePrimaryCtxReset_v2>(device); }

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option* jit, void** jit_values,
                           unsigned jit_count, CUlibraryOption* options, void** values, unsigned count) {
  return load(library, image, {list_of(jit, jit_count), jit_values, list_of(options, count), values}, [&](auto* code) {
    return pass<cuLibraryLoadData>(library, code, jit, jit_values, jit_count, options, values, count);
  });
}

CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* jit, void** jit_values,
                               unsigned jit_count, CUlibraryOption* options, void** values, unsigned count) {
  return load(library, path, {list_of(jit, jit_count), jit_values, list_of(options, count), values}, [&](auto* code) {
    return pass<cuLibraryLoadFromFile>(library, code, jit, jit_values, jit_count, options, values, count);
  });
}

CUresult cuLibraryUnload(CUlibrary library) { return unload<cuLibraryUnload>(library); }

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return get_kernel<cuLibraryGetKernel>(kernel, library, name);
}

CUresult cuLibraryGetKernelCount(unsigned* count, CUlibrary library) {
  return count_kernels<cuLibraryGetKernelCount>(count, library);
}

CUresult cuLibraryEnumerateKernels(CUkernel* kernels, unsigned capacity, CUlibrary library) {
  return enumerate_kernels<cuLibraryEnumerateKernels>(kernels, capacity, library);
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return get_in_context<cuLibraryGetModule>(module, library);
}

CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* size, CUlibrary library, const char* name) {
  return get_by_name<cuLibraryGetGlobal>(library, name, address, size);
}

CUresult cuLibraryGetManaged(CUdeviceptr* address, size_t* size, CUlibrary library, const char* name) {
  return get_by_name<cuLibraryGetManaged, InContexts::kNone>(library, name, address, size);
}

CUresult cuLibraryGetUnifiedFunction(void** function, CUlibrary library, const char* name) {
  return get_by_name<cuLibraryGetUnifiedFunction>(library, name, function);
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  Placeholder* const deferred = Placeholder::of(kernel);
  if (deferred == nullptr || function == nullptr) return get_in_context<cuKernelGetFunction>(function, kernel);
  return guarded([&](Adapter& /*adapter*/) {
    *function = deferred->kernel.look_up_function(owning_context());
    return CUDA_SUCCESS;
  });
}

CUresult cuKernelGetLibrary(CUlibrary* library, CUkernel kernel) {
  return guarded([&](Adapter& adapter) {
    const bool is_deferred = library != nullptr && Placeholder::of(kernel) != nullptr;
    const CUresult result = is_deferred ? CUDA_SUCCESS : pass<cuKernelGetLibrary>(library, kernel);
    const HandleRecord record = adapter.handles().find(kernel);
    if (result == CUDA_SUCCESS && record.split() != nullptr) *library = static_cast<CUlibrary>(record.owner->handle);
    return result;
  });
}

CUresult cuKernelGetName(const char** name, CUkernel kernel) { return get_name<cuKernelGetName>(name, kernel); }

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return load(module, path, {}, [&](auto* code) { return pass<cuModuleLoad>(module, code); });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return load(module, image, {}, [&](auto* code) { return pass<cuModuleLoadData>(module, code); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options, void** values) {
  return load(module, image, {list_of(options, count), values},
              [&](auto* code) { return pass<cuModuleLoadDataEx>(module, code, count, options, values); });
}

CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  return load(module, image, {}, [&](auto* code) { return pass<cuModuleLoadFatBinary>(module, code); });
}

CUresult cuModuleUnload(CUmodule module) { return unload<cuModuleUnload>(module); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return get_kernel<cuModuleGetFunction>(function, module, name);
}

CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule module) {
  return count_kernels<cuModuleGetFunctionCount>(count, module);
}

CUresult cuModuleEnumerateFunctions(CUfunction* functions, unsigned capacity, CUmodule module) {
  return enumerate_kernels<cuModuleEnumerateFunctions>(functions, capacity, module);
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
  return get_by_name<cuModuleGetGlobal_v2>(module, name, address, size);
}

CUresult cuModuleGetTexRef(CUtexref* texture, CUmodule module, const char* name) {
  return get_by_name<cuModuleGetTexRef>(module, name, texture);
}

CUresult cuModuleGetSurfRef(CUsurfref* surface, CUmodule module, const char* name) {
  return get_by_name<cuModuleGetSurfRef>(module, name, surface);
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction function) {
  return guarded([&](Adapter& adapter) {
    const Placeholder* const deferred = Placeholder::of(function);
    const bool is_deferred = module != nullptr && deferred != nullptr && deferred->context != nullptr;
    const CUresult result = is_deferred ? CUDA_SUCCESS : pass<cuFuncGetModule>(module, function);
    if (result != CUDA_SUCCESS) return result;
    const HandleRecord record = record_of(function);
    if (record.split() == nullptr) return result;
    if (record.split()->is_library()) {
      const ScopedContext context(record.context);
      return *module = module_of(answering_for(adapter, static_cast<CUlibrary>(record.owner->handle))), result;
    }
    return *module = static_cast<CUmodule>(record.owner->handle), result;
  });
}

CUresult cuFuncGetName(const char** name, CUfunction function) { return get_name<cuFuncGetName>(name, function); }

// NOLINTEND(readability-identifier-naming)
}  // namespace hook

}  // namespace

std::vector<HookEntry> code_hooks() {
#define KPK_ENTRY(symbol, name, since) entry_for<hook::symbol>(#symbol, #name, since),
  return {KPK_START_HOOKS(KPK_ENTRY) KPK_CODE_HOOKS(KPK_ENTRY)};
#undef KPK_ENTRY
}

}  // namespace kpk::adapter
