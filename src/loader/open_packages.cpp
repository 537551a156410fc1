#include "loader/open_packages.hpp"

#include <algorithm>

#include "base/once.hpp"
#include "loader/package.hpp"

namespace kpk {

/// A kernel or variable to load ahead.
struct DueName {
  LoadedModule* module;
  std::string name;
};

namespace {

using ptx::Waiting;

/// SASS is not scanned. That matters only where the driver would have loaded all other kernels before.
Waiting waiting_of(const RoutedModule& module, const std::string& name, LoadingMode mode) {
  if (module.plan() != nullptr) return module.plan()->waiting_of(name);
  return mode == LoadingMode::kLazy ? Waiting::kNever : Waiting::kPossibly;
}

/// Starts the compiles, and says whether all have ended.
bool poll_all(const Jobs& jobs) {
  bool have_ended = true;
  for (const std::shared_ptr<Job>& job : jobs) {
    try {
      have_ended = job->poll() && have_ended;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the unit's own look-up reports it.
    }
  }
  return have_ended;
}

void load_into_context(const DueName& due) {
  const LoadedModule::Place place = *due.module->locate(due.name);
  if (place.unit == nullptr) return;
  CUmodule module = nullptr;
  driver().check(driver().cuLibraryGetModule(&module, static_cast<CUlibrary>(place.unit->handle)), "load a unit");
}

}  // namespace

class OpenPackages::Borrowed {
 public:
  /// The caller holds the owner's mutex.
  Borrowed(OpenPackages& owner, Entry& entry, int ordinal)
      : owner_(owner), entry_(entry), ordinal_(ordinal), use_(entry.by_device[ordinal]) {
    ++entry.borrowers;
  }
  ~Borrowed() {
    const Lock lock(owner_.mutex_);
    uint64_t& changes_loaded = entry_.by_device[ordinal_].changes_loaded;
    if (is_loaded_) changes_loaded = std::max(changes_loaded, use_.changes);
    --entry_.borrowers;
    owner_.returned_.notify_all();
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  /// Returns the compiles that load() will need.
  Jobs find_due(LoadingMode mode, Waiting waiting) {
    Package& package = *entry_.package;
    is_all_due_ = must_load_all(mode, package.engine().settings());
    if (is_all_due_) waiting = Waiting::kForOthers;
    const bool is_eager = mode != LoadingMode::kLazy;
    for (size_t module = 0; module < package.contents().modules.size(); ++module) {
      const bool is_whole_due = is_eager && use_.with_waiting_kernel.contains(module);
      if (is_eager || use_.modules.contains(module))
        attempt([&] { add_module(module, is_whole_due ? Waiting::kForOthers : waiting); });
    }
    if (is_eager && waiting == Waiting::kPossibly) {
      for (const Selector& line : package.usual_profile()) {
        for (const SymbolRef& kernel : package.kernels().match_line(line))
          attempt([&] { due_.push_back({&loaded(kernel.module), *kernel.name}); });
      }
    }
    Jobs jobs;
    for (const DueName& due : due_) std::ranges::copy(due.module->jobs_for(due.name), std::back_inserter(jobs));
    if (!jobs.empty()) package.engine().publisher().start();
    return jobs;
  }

  void load() {
    for (const DueName& due : due_) {
      attempt([&] {
        const ScopedContext context(ordinal_);
        const ScopedRelaxedCapture relaxed;
        load_into_context(due);
        // A seed that is made from the profile must hold what a start compiles. Eager loading needs no profile.
        if (!is_all_due_) due.module->routed().record_unit_of(due.name);
      });
    }
    is_loaded_ = true;
  }

 private:
  LoadedModule& loaded(size_t module) const { return entry_.package->target(module, find_device(ordinal_)); }

  void add_module(size_t number, Waiting waiting) {
    LoadedModule& module = loaded(number);
    const ptx::Plan* const plan = module.routed().plan();
    // SASS is a single unit, which any name finds.
    if (plan == nullptr && waiting != Waiting::kNever) due_.push_back({&module, ""});
    if (plan == nullptr || (waiting != Waiting::kForOthers && !use_.modules.contains(number))) return;
    for (std::string& name : names_due(*plan, waiting)) due_.push_back({&module, std::move(name)});
  }

  void attempt(const std::function<void()>& action) const {
    try {
      action();
    } catch (const Error& error) {
      entry_.package->engine().log().debug("cannot load ahead: ", error.what());
    }
  }

  OpenPackages& owner_;
  Entry& entry_;
  const int ordinal_;
  const Use use_;
  std::vector<DueName> due_;
  bool is_all_due_ = false;  ///< The user has asked for eager loading.
  bool is_loaded_ = false;
};

OpenPackages& OpenPackages::of_process() {
  return *make_once([] { return new OpenPackages; });
}

void OpenPackages::add(Package& package) {
  const Lock lock(mutex_);
  entries_.push_back({&package});
}

void OpenPackages::remove(Package& package) {
  const Lock lock(mutex_);
  const auto entry = std::ranges::find(entries_, &package, &Entry::package);
  entry->package_is_closing = true;
  returned_.wait(mutex_, [&] { return entry->borrowers == 0; });
  entries_.erase(entry);
  if (entries_.empty()) waiting_.clear();
}

bool OpenPackages::load_ahead(Package& package, size_t module, const std::string& name, const Device& device,
                              Blocking blocking) {
  const LoadingMode mode = loading_mode();
  const Waiting own = waiting_of(package.routed(module, device), name, mode);

  std::list<Borrowed> borrowed;
  Lock lock(mutex_);
  const Waiting waiting = waiting_[device.ordinal] = std::max(waiting_[device.ordinal], own);
  for (Entry& entry : entries_) {
    Use& use = entry.by_device[device.ordinal];
    const bool is_new_module = entry.package == &package && use.modules.insert(module).second;
    if (entry.package == &package && own != Waiting::kNever) use.with_waiting_kernel.insert(module);
    // The device may have been reset since the last kernel that may wait, so each one has everything looked at again.
    if (is_new_module || own != Waiting::kNever) ++use.changes;
    if (use.changes != use.changes_loaded && !entry.package_is_closing)
      borrowed.emplace_back(*this, entry, device.ordinal);
  }
  lock.unlock();

  Jobs jobs;
  for (Borrowed& each : borrowed) std::ranges::move(each.find_due(mode, waiting), std::back_inserter(jobs));
  if (blocking == Blocking::kNo && !poll_all(jobs)) return false;
  Wants wants;
  wants.add_longest_first(std::move(jobs));
  for (Borrowed& each : borrowed) each.load();
  return true;
}

}  // namespace kpk
