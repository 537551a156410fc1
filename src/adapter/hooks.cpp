// The driver's functions as the program sees them. Each hook has the name and the signature of its function.

#include "adapter/hooks.hpp"

#include <algorithm>

#include "adapter/adapter.hpp"
#include "adapter/chain.hpp"
#include "adapter/hook_list.hpp"
#include "compiler/link_contexts.hpp"
#include "driver/interposers.hpp"
#include "ptx/normalise.hpp"
#include "support/files.hpp"

// The hooks cover both versions of these, which cuda.h hides behind one name.
#undef cuGetProcAddress
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset

namespace kpk::adapter {
namespace {

/// The newest CUDA whose signatures the hooks were compared with.
constexpr int kNewestKnown = 13020;

/// No exception may reach the program.
template <class Body>
CUresult guarded(const Body& body) {
  try {
    return body(Adapter::get());
  } catch (const std::exception&) {
    const Error error = current_error();
    if (error.driver_result() != 0) return static_cast<CUresult>(error.driver_result());
    if (error.kind() == ErrorKind::kOutOfMemory) return CUDA_ERROR_OUT_OF_MEMORY;
    Adapter::get().log().warn(error.what());
    return error.kind() == ErrorKind::kNoImage ? CUDA_ERROR_JIT_COMPILATION_DISABLED : CUDA_ERROR_UNKNOWN;
  }
}

SharedBytes read_image_file(const char* path) {
  // The driver reads the file too if it gets the module, which a pipe would not allow.
  const std::optional<FileStatus> status = file_status(path);
  return status && status->is_regular ? SharedBytes::own(read_file(path, limits::kImageBytes)) : SharedBytes();
}

/// `source` is an image in memory, or a path.
template <class Handle, class Source, class ByDriver>
CUresult load(Handle* handle, Source source, const LoadOptions& options, const ByDriver& by_driver) {
  const bool has_gaps = (!options.jit.empty() && options.jit_values == nullptr) ||
                        (!options.library.empty() && options.library_values == nullptr);
  if (handle == nullptr || source == nullptr || has_gaps) return by_driver();
  return guarded([&](Adapter& adapter) {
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
    adapter.handles().forget(*record.owner);
    adapter.unload(*record.owner);
    return result;
  });
}

/// Has `call` look `name` up in the real library or module that holds it.
template <class Handle, class Call>
CUresult look_up(Adapter& adapter, const HandleRecord& record, Handle handle, const char* name, const Call& call) {
  ServedModule* const split = record.split();
  if (split == nullptr || name == nullptr) return call(handle, name);
  const ServedModule::Place place = adapter.locate(*split, name);
  if constexpr (std::is_same_v<Handle, CUmodule>) {
    if (split->is_library()) {
      const ScopedContext context(record.context);
      const CUresult result = driver().cuLibraryGetModule(&handle, static_cast<CUlibrary>(place.handle));
      return result == CUDA_SUCCESS ? call(handle, place.name.c_str()) : result;
    }
  }
  return call(static_cast<Handle>(place.handle), place.name.c_str());
}

/// For a hook whose last arguments are a library or module and a name.
template <auto Hook, class Handle, class... Outputs>
CUresult get_by_name(Handle handle, const char* name, Outputs... outputs) {
  return guarded([&](Adapter& adapter) {
    return look_up(adapter, adapter.handles().find(handle), handle, name,
                   [&](Handle real, const char* known_as) { return pass<Hook>(outputs..., real, known_as); });
  });
}

CUresult get_real_kernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return driver().cuLibraryGetKernel(kernel, library, name);
}
CUresult get_real_kernel(CUfunction* function, CUmodule module, const char* name) {
  return driver().cuModuleGetFunction(function, module, name);
}

template <class Kernel, class Handle>
CUresult get_split_kernel(Adapter& adapter, const HandleRecord& record, Kernel* kernel, Handle handle,
                          const char* name) {
  const CUresult result = look_up(adapter, record, handle, name, [&](Handle real, const char* known_as) {
    return get_real_kernel(kernel, real, known_as);
  });
  if (result != CUDA_SUCCESS) return result;
  const RoutedModule& code = record.split()->ptx();
  const std::optional<size_t> unit = code.find_unit(name);
  const std::vector<std::string>& names = unit ? code.plan()->units[*unit].kernels : code.module().kernels;
  const auto lasting = std::ranges::find(names, name);
  adapter.handles().set(*kernel, {record.owner, record.context, lasting != names.end() ? lasting->c_str() : nullptr,
                                  std::hash<std::string>()(code.compiled_name(name))});
  return result;
}

template <auto Hook, class Kernel, class Handle>
CUresult get_kernel(Kernel* kernel, Handle handle, const char* name) {
  return guarded([&](Adapter& adapter) {
    const HandleRecord record = adapter.handles().find(handle);
    const bool is_split = record.split() != nullptr;
    const CUresult result =
        is_split ? get_split_kernel(adapter, record, kernel, handle, name) : pass<Hook>(kernel, handle, name);
    if (result != CUDA_SUCCESS) return adapter.note_failure(record.owner.get(), result);
    if (!is_split) adapter.handles().set(*kernel, {});
    if (record.owner) adapter.note_use(*record.owner, name);
    return result;
  });
}

template <auto Hook, class Handle>
CUresult count_kernels(unsigned* count, Handle handle) {
  return guarded([&](Adapter& adapter) {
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
    const HandleRecord record = adapter.handles().find(handle);
    if (record.split() == nullptr || kernels == nullptr || capacity == 0) return pass<Hook>(kernels, capacity, handle);
    const std::vector<std::string>& names = record.split()->module().kernels;
    adapter.load_all(*record.split());
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; result == CUDA_SUCCESS && i < std::min<size_t>(capacity, names.size()); ++i) {
      // The order is unspecified, but the driver lists a library's kernels from the last.
      const std::string& name = names[std::is_same_v<Handle, CUlibrary> ? names.size() - 1 - i : i];
      result = get_split_kernel(adapter, record, &kernels[i], handle, name.c_str());
      if (result == CUDA_SUCCESS) adapter.note_use(*record.owner, name.c_str());
    }
    return result;
  });
}

