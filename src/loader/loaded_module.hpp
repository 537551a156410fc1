#pragma once

#include <list>

#include "loader/driver_load.hpp"
#include "loader/upgrade.hpp"

namespace kpk {

/// Called before the driver is asked to load a kernel or variable. What it returns is kept until the driver has done
/// so.
using WatchLoad = std::function<Hold(std::string_view name)>;

/// A module in the driver, for the API and the adapter alike. Each unit is loaded at its first use, by the thread that
/// asks. If a unit fails, it is tried in these ways, as far as each can help:
///
/// 1. Code from a cache is compiled afresh.
/// 2. The other compiler takes the unit.
/// 3. While nothing is loaded, another image takes the module's place. Later that would make a variable exist twice.
/// 4. For the adapter, the driver is given the PTX: all of it while nothing is loaded, and otherwise the unit's.
///
/// Thread-safe; the module and the front must outlive it.
class LoadedModule {
 public:
  struct Options {
    Destination destination;
    bool is_whole = false;
    bool tries_other_images = false;
    std::optional<size_t> bound_unit;  ///< As in RouteSpec.
    /// If given, it allows the fourth way, and is told why that is taken.
    std::function<void(const std::string& reason)> on_driver_jit;
    WatchLoad watch_load;  ///< May be empty.
  };
  struct Unit {
    void* handle;  ///< A CUlibrary or a CUmodule.
    UnitCode code;
    const RoutedModule* routed;
  };
  struct Place {
    const Unit* unit = nullptr;  ///< Null if the image's PTX lacks the name.
    std::string name;            ///< As the unit knows it.
  };

  /// Loads nothing. `devices` are of different architectures, and their best routes take the same image. Throws, with
  /// the reasons, if there is no route.
  LoadedModule(Front& front, const Module& module, std::vector<Device> devices, Options options, const Rules& rules);

  const WatchLoad& watch_load() const { return options_.watch_load; }
  /// The way that units now take at first.
  const RoutedModule& routed() KPK_EXCLUDES(mutex_);
  /// Null unless KPACK_POLICY=upgrade applies to it.
  const RoutedModule* upgrade() { return upgraded_ ? &upgraded_->routed() : nullptr; }

  /// Loads the unit of a kernel or a variable. Empty only if the time runs out, and the unit is then still
  /// wanted. Throws every reason so far.
  std::optional<Place> locate(std::string_view name, Timeout timeout = Timeout::forever());
  /// What locate() would wait for now.
  Recipes recipes_for(std::string_view name);
  /// Compiles in parallel.
  void load_all();

  /// For when some of the module's variables exist elsewhere: from now on no step changes the image or the units.
  /// False if one has done so already.
  bool keep_units() KPK_EXCLUDES(load_mutex_);

  /// Destruction alone unloads nothing, since a module's context may be gone. Nothing may be located afterwards.
  void unload() KPK_EXCLUDES(load_mutex_);
  /// As RoutedModule::supersede(), for every way that has been tried.
  void supersede() KPK_EXCLUDES(load_mutex_);

 private:
  /// One of the ways, which is made when a unit first takes it.
  struct Way {
    Way(Front& front, const Module& module, const std::vector<Device>& devices, const RouteSpec& spec)
        : routed(front.workspace, module, devices, spec), guessable(front.guesser.guessable_for(routed)) {}

    const RoutedModule routed;
    const std::shared_ptr<Guessable> guessable;
  };
  /// Where one unit stands.
  struct Slot {
    size_t step = 0;
    const Way* way = nullptr;
    const Unit* unit = nullptr;
    std::string reasons;  ///< Why the earlier steps have failed, one a line.
  };
  using PickUnit = std::function<std::optional<size_t>(const RoutedModule&)>;

  std::optional<Place> load(const PickUnit& pick, std::string_view name, Timeout timeout);
  std::unique_ptr<CodeRequest> request_code(size_t index, const Slot& slot, std::string_view name, Timeout timeout)
      KPK_EXCLUDES(mutex_);
  void load_unit(size_t index);
  bool is_current(size_t index, const Slot& slot) const KPK_REQUIRES(mutex_);
  void install(size_t index, const Slot& slot, std::string_view name, UnitCode code) KPK_REQUIRES(load_mutex_);
  bool could_help(const RouteSpec& failed, const RouteSpec& next, const Error& error) const KPK_REQUIRES(load_mutex_);
  void take_next_step(size_t index, const Slot& failed, const Error& error) KPK_EXCLUDES(load_mutex_);
  const Way& way_for(size_t step) KPK_REQUIRES(load_mutex_);

  Front& front_;
  const Module& module_;
  const std::vector<Device> devices_;
  const Options options_;
  const std::vector<RouteSpec> steps_;
  std::unique_ptr<LoadedModule> upgraded_;
  std::optional<Upgrade> upgrade_;

  Mutex load_mutex_;  ///< Held while the driver loads, which may take as long as a running kernel.
  std::map<size_t, Way> ways_ KPK_GUARDED_BY(load_mutex_);  ///< By step.
  std::list<Unit> units_ KPK_GUARDED_BY(load_mutex_);
  bool keeps_units_ KPK_GUARDED_BY(load_mutex_) = false;

  Mutex mutex_;
  const RoutedModule* routed_ KPK_GUARDED_BY(mutex_) = nullptr;
  std::vector<Slot> slots_ KPK_GUARDED_BY(mutex_);  ///< For each unit of `routed_`.
  /// Those whose time has run out, by step and unit. The next look-up goes on with them.
  std::map<std::pair<size_t, size_t>, std::unique_ptr<CodeRequest>> unfinished_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk
