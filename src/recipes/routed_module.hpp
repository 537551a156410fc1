// How a module's code is made by one route: which units it has, and a recipe for each.
//
// This is where cache keys come from. A unit's key is the hash of its own text, with the compiler and the options, so
// it is the same in whatever module or release the unit lies. Nothing here compiles or loads.
//
// A device link has three cuts, as ptx/link_split.cpp says: its plan's units; the finer ones of a binding; and all its
// pieces as one unit.
#pragma once

#include <unordered_map>

#include "recipes/workspace.hpp"

namespace kpk {

/// One way to get a module's code to the driver.
struct RouteSpec {
  Choice choice;
  bool is_whole = false;         ///< The PTX is not cut, and keeps all its names.
  bool is_driver_jit = false;    ///< The driver is given the PTX itself, so there is no recipe and no cache.
  bool is_reproducible = false;  ///< As in CompileOptions.
  bool is_link_uncut = false;    ///< A device link is one unit, though its names are listed.
  /// If given, the module stands for just this unit of a device link, as its binding cuts it.
  std::optional<size_t> bound_unit;

  /// Whether a unit of one may stand among loaded units of the other, without any variable existing twice.
  bool has_same_units(const RouteSpec& other) const {
    return choice.image == other.choice.image && is_whole == other.is_whole && is_link_uncut == other.is_link_uncut;
  }
};

/// SASS is a single unit that needs no recipe. Thread-safe; the module and the workspace must outlive it.
class RoutedModule {
 public:
  /// What a unit is compiled for on one architecture.
  struct Target {
    const Compiler* compiler;
    CompileOptions options;
    int ordinal;
    std::vector<const Compiler*> equivalents;  ///< Whose cached code serves as well.
  };

  enum class Purpose { kUse, kGuesses };

  /// `devices` are of different architectures, and the image fits them all. Scans PTX that has no stored plan.
  /// A `source` of the image saves hashing that.
  RoutedModule(const Workspace& workspace, const Module& module, const std::vector<Device>& devices, RouteSpec spec,
               Purpose purpose = Purpose::kUse, std::shared_ptr<PtxSource> source = nullptr);

  const Workspace& workspace() const { return workspace_; }
  const std::vector<Device>& devices() const { return devices_; }
  const RouteSpec& spec() const { return spec_; }
  const Module& module() const { return module_; }
  Route route() const { return spec_.choice.route; }
  const Image& image() const { return *spec_.choice.image; }

  // Null or empty for SASS.
  const ptx::Plan* plan() const { return plan_; }
  const std::shared_ptr<PtxSource>& source() const { return source_; }
  const std::vector<Target>& targets() const { return targets_; }

  /// Whether it is PTX that comes as the units of its plan.
  bool is_cut() const { return plan_ != nullptr && !spec_.is_whole; }
  /// With the piece that holds only variables, if there is one.
  size_t unit_count() const { return is_cut() ? plan_->units.size() : 1; }
  /// The unit of a kernel or a variable. Empty if this image's PTX lacks it.
  std::optional<size_t> find_unit(std::string_view name) const;
  /// The same, but a module's only unit is also the place for names that no plan lists, such as a texture's.
  std::optional<size_t> unit_to_search(std::string_view name) const { return unit_count() == 1 ? 0 : find_unit(name); }
  /// What a kernel or a variable is called in its unit's code.
  std::string compiled_name(std::string_view name) const;

  /// One for each architecture, or none if kpack does not compile the unit. It keeps them, and so the engine keeps
  /// their code.
  Recipes recipes(size_t unit) const;

  /// Whether the code can be given other addresses for its variables. From sm_100 on, a cubin has a second form, from
  /// which the driver may make the code again.
  bool can_bind() const;
  /// A unit of a device link as its binding cuts it, with the data as the last unit. Null if it has no binding, if the
  /// workspace or the code cannot use that, or if the unit is cached as it is. The answer never changes.
  const RoutedModule* bound(size_t unit) const;

  /// For a unit that is to come another way, or with none for all: their failures no longer count against `ready`.
  void supersede(std::optional<size_t> unit = {}) const;

 private:
  /// A recipe that lacks what depends on the architecture, and the hash of its text for the key.
  struct Draft {
    Recipe recipe;
    Hash128 text;
  };

  bool is_its_only_unit() const;
  bool is_worth_binding(size_t unit) const;
  Draft draft_unit(size_t unit) const;
  Draft draft_whole() const;
  Recipe for_target(Draft draft, const Target& target) const;

  const Workspace& workspace_;
  const Module& module_;
  const std::vector<Device> devices_;
  const RouteSpec spec_;
  std::vector<Target> targets_;
  std::shared_ptr<PtxSource> source_;
  std::optional<ptx::Plan> other_cut_;  ///< Of a device link, in place of the source's plan.
  const ptx::Plan* plan_ = nullptr;
  std::unordered_map<std::string_view, size_t> unit_by_name_;

  mutable Mutex mutex_;
  // These go by unit.
  mutable std::map<size_t, Recipes> recipes_ KPK_GUARDED_BY(mutex_);
  mutable std::map<size_t, std::unique_ptr<const RoutedModule>> bound_ KPK_GUARDED_BY(mutex_);
};

/// The way by which `choice` is cut. A device link stays uncut if a cache has it so, since that costs no compile.
RouteSpec choose_cut(const Workspace& workspace, const Module& module, const std::vector<Device>& devices,
                     Choice choice);

}  // namespace kpk