/// For a hook that gives a library's or a kernel's counterpart in the current context.
template <auto Hook, class Counterpart, class Handle>
CUresult get_in_context(Counterpart* counterpart, Handle handle) {
  return guarded([&](Adapter& adapter) {
    const CUresult result = pass<Hook>(counterpart, handle);
    HandleRecord record = adapter.handles().find(handle);
    if (result != CUDA_SUCCESS) return adapter.note_failure(record.owner.get(), result);
    if (record.owner) record.context = owning_context();
    adapter.handles().set(*counterpart, std::move(record));
    return result;
  });
}

/// A function may also come from a graph node or a profiler's callback, where the driver has made it of a kernel
/// with no hook to see it. This finds that kernel.
HandleRecord record_of(Adapter& adapter, CUfunction function) {
  const char* name = nullptr;
  if (HandleRecord known = adapter.handles().find(function); known.owner || !Adapter::is_running()) return known;
  const auto get_name =
      reinterpret_cast<CUresult (*)(const char**, CUfunction)>(function_behind_adapter("cuFuncGetName"));
  if (get_name == nullptr || get_name(&name, function) != CUDA_SUCCESS) return {};
  for (auto& [kernel, record] : adapter.handles().kernels_called(name)) {
    const auto is_in = [&, kernel = kernel](CUcontext context) {
      const ScopedContext current(context);
      CUfunction made = nullptr;
      return context != nullptr && driver().cuKernelGetFunction(&made, kernel) == CUDA_SUCCESS && made == function;
    };
    record.context = owning_context();
    for (size_t device = 0; !is_in(record.context) && device <= all_devices().size(); ++device)
      record.context = device < all_devices().size() ? active_primary_context(static_cast<int>(device)) : nullptr;
    if (record.context == nullptr) continue;
    adapter.handles().set(function, record);
    return record;
  }
  return {};
}
HandleRecord record_of(Adapter& adapter, CUkernel kernel) { return adapter.handles().find(kernel); }

/// Compiled names lack what changes from build to build.
template <auto Hook, class Handle>
CUresult get_name(const char** name, Handle handle) {
  const CUresult result = pass<Hook>(name, handle);
  if (result != CUDA_SUCCESS || !ptx::has_stripped_names(*name)) return result;
  return guarded([&](Adapter& adapter) {
    if (const char* const own = record_of(adapter, handle).kernel) *name = own;
    return result;
  });
}

template <auto Hook>
CUresult end_primary_context(CUdevice device) {
  if (!Adapter::is_running()) return pass<Hook>(device);
  return guarded([&](Adapter& adapter) {
    const ScopedNoLinks no_links;
    CUcontext context = active_primary_context(device);
    const CUresult result = pass<Hook>(device);
    if (active_primary_context(device) == nullptr) adapter.handles().forget(context);
    return result;
  });
}

void offer_hook(const char* name, void** function, int version);

