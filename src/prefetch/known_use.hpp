#pragma once

#include "engine/engine.hpp"
#include "package/line_index.hpp"
#include "prefetch/module_source.hpp"
#include "prefetch/remembered_kernels.hpp"

namespace kpk {

/// What this program is known to need: the kernels of its profile and of its own earlier runs, and the loads that were
/// held up there. Thread-safe.
class KnownUse {
 public:
  KnownUse(Engine& engine, RememberedKernels& remembered, const Profile& profile)
      : engine_(engine), remembered_(remembered), profile_(profile) {}

  /// Those of a module's `kernels` that the program is known to use. `library` is null for code in memory.
  std::vector<std::string> kernels_among(const std::vector<std::string>& kernels, const std::string& module,
                                         const ModuleSource* library) KPK_EXCLUDES(mutex_);
  /// The module's kernels and variables whose loads were held up in earlier runs.
  std::vector<std::string> held_up_in(const std::string& module) KPK_EXCLUDES(mutex_);

  /// Keep the result while the driver loads `name`. After 5 s this warns, and has the next start load `name` ahead.
  Hold watch_load(const std::string& module, std::string_view name);

 private:
  void report_held_up(const Selector& what);

  Engine& engine_;
  RememberedKernels& remembered_;
  const Profile& profile_;

  Mutex mutex_;
  std::map<std::string, std::shared_ptr<const LineIndex>> by_library_ KPK_GUARDED_BY(mutex_);
  std::optional<Profile> held_up_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk
