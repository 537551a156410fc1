#include "adapter/cuda11/old_runtimes.hpp"

#include "adapter/adapter.hpp"
#include "adapter/look_up.hpp"

namespace kpk::adapter {

void OldRuntimes::serve_runtime_of(const void* caller) {
  if (!Adapter::is_running() || !Libraries::of_process().holds_old_runtime(caller)) return;
  const std::shared_ptr<Library> library = Libraries::of_process().containing(caller);
  if (!library->is_shared_runtime()) {
    unload_orphans();
    install_shells(library);
    return;
  }
  // A library that is opened later registers with this runtime in its constructors, and nothing calls cuInit again.
  const auto on_library = [] {
    thread_local bool is_busy = false;  // Covering may open the plug-in for remote caches.
    if (is_busy || !Adapter::is_running()) return;
    const ScopedValue<bool> busy(is_busy, true);
    OldRuntimes& self = Adapter::get().old_runtimes();
    const uint64_t loads = loads_so_far();
    try {
      if (self.loads_served_.exchange(loads) != loads) self.serve_users_of_shared_runtime();
    } catch (const std::exception& error) {
      Adapter::get().log().warn("cannot look at a new library: ", error.what());
    }
  };
  reinterpret_cast<void (*)(void (*)())>(find_linked("kpk_watch_libraries"))(on_library);
  serve_users_of_shared_runtime();
}

void OldRuntimes::unload_orphans() {
  for (void* const orphan : shells_.take_orphans()) adapter_.unload_library(orphan);
}

void OldRuntimes::serve_users_of_shared_runtime() {
  unload_orphans();
  for (const std::shared_ptr<Library>& library : Libraries::of_process().loaded()) {
    try {
      if (library->size() > 0 && library->may_use_shared_runtime()) install_shells(library);
    } catch (const Error& error) {
      adapter_.log().debug("cannot read ", printable(library->path()), ": ", error.what());
    }
  }
}

void OldRuntimes::install_shells(const std::shared_ptr<Library>& library) {
  try {
    if (const std::string reason = adapter_.why_no_shells(); !reason.empty()) fail(ErrorKind::kInvalidArgument, reason);
    shells_.install(library);
  } catch (const Error& error) {
    const Lock lock(mutex_);
    why_no_shells_[library] = error.what();
  }
}

CUlibrary OldRuntimes::load(Shell& shell) {
  if (void* const known = shell.library) return static_cast<CUlibrary>(known);
  void* library = nullptr;
  const LoadOptions options{.is_for_shell = true};
  const auto by_driver = [&] {
    return driver().load_library(reinterpret_cast<CUlibrary&>(library), &shell.original, nullptr);
  };
  driver().check(
      adapter_.load(
          Api::kLibrary, library, [&] { return read_request(&shell.original, options); }, options, by_driver),
      "load a module");
  void* first = nullptr;
  if (shell.library.compare_exchange_strong(first, library)) return static_cast<CUlibrary>(library);
  adapter_.unload_library(library);
  return static_cast<CUlibrary>(first);
}

CUmodule OldRuntimes::module_for(CUmodule module) {
  // The runtime may unload a shell privately too, so its handle is never remembered.
  if (shells_.size() == 0 || adapter_.handles().find(module).owner) return module;
  const ScopedRelaxedCapture relaxed;
  Shell* const shell = shells_.identify(module);
  if (shell == nullptr) return module;
  try {
    return module_of(library_for_current_gpu(load(*shell)));
  } catch (const Error& error) {
    // A runtime goes on without a module that does not load, but not after a look-up that fails in another way. The
    // shell itself has none of the names.
    if (!error.blames_image() && error.driver_result() != CUDA_ERROR_JIT_COMPILATION_DISABLED) throw;
    return module;
  }
}

OldRuntimes::Survey OldRuntimes::survey(const Library& library) {
  if (library.is_unreadable_cuda_11())
    return {library.path(), "its modules",
            "its CUDA runtime is older than 12, and its file has been deleted or replaced"};
  size_t count = 0;
  for (size_t i = 0; i < library.size(); ++i)
    count += choose_for_all(library.module(i), distinct_devices(), {}).needs_compiler() ? 1 : 0;
  // A CUDA 11 runtime is reached as it starts. Some libraries have one of their own and never start it.
  return {library.path(), count > 0 ? count_of(count, "module") : "",
          library.is_for_cuda_11() ? "" : "its CUDA runtime is older than 11 and bypasses kpack"};
}

std::vector<AdapterReport::Note> OldRuntimes::unreached() {
  const uint64_t loads = loads_so_far();
  const Lock lock(mutex_);
  const bool has_changed = Adapter::is_running() && std::exchange(loads_surveyed_, loads) != loads;
  for (const auto& library : has_changed ? Libraries::of_process().loaded() : std::vector<std::shared_ptr<Library>>()) {
    try {
      if (library->reached || surveyed_.contains(library)) continue;
      if (library->has_old_runtime() || library->is_unreadable_cuda_11()) surveyed_[library] = survey(*library);
    } catch (const Error& error) {
      front_.loader.log().debug("cannot read ", printable(library->path()), ": ", error.what());
    }
  }
  std::vector<AdapterReport::Note> notes;
  for (const auto& [library, found] : surveyed_) {
    const std::shared_ptr<Library> open = library.lock();
    const std::string& cause = why_no_shells_.contains(library) ? why_no_shells_.at(library) : found.cause;
    if (found.modules.empty() || cause.empty() || (open && open->reached)) continue;
    notes.push_back({found.path, cat(cause, ", so the driver compiles what it uses of ", found.modules)});
  }
  return notes;
}

}  // namespace kpk::adapter
