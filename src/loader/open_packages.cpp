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

/// A unit that is due, and the engine of its package.
struct DueUnit {
  Engine* engine;
  SharedRecipe recipe;
};

/// Has them compiled together, the longest first. Empty if they are not all over in time, and they then go on.
std::optional<std::vector<Ticket>> compile_together(std::vector<DueUnit> units, Timeout timeout) {
  std::ranges::stable_sort(units, std::greater(), [](const DueUnit& unit) { return unit.recipe->predicted_seconds(); });
  std::vector<Ticket> tickets;
  if (!timeout.deadline()) {
    for (const DueUnit& unit : units) tickets.push_back(unit.engine->request(unit.recipe, Priority::kNeeded));
    return tickets;
  }
  for (const DueUnit& unit : units) {
    // To try a failed unit again at each call would keep the caller for ever. Its own look-up reports it.
    if (unit.engine->inspect(*unit.recipe).is_over) continue;
    tickets.push_back(unit.engine->request(unit.recipe, Priority::kDemand, timeout.intent()));
  }
  const auto is_over = [&](Ticket& ticket) { return ticket.wait_until_over(timeout.deadline()); };
  if (std::ranges::all_of(tickets, is_over)) return tickets;
  for (Ticket& ticket : tickets) ticket.detach();
  return std::nullopt;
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

  Package& package() const { return *entry_.package; }

  /// Returns the compiles that load() will need.
  std::vector<DueUnit> find_due(LoadingMode mode, Waiting waiting) {
    Package& package = *entry_.package;
    is_all_due_ = must_load_all(mode, package.loader().settings());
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
    std::vector<DueUnit> units;
    for (const DueName& due : due_) {
      for (const SharedRecipe& recipe : due.module->recipes_for(due.name))
        units.push_back({&package.loader().engine(), recipe});
    }
    return units;
  }

  void load() {
    for (const DueName& due : due_) {
      attempt([&] {
        const ScopedContext context(ordinal_);
        const ScopedRelaxedCapture relaxed;
        load_into_context(due);
        // A seed that is made from the profile must hold what a start compiles. Eager loading needs no profile.
        if (!is_all_due_) entry_.package->loader().recorder().add_unit_of(due.module->routed(), due.name);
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
      entry_.package->loader().log().debug("cannot load ahead: ", error.what());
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

void OpenPackages::for_each(const std::function<void(Package&)>& visit) {
  std::list<Borrowed> borrowed;
  Lock lock(mutex_);
  for (Entry& entry : entries_) {
    if (!entry.package_is_closing) borrowed.emplace_back(*this, entry, -1);
  }
  lock.unlock();
  for (const Borrowed& each : borrowed) visit(each.package());
}

bool OpenPackages::load_ahead(Package& package, size_t module, const std::string& name, const Device& device,
                              Timeout timeout) {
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

  std::vector<DueUnit> units;
  for (Borrowed& each : borrowed) std::ranges::move(each.find_due(mode, waiting), std::back_inserter(units));
  const std::optional<std::vector<Ticket>> tickets = compile_together(std::move(units), timeout);
  if (!tickets) return false;
  for (Borrowed& each : borrowed) each.load();
  return true;
}

}  // namespace kpk