namespace hook {
// NOLINTBEGIN(readability-identifier-naming)

CUresult cuInit(unsigned flags) {
  guarded([](Adapter& adapter) { return adapter.before_init(), CUDA_SUCCESS; });
  const CUresult result = pass<cuInit>(flags);
  if (result == CUDA_SUCCESS) guarded([](Adapter& adapter) { return adapter.after_init(), CUDA_SUCCESS; });
  return result;
}

CUresult cuGetProcAddress(const char* name, void** function, int version, uint64_t flags) {
  const CUresult result = pass<cuGetProcAddress>(name, function, version, flags);
  if (result == CUDA_SUCCESS) offer_hook(name, function, version);
  return result;
}

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, uint64_t flags, void* status) {
  const CUresult result = pass<cuGetProcAddress_v2>(name, function, version, flags, status);
  if (result == CUDA_SUCCESS) offer_hook(name, function, version);
  return result;
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  return guarded([&](Adapter& adapter) {
    const CUresult result = pass<cuCtxDestroy_v2>(context);
    if (result == CUDA_SUCCESS) adapter.handles().forget(context);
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
  return load(library, image, {list_of(jit, jit_count), jit_values, list_of(options, count), values}, [&] {
    return pass<cuLibraryLoadData>(library, image, jit, jit_values, jit_count, options, values, count);
  });
}

CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* jit, void** jit_values,
                               unsigned jit_count, CUlibraryOption* options, void** values, unsigned count) {
  return load(library, path, {list_of(jit, jit_count), jit_values, list_of(options, count), values}, [&] {
    return pass<cuLibraryLoadFromFile>(library, path, jit, jit_values, jit_count, options, values, count);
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
  return get_by_name<cuLibraryGetManaged>(library, name, address, size);
}

CUresult cuLibraryGetUnifiedFunction(void** function, CUlibrary library, const char* name) {
  return get_by_name<cuLibraryGetUnifiedFunction>(library, name, function);
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  return get_in_context<cuKernelGetFunction>(function, kernel);
}

CUresult cuKernelGetLibrary(CUlibrary* library, CUkernel kernel) {
  return guarded([&](Adapter& adapter) {
    const CUresult result = pass<cuKernelGetLibrary>(library, kernel);
    const HandleRecord record = adapter.handles().find(kernel);
    if (result == CUDA_SUCCESS && record.split() != nullptr) *library = static_cast<CUlibrary>(record.owner->handle);
    return result;
  });
}

CUresult cuKernelGetName(const char** name, CUkernel kernel) { return get_name<cuKernelGetName>(name, kernel); }

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return load(module, path, {}, [&] { return pass<cuModuleLoad>(module, path); });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return load(module, image, {}, [&] { return pass<cuModuleLoadData>(module, image); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options, void** values) {
  return load(module, image, {list_of(options, count), values},
              [&] { return pass<cuModuleLoadDataEx>(module, image, count, options, values); });
}

CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  return load(module, image, {}, [&] { return pass<cuModuleLoadFatBinary>(module, image); });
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
    CUresult result = pass<cuFuncGetModule>(module, function);
    if (result != CUDA_SUCCESS) return result;
    const HandleRecord record = record_of(adapter, function);
    if (record.split() == nullptr) return result;
    if (record.split()->is_library()) {
      const ScopedContext context(record.context);
      result = driver().cuLibraryGetModule(module, static_cast<CUlibrary>(record.owner->handle));
    } else {
      *module = static_cast<CUmodule>(record.owner->handle);
    }
    if (result == CUDA_SUCCESS) adapter.handles().set(*module, {record.owner, record.context});
    return result;
  });
}

CUresult cuFuncGetName(const char** name, CUfunction function) { return get_name<cuFuncGetName>(name, function); }

// NOLINTEND(readability-identifier-naming)
}  // namespace hook

struct Entry {
  const char* symbol;
  std::string_view name;
  int since;
  void* usual_hook;
  void* library_hook;
  Chain* chain;

  /// Returns the hook for `function`, which is what the program would have got.
  void* install(void* function) const {
    if (function == usual_hook || function == library_hook) return function;
    const bool is_own = is_drivers(function);
    chain->driver = is_own ? function : SharedLibrary(kDriverLibrary).find(symbol);
    if (!is_own && !is_interposed(function)) {
      chain->library = function;
      return library_hook;
    }
    // An interposer, once known, stays in the chain.
    void* const behind = is_own ? function_behind_adapter(symbol) : function;
    if (is_interposed(behind)) {
      chain->usual = behind;
    } else if (!is_interposed(chain->usual)) {
      chain->usual = function;
    }
    return usual_hook;
  }
};

template <auto Hook>
Entry entry_for(const char* symbol, std::string_view name, int since) {
  return {symbol,
          name,
          since,
          reinterpret_cast<void*>(Hooked<Hook>::template enter<&Chain::usual>),
          reinterpret_cast<void*>(Hooked<Hook>::template enter<&Chain::library>),
          &Hooked<Hook>::chain};
}

std::span<const Entry> entries() {
#define KPK_ENTRY(symbol, name, since) entry_for<hook::symbol>(#symbol, #name, since),
  static const std::array all{KPK_HOOKS(KPK_ENTRY)};
#undef KPK_ENTRY
  return all;
}

bool is_export(const char* symbol, void* function) {
  try {
    return SharedLibrary(kDriverLibrary).find(symbol) == function || function_behind_adapter(symbol) == function;
  } catch (const std::exception&) {
    return false;
  }
}

void watch(std::string_view symbol) {
  if (symbol == "cuGetExportTable") Adapter::note_private_access();
}

void offer_hook(const char* name, void** function, int version) {
  watch(name);
  const Entry* best = nullptr;
  for (const Entry& entry : entries()) {
    if (entry.since <= version && entry.name == name) best = &entry;
  }
  if (best == nullptr || *function == nullptr) return;
  if (version > kNewestKnown && !is_export(best->symbol, *function)) {
    Adapter::stop_serving(best->symbol);
  } else {
    *function = best->install(*function);
  }
}

}  // namespace

void* hook_for(const char* symbol, void* function) {
  watch(symbol);
  const auto found = std::ranges::find(entries(), std::string_view(symbol), &Entry::symbol);
  return found != entries().end() ? found->install(function) : function;
}

}  // namespace kpk::adapter
