#include "adapter/look_up.hpp"

#include "adapter/adapter.hpp"

namespace kpk::adapter {
namespace {

void check_look_up(CUresult result, const std::string& name) { driver().check(result, "find " + printable(name)); }

/// Records a handle that the driver has given for the kernel, which it knows as `compiled_name`.
void note_handle(void* handle, const std::shared_ptr<TrackedModule>& module, CUcontext context, const std::string& name,
                 const std::string& compiled_name) {
  const DeferredKernel* const deferred = module->deferred ? DeferredKernels::find(module, name) : nullptr;
  const std::string* const lasting = deferred != nullptr ? &deferred->name() : module->served->find_kernel(name);
  Adapter::get().handles().set(handle, {module, context, lasting != nullptr ? lasting->c_str() : nullptr,
                                        std::hash<std::string>()(compiled_name)});
  Adapter::get().note_use(*module, name.c_str());
}

ServedModule::Place place_of(TrackedModule& part, const std::string& name) {
  return part.served ? Adapter::get().locate(*part.served, name) : ServedModule::Place{part.handle, name};
}

TrackedModule& current_part(TrackedModule& module) {
  return module.parts.empty() ? module : module.part_for(find_device(-1).arch);
}

enum class Symbol { kKernel, kVariable };

struct InContext {
  CUmodule module;
  std::string name;  ///< As it is known there.
  bool has_only_variables;
};

bool needs_code_now(TrackedModule& part, const std::string& variable) {
  using enum DataModules::Needs;
  const DataModules::Needs needs = part.served->data_modules()->needs_of(variable);
  return needs == kAddress || (needs == kContents && !BlankTables::may_stay_blank(part));
}

/// Where the driver can be asked about a kernel. One of a device link's finer units costs less than its whole unit.
ServedModule::Place library_of_kernel(TrackedModule& part, const std::string& name) {
  const std::optional<size_t> unit = part.deferred ? part.served->ptx().find_unit(name) : std::nullopt;
  const bool is_finer = unit && part.served->ptx().bound(*unit) != nullptr &&
                        Adapter::get().settle_separate_variables(*part.served, name);
  return is_finer ? Adapter::get().locate(*part.served->data_modules(), name, nullptr) : place_of(part, name);
}

/// `context` is current.
InContext load_unit_into_context(TrackedModule& module, const std::string& name, Symbol symbol, CUcontext context) {
  TrackedModule& part = current_part(module);
  DataModules* const data = part.served ? part.served->data_modules() : nullptr;
  const bool is_separate = symbol == Symbol::kKernel
                               ? part.served && Adapter::get().settle_separate_variables(*part.served, name)
                               : data != nullptr && data->module_of(name) != nullptr;
  if (is_separate && (symbol == Symbol::kKernel || needs_code_now(part, name))) {
    ServedModule::Place bound = Adapter::get().locate(*data, name, context);
    return {static_cast<CUmodule>(bound.handle), std::move(bound.name), false};
  }
  ServedModule::Place place = place_of(part, name);
  auto* real = static_cast<CUmodule>(place.handle);
  if (module.served->is_library()) {
    const Hold watch = Adapter::get().watch_load(module.name, name);
    check_look_up(driver().cuLibraryGetModule(&real, static_cast<CUlibrary>(place.handle)), name);
  }
  return {real, std::move(place.name), is_separate};
}

CUfunction function_at(const InContext& place, const std::string& name) {
  CUfunction function = nullptr;
  check_look_up(driver().cuModuleGetFunction(&function, place.module, place.name.c_str()), name);
  return function;
}

}  // namespace

CUkernel load_real_kernel(const std::shared_ptr<TrackedModule>& module, const std::string& name, const Device& device) {
  const ServedModule::Place place = library_of_kernel(module->part_for(device.arch), name);
  CUkernel kernel = nullptr;
  check_look_up(driver().cuLibraryGetKernel(&kernel, static_cast<CUlibrary>(place.handle), place.name.c_str()), name);
  note_handle(kernel, module, nullptr, name, place.name);
  return kernel;
}

CUfunction load_real_function(const std::shared_ptr<TrackedModule>& module, const std::string& name,
                              CUcontext context) {
  const ScopedRelaxedCapture relaxed;
  const ScopedContext current(context);
  const InContext place = load_unit_into_context(*module, name, Symbol::kKernel, context);
  CUfunction function = function_at(place, name);
  note_handle(function, module, context, name, place.name);
  return function;
}

bool load_into_context(TrackedModule& module, const std::string& name, CUcontext context) {
  const ScopedRelaxedCapture relaxed;
  const TrackedModule& part = current_part(module);
  const bool is_kernel = !part.served || part.served->find_kernel(name) != nullptr;
  const InContext place =
      load_unit_into_context(module, name, is_kernel ? Symbol::kKernel : Symbol::kVariable, context);
  if (is_kernel) function_at(place, name);
  return part.served && !place.has_only_variables;
}

void load_proxy_into_context(const TrackedModule& library) {
  const ScopedRelaxedCapture relaxed;
  CUmodule module = nullptr;
  driver().check(driver().cuLibraryGetModule(&module, static_cast<CUlibrary>(library.handle)), "load a library");
}

CUlibrary library_for_current_gpu(CUlibrary library) {
  const std::shared_ptr<TrackedModule> owner = Adapter::get().handles().find(library).owner;
  if (!owner || owner->parts.empty()) return library;
  return static_cast<CUlibrary>(owner->part_for(find_device(-1).arch).handle);
}

CUmodule module_of(CUlibrary library) {
  CUmodule module = nullptr;
  driver().check(driver().cuLibraryGetModule(&module, library), "find a library's module");
  const std::shared_ptr<TrackedModule> owner = Adapter::get().handles().find(library).owner;
  Adapter::get().handles().set(module, {owner, owner ? owning_context() : nullptr});
  return module;
}

bool has_one_real_kernel(TrackedModule& module, const std::string& name) {
  return module.parts.empty() && !Adapter::get().settle_separate_variables(*module.served, name);
}

HandleRecord record_of(CUfunction function) {
  Adapter& adapter = Adapter::get();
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

HandleRecord record_of(CUkernel kernel) { return Adapter::get().handles().find(kernel); }

}  // namespace kpk::adapter
