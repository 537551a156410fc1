// The adapter's answers to the calls that load, link and unload code.

#include <algorithm>
#include <utility>

#include "adapter/adapter.hpp"
#include "adapter/deferred/interception.hpp"
#include "adapter/modules/process_environment.hpp"
#include "package/link_set.hpp"
#include "recipes/device_link.hpp"

namespace kpk::adapter {
namespace {

/// A managed variable is shared by all GPUs, so it cannot lie in a library for each kind.
bool has_managed_variables(const Decision& decision) {
  return decision.shared.ptx != nullptr && contains(decision.shared.ptx->read_ptx(), ".managed");
}

/// Whether it is a device link in which a kernel or a variable would otherwise cost the compile of others.
bool gains_by_binding(const ServedModule& served) {
  const RoutedModule& ptx = served.ptx();
  return served.is_library() && std::ranges::any_of(ptx.plan()->bindings, [&](const ptx::Binding& binding) {
           return ptx.bound(binding.unit) != nullptr;
         });
}

}  // namespace

void Adapter::identify(TrackedModule& tracked, const void* fatbin) {
  const std::shared_ptr<Library> library = fatbin != nullptr ? libraries_.containing(fatbin) : nullptr;
  const std::optional<size_t> index = library ? library->index_of(fatbin) : std::nullopt;
  tracked.name = index ? library->module_name(*index) : std::string(kInMemory);
  if (!index) return;
  tracked.library = library;
  library->reached = true;
}

/// Empty if the driver is to have it.
std::optional<CUresult> Adapter::handle_request(Api api, TrackedModule& tracked, LoadRequest request,
                                                const LoadOptions& options) {
  using enum Decision::Kind;
  CUcontext context = api == Api::kModule ? owning_context() : nullptr;
  if (api == Api::kModule && context == nullptr) return std::nullopt;
  const std::vector<Device> devices = api == Api::kModule ? std::vector{find_device(-1)} : distinct_devices();
  const bool wants_ptx = loader_->settings().rules.policy == Policy::kPtx || !has_sass_for_all(request.module, devices);
  if (!request.pieces.empty() && wants_ptx) request.add_link_sets();
  const Decision decision = decide(request, api, devices, loader_->settings(), process_environment());
  if (decision.kind != kPass || loader_->recorder().is_on()) identify(tracked, request.fatbin);
  tracked.belongs_in_profile = tracked.library || std::ranges::any_of(request.module.images, &Image::is_ptx);
  load_recorder_.add_load(tracked.name, tracked.library.get(), request, api, options);
  tracked.needs_compiler = needs_compiler(decision, request.module, devices);
  // A runtime that loads eagerly loads every module that its libraries have.
  if (decision.kind == kSplit && request.form == Form::kWrapper && tracked.library &&
      must_load_all(loading_mode(), settings()) && settings().rules.policy != Policy::kNoCompile) {
    prefetcher_.prepare_all(tracked.library, devices);
  }
  if (decision.kind == kWhole || decision.kind == kSplit)
    return serve(tracked, request.module, decision, context, options);

  if (decision.kind == kByKind) {
    if (const std::optional<CUresult> result = serve_by_kind(tracked, request, options)) return result;
  }
  if (decision.kind == kLeave || decision.kind == kByKind) return leave_to_driver(tracked, decision.reason);
  if (decision.kind == kNoRoute) {
    tracked.why_no_route =
        explain_no_route({tracked.name, request.module.images}, devices[0], loader_->settings().rules, Maker::kAnybody);
  }
  const Lock lock(mutex_);
  if (decision.kind == kPass) ++report_.with_sass;
  return std::nullopt;
}

/// Loads a library for each kind of GPU. The program holds one that is split. Empty if that cannot be done.
std::optional<CUresult> Adapter::serve_by_kind(TrackedModule& tracked, const LoadRequest& request,
                                               const LoadOptions& options) {
  using enum Decision::Kind;
  std::map<Arch, Decision> decisions;
  for (const Device& device : distinct_devices()) {
    const Decision& decision = decisions[device.arch] =
        decide(request, Api::kLibrary, {device}, loader_->settings(), process_environment());
    if (decision.kind == kLeave || decision.kind == kWhole || has_managed_variables(decision)) return std::nullopt;
  }
  const auto own = std::ranges::find(decisions, kSplit, [](const auto& entry) { return entry.second.kind; });
  if (own == decisions.end() ||
      !start_intercepting(options.is_for_shell ? Listeners::kOldRuntimes : Listeners::kEveryone))
    return std::nullopt;
  for (const auto& [arch, decision] : decisions) {
    if (arch == own->first || decision.kind == kNoRoute) continue;
    const std::shared_ptr<TrackedModule>& part = tracked.parts[arch] = std::make_shared<TrackedModule>();
    part->name = tracked.name;
    part->library = tracked.library;
    if (decision.kind == kSplit) {
      driver().check(serve(*part, request.module, decision, nullptr, options), "load a library");
    } else {
      const Image& sass = *choose_route(request.module, Device{arch}, {}).image;
      part->handle = Destination().load(driver(), {sass.code.read_shared()}, printable(tracked.name));
    }
    handles_.set(part->handle, {part});
  }
  return serve(tracked, request.module, own->second, nullptr, options);
}

/// Even with deferred handles, LoadAhead loads everything at once if the user has asked for eager loading.
ServedModule::Loading Adapter::choose_loading(TrackedModule& tracked, const LoadOptions& options) {
  using enum ServedModule::Loading;
  const LoadingMode mode = loading_mode();
  const bool is_eager = options.is_for_shell || mode != LoadingMode::kLazy;
  // An eager runtime looks up every kernel, and gives up if one of them is in no cache and may not be compiled.
  const bool may_lack_units = settings().rules.policy == Policy::kNoCompile;
  const bool wants_to_defer = (is_eager && (!must_load_all(mode, settings()) || may_lack_units)) ||
                              !tracked.parts.empty() || settings().deferring == Deferring::kAlways;
  if (wants_to_defer && start_intercepting(options.is_for_shell ? Listeners::kOldRuntimes : Listeners::kEveryone))
    return kAtFirstUse;
  if (is_eager) return kAtOnce;
  // A kernel that is bound to variables is a function of one context, so only a deferred handle can stand for it.
  tracked.is_deferred_to_bind = gains_by_binding(*tracked.served) && start_intercepting(Listeners::kEveryone);
  return tracked.is_deferred_to_bind ? kAtFirstUse : kAtLookUp;
}

/// Empty if the driver is to have the module, and otherwise the program's error.
std::optional<CUresult> Adapter::leave_to_driver(const TrackedModule& tracked, const std::string& reason) {
  if (settings().rules.policy != Policy::kNoCompile || !tracked.needs_compiler) {
    note_left(tracked.name, reason);
    return std::nullopt;
  }
  log().warn("not loading ", printable(tracked.name),
             ": KPACK_POLICY is no-compile, and only the driver could compile it (", reason,
             "). Add SASS for this GPU, or unset KPACK_POLICY.");
  return CUDA_ERROR_JIT_COMPILATION_DISABLED;
}

/// Throws if the driver should try instead.
CUresult Adapter::serve(TrackedModule& tracked, const Module& module, const Decision& decision, CUcontext context,
                        const LoadOptions& options) {
  ServedModule& served = tracked.served.emplace(
      front_, ModuleCopy(front_.workspace, module, tracked.name, decision.shared), decision, context,
      [this, name = tracked.name](const std::string& reason) { note_left(name, reason); },
      [this, module = tracked.name](std::string_view name) { return watch_load(module, name); });
  if (!served.is_split()) log().debug("serving ", printable(tracked.name), " whole: ", decision.reason);
  if (served.is_split() && !tracked.library) {
    prefetcher_.add_from_memory(served.ptx());
    prepare_pending();
  }
  const ServedModule::Loading loading =
      served.is_split() ? choose_loading(tracked, options) : ServedModule::Loading::kAtOnce;
  if (loading == ServedModule::Loading::kAtFirstUse) {
    tracked.deferred.emplace();
    if (!tracked.is_deferred_to_bind && served.ptx().image().needs_link()) prefetcher_.request_variables(served.ptx());
    if (!tracked.is_deferred_to_bind && tracked.library && !has_used_kernel_)
      prefetcher_.note_eager_load(tracked.library, distinct_devices());
    prepare_pending();
  }
  try {
    tracked.handle = served.open(options, loading);
  } catch (const Error& error) {
    if (error.driver_result() != 0 && !error.blames_image()) return static_cast<CUresult>(error.driver_result());
    if (error.kind() != ErrorKind::kNoImage) throw;
    // The policy forbids compiling, by the driver too.
    log().warn(error.what(), served.is_split() ? "" : " A module that is served whole needs a recorded profile.");
    return CUDA_ERROR_JIT_COMPILATION_DISABLED;
  }
  options.report_success();
  const Lock lock(mutex_);
  ++report_.served;
  if (!served.is_split()) ++report_.served_whole;
  return CUDA_SUCCESS;
}

CUresult Adapter::load(Api api, void*& handle, const std::function<LoadRequest()>& read, const LoadOptions& options,
                       const std::function<CUresult()>& by_driver) {
  const auto tracked = std::make_shared<TrackedModule>();
  std::optional<CUresult> result;
  try {
    if (steps_aside() || !is_initialised()) return by_driver();
    after_init();
    const WaitTimer timer(*this);
    result = handle_request(api, *tracked, read(), options);
  } catch (const std::exception& error) {
    unload_parts(*tracked);
    tracked->deferred.reset();
    tracked->served.reset();
    result = leave_to_driver(*tracked, error.what());
  }
  const bool is_served = result.has_value();
  if (is_served) {
    handle = tracked->handle;
    engine_.request_report();
  } else {
    result = by_driver();
    tracked->handle = handle;
  }
  if (*result != CUDA_SUCCESS) {
    unload_parts(*tracked);
    return note_failure(tracked.get(), *result);
  }
  const bool is_of_interest = is_served || !tracked->why_no_route.empty() || loader_->recorder().is_on();
  handles_.set(handle, is_of_interest ? HandleRecord{tracked, api == Api::kModule ? owning_context() : nullptr}
                                      : HandleRecord());
  if (tracked->served && tracked->served->is_split()) load_ahead_.after_open(tracked, loading_mode(), owning_context());
  return CUDA_SUCCESS;
}

std::optional<std::string> Adapter::compile_piece(const std::function<LoadRequest()>& read) {
  TrackedModule piece;
  const auto leave = [&](const std::string& reason) {
    if (const std::optional<CUresult> refusal = leave_to_driver(piece, reason)) driver().check(*refusal, "link PTX");
  };
  try {
    if (steps_aside() || !is_initialised() || current_context() == nullptr) return std::nullopt;
    after_init();
    const WaitTimer timer(*this);
    LoadRequest request = read();
    request.is_piece = false;
    for (Image& image : request.module.images) image.options = replace_all(image.options, kRelocatableOption, "");
    if (std::ranges::any_of(request.module.images, &Image::is_ptx))
      load_recorder_.add_module(piece.name, request.module, RecordedModule::Need::kPiece);
    const Device& device = find_device(-1);
    const Settings& settings = loader_->settings();
    const Decision decision = decide(request, Api::kModule, {device}, settings, process_environment());
    piece.needs_compiler = needs_compiler(decision, request.module, {device});
    const Image* const ptx = decision.shared.sass == nullptr ? decision.shared.ptx : nullptr;
    // The driver's linker may refuse the cubin of a program that is newer than itself.
    if (ptx == nullptr || find_compiler(*ptx, device, {.compiler = settings.rules.compiler}) == nullptr) {
      if (decision.kind == Decision::Kind::kLeave) leave(decision.reason);
      if (ptx != nullptr && settings.rules.policy == Policy::kNoCompile) leave("nvPTXCompiler does not suit");
      return std::nullopt;
    }
    Recipe recipe = piece_recipe(nvptx_compiler(), *ptx, device.arch, "an input of cuLink", std::string(kInMemory));
    recipe.may_compile = settings.rules.policy != Policy::kNoCompile;
    recipe.has_fallback = true;  // If it fails, the driver has the last word.
    engine_.start_reporting();
    std::string cubin =
        engine_.request(front_.workspace.own(std::move(recipe), device.ordinal), Priority::kDemand).wait()->bytes;
    engine_.forget_unused();
    const Lock lock(mutex_);
    ++report_.served;
    ++report_.served_whole;
    return cubin;
  } catch (const std::exception&) {
    const Error error = current_error();
    // The policy forbids compiling, by the driver too.
    if (error.kind() == ErrorKind::kNoImage || error.driver_result() == CUDA_ERROR_JIT_COMPILATION_DISABLED) throw;
    leave(error.what());
    return std::nullopt;
  }
}

void Adapter::unload_parts(TrackedModule& tracked) {
  for (const auto& entry : std::exchange(tracked.parts, {})) {
    if (entry.second->handle != nullptr) unload_library(entry.second->handle);
  }
}

void Adapter::unload_library(void* library) {
  const std::shared_ptr<TrackedModule> owner = handles_.find(library).owner;
  Destination().unload(driver(), library);
  if (owner) unload(*owner);
}

void Adapter::unload(TrackedModule& tracked) {
  load_ahead_.forget(tracked);
  const std::unique_lock alone(tracked.unloading);
  handles_.forget(tracked);
  unload_parts(tracked);
  tracked.deferred.reset();
  if (!tracked.served) return;
  tracked.served->close();
  tracked.served.reset();
  engine_.forget_unused();
}

}  // namespace kpk::adapter
