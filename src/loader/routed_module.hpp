#pragma once

#include <unordered_map>

#include "loader/job_table.hpp"
#include "select/route.hpp"

namespace kpk {

/// One way to get a module's code to the driver.
struct Step {
  Choice choice;
  bool is_whole = false;         ///< The PTX is not cut, and keeps all its names.
  bool is_driver_jit = false;    ///< The driver is given the PTX itself, so there is no job and no cache.
  bool is_reproducible = false;  ///< As in CompileOptions.

  /// Whether a unit of one may stand among loaded units of the other, without any variable existing twice.
  bool has_same_units(const Step& other) const {
    return choice.image == other.choice.image && is_whole == other.is_whole;
  }
};

/// What the driver is given for one unit.
struct UnitCode {
  SharedBytes bytes;
  std::optional<Cubin> cubin;  ///< Of the first architecture. Empty if only the driver can read the bytes.
  bool from_cache = false;
};

/// Waits for a job for each architecture, and joins their cubins. Throws the first error.
UnitCode wait_for_code(const Jobs& jobs);

/// A module on its way to some GPUs by one step, as units that yield code. SASS is a single unit that needs no job. It
/// never loads anything. Thread-safe; the module and the table must outlive it.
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

  /// `devices` are of different architectures, and the step's image fits them all. Scans PTX that has no stored plan.
  RoutedModule(JobTable& table, const Module& module, const std::vector<Device>& devices, Step step,
               Purpose purpose = Purpose::kUse);

  const Module& module() const { return module_; }
  Route route() const { return step_.choice.route; }
  const Image& image() const { return *step_.choice.image; }

  // Null or empty for SASS.
  const ptx::Plan* plan() const { return plan_; }
  const std::shared_ptr<PtxSource>& source() const { return source_; }
  const std::vector<Target>& targets() const { return targets_; }

  /// With the piece that holds only variables, if there is one.
  size_t unit_count() const { return is_cut() ? plan_->units.size() : 1; }
  /// The unit of a kernel or a variable. Empty if this image's PTX lacks it.
  std::optional<size_t> find_unit(std::string_view name) const;
  /// The same, but a module's only unit is also the place for names that no plan lists, such as a texture's.
  std::optional<size_t> unit_to_search(std::string_view name) const { return unit_count() == 1 ? 0 : find_unit(name); }
  /// What a kernel or a variable is called in its unit's code.
  std::string compiled_name(std::string_view name) const;

  /// One for each architecture, or none if kpack does not compile the unit.
  Jobs jobs(size_t unit) const;
  /// Waits for the unit's jobs. If `name` is a kernel, idle cores may compile guesses meanwhile.
  UnitCode code(size_t unit, std::string_view name = {}) const;

  /// Adds the unit of a kernel or variable to the profile that is being recorded, which can name it only by a kernel.
  void record_unit_of(std::string_view name) const;

  /// For a unit that is to come another way, or with none for all: their failures no longer count against `ready`.
  void supersede(std::optional<size_t> unit = {}) const;

 private:
  bool is_cut() const { return plan_ != nullptr && !step_.is_whole; }
  bool is_its_only_unit() const;
  UnitSpec unit_spec(size_t unit, Hash128& text) const;
  UnitSpec whole_spec(Hash128& text) const;
  UnitSpec for_target(UnitSpec spec, Hash128 text, const Target& target) const;
  std::shared_ptr<Guessable> note_use(size_t unit, std::string_view name) const;

  JobTable& table_;
  const Module& module_;
  const std::vector<Device> devices_;
  const Step step_;
  std::vector<Target> targets_;
  std::shared_ptr<PtxSource> source_;
  const ptx::Plan* plan_ = nullptr;
  std::unordered_map<std::string_view, size_t> unit_by_name_;

  mutable Mutex mutex_;
  mutable std::map<size_t, Jobs> jobs_ KPK_GUARDED_BY(mutex_);  ///< By unit. The table keeps a job while it is held.
  mutable std::shared_ptr<Guessable> guessable_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk
