#include "adapter/load_ahead.hpp"

#include <algorithm>

#include "adapter/look_up.hpp"

namespace kpk::adapter {

using ptx::Waiting;

/// What one module lacks in one context.
struct LoadAhead::Work {
  Module module;
  Danger danger;
  bool is_new_danger;  ///< Otherwise only the promises are new.
  bool is_all_due;
  bool is_all_promised;
  std::vector<std::string> promised;
  std::vector<std::string> names;
};

LoadAhead::Use& LoadAhead::use_of(const Module& module, CUcontext context) {
  Use& use = uses_[module.get()];
  use.module = module;
  if (const std::optional<int> device = context != nullptr ? current_ordinal() : std::nullopt)
    use.devices.insert(*device);
  return use;
}

LoadAhead::Danger LoadAhead::danger_of(const Use& use) const {
  return {use.is_all_due ? Waiting::kForOthers : waiting_, use.has_waiting_kernel};
}

/// Adds nothing if all that is due has been loaded.
void LoadAhead::add_work(Use& use, CUcontext context, std::vector<Work>& all) const {
  const CUctx_st* const own = use.module->served->context();
  if (context == nullptr || (own != nullptr && own != context)) return;
  const InContext& there = use.contexts[context];
  if (there.loaded_for == danger_of(use)) return;
  all.push_back({use.module,
                 danger_of(use),
                 true,
                 use.is_all_due,
                 use.is_all_promised,
                 {there.promised.begin(), there.promised.end()}});
}

void LoadAhead::after_open(const Module& module, LoadingMode mode, CUcontext context) {
  // A library that is loaded lazily is in no context until it is used.
  if (mode == LoadingMode::kLazy && module->served->is_library()) return;
  Lock lock(mutex_);
  Use& use = use_of(module, context);
  use.is_all_due = must_load_all(mode, loader_.settings());
  use.is_all_promised = mode != LoadingMode::kLazy && module->deferred;
  lock.unlock();
  after_use(module, context);
}

void LoadAhead::after_use(const Module& module, CUcontext context) {
  std::vector<Work> work;
  Lock lock(mutex_);
  add_work(use_of(module, context), context, work);
  lock.unlock();
  load(std::move(work), context);
}

void LoadAhead::after_promise(const Module& module, const std::string& kernel, CUcontext context) {
  if (context == nullptr) return;
  std::vector<Work> work;
  Lock lock(mutex_);
  Use& use = use_of(module, context);
  const bool is_new = use.contexts[context].promised.insert(kernel).second;
  add_work(use, context, work);
  if (is_new && work.empty() && (danger_of(use).waiting != Waiting::kNever || module->is_deferred_to_bind))
    work.push_back({module, danger_of(use), false, use.is_all_due, false, {kernel}});
  lock.unlock();
  load(std::move(work), context);
}

void LoadAhead::before_launch(const Module& module, const std::string& kernel, CUcontext context) {
  const bool is_split = module->served->is_split();
  const Waiting own = module->served->ptx().plan()->waiting_of(kernel);
  if (own == Waiting::kNever) {
    if (is_split) after_use(module, context);
    return;
  }
  Lock lock(mutex_);
  const bool is_first = waiting_ == Waiting::kNever;
  waiting_ = std::max(waiting_, own);
  if (is_split) use_of(module, context).has_waiting_kernel = true;
  lock.unlock();
  settle_all(context);
  // The handle of a library's kernel is good on every GPU. Later, a load into another one's context could itself be
  // held up.
  for (size_t device = 0;
       is_first && (!module->deferred || module->is_deferred_to_bind) && device < all_devices().size(); ++device)
    settle_all(active_primary_context(static_cast<int>(device)));
}

void LoadAhead::settle_all(CUcontext context) {
  std::vector<Work> work;
  Lock lock(mutex_);
  for (auto& entry : uses_) add_work(entry.second, context, work);
  lock.unlock();
  load(std::move(work), context);
}

void LoadAhead::after_context_made(CUcontext context, int device) {
  std::vector<Work> work;
  Lock lock(mutex_);
  if (!contexts_.insert(context).second) return;
  for (auto& [key, use] : uses_) {
    // Large variables are not spread to GPUs on which the module may never be used.
    const bool is_for_this_device = use.devices.empty() || use.devices.contains(device);
    if (is_for_this_device || danger_of(use).waiting != Waiting::kNever) add_work(use, context, work);
  }
  lock.unlock();
  load(std::move(work), context);
}

/// `served` is null where the context's kind of GPU runs the module from SASS.
std::vector<std::string> LoadAhead::names_for(const Work& work, const ServedModule* served) {
  const TrackedModule& module = *work.module;
  std::vector<std::string> names;
  if (module.is_deferred_to_bind) {
    names = work.promised;
  } else if (work.danger.waiting != Waiting::kNever) {
    const std::vector<std::string>& promised = work.is_all_promised ? module.served->module().kernels : work.promised;
    const bool are_all_due = work.danger.waiting == Waiting::kForOthers || work.danger.has_waiting_kernel;
    names = are_all_due ? promised : known_.kernels_among(promised, module.name, module.library.get());
  }
  if (!work.is_new_danger) return names;
  std::ranges::move(known_.held_up_in(module.name), std::back_inserter(names));
  if (served != nullptr)
    std::ranges::move(names_due(*served->ptx().plan(), work.danger.waiting), std::back_inserter(names));
  return names;
}

void LoadAhead::load(std::vector<Work> all, CUcontext context) {
  if (all.empty()) return;
  const ScopedContext current(context);
  const auto attempt = [&](const TrackedModule& module, const std::function<void()>& action) {
    try {
      action();
    } catch (const Error& error) {
      loader_.log().debug("cannot load ahead in ", printable(module.name), ": ", error.what());
    }
  };
  const auto part_of = [](TrackedModule& module) -> TrackedModule& { return module.part_for(find_device(-1).arch); };

  // All compiles start before the first is waited for.
  Recipes recipes;
  for (Work& work : all) {
    const std::shared_lock stays_loaded(work.module->unloading);
    if (!work.module->served) continue;
    attempt(*work.module, [&] {
      std::optional<ServedModule>& served = part_of(*work.module).served;
      work.names = names_for(work, served ? &*served : nullptr);
      for (size_t i = 0; served && i < work.names.size(); ++i)
        std::ranges::move(served->recipes_for(work.names[i]), std::back_inserter(recipes));
    });
  }
  sort_longest_first(recipes);
  const std::vector<Ticket> tickets = loader_.engine().request(recipes, Priority::kNeeded);

  for (const Work& work : all) {
    const std::shared_lock stays_loaded(work.module->unloading);
    if (!work.module->served) continue;
    for (const std::string& name : work.names) {
      attempt(*work.module, [&] {
        // A seed that is made from the profile must hold what a start compiles. Eager loading needs no profile.
        if (load_into_context(*work.module, name, context) && !work.is_all_due)
          loader_.recorder().add_unit_of(part_of(*work.module).served->ptx(), name);
      });
    }
    // The proxy answers for the library's module, and for names that the module lacks.
    if (work.is_new_danger && work.danger.waiting != Waiting::kNever && work.module->served->is_library())
      attempt(*work.module, [&] { load_proxy_into_context(part_of(*work.module)); });

    const Lock lock(mutex_);
    const auto use = uses_.find(work.module.get());
    if (use == uses_.end()) continue;
    InContext& there = use->second.contexts[context];
    for (const std::string& name : work.names) there.promised.erase(name);
    if (work.is_new_danger) there.loaded_for = std::max(there.loaded_for, std::optional(work.danger));
  }
}

void LoadAhead::forget(CUcontext ended) {
  std::vector<Module> gone;  // They are destroyed once the lock is free.
  const Lock lock(mutex_);
  contexts_.erase(ended);
  for (auto& [key, use] : uses_) {
    use.contexts.erase(ended);
    if (ended != nullptr && use.module->served->context() == ended) gone.push_back(use.module);
  }
  for (const Module& module : gone) uses_.erase(module.get());
}

void LoadAhead::forget(const TrackedModule& unloaded) {
  const Lock lock(mutex_);
  uses_.erase(&unloaded);
}

}  // namespace kpk::adapter
