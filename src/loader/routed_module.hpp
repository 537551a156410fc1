#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "loader/engine.hpp"
#include "loader/job_table.hpp"
#include "loader/route.hpp"

namespace kpk {

/// A module on its way to one architecture, as units that yield cubins. SASS is a single unit that needs no
/// job. It never loads anything. Thread-safe; the module and the table must outlive it.
class RoutedModule {
 public:
  /// `choice` is one of the module's routes to the device.
  RoutedModule(Engine& engine, JobTable& jobs, const Module& module, const Device& device, Choice choice);

  const Module& module() const { return module_; }
  Route route() const { return choice_.route; }
  const Image& image() const { return *choice_.image; }

  /// Null for SASS.
  const ptx::Plan* plan() const { return plan_; }
  /// With the piece that holds only variables, if there is one.
  size_t unit_count() const;
  /// The unit of a kernel or a variable. Empty if this image's PTX lacks it.
  std::optional<size_t> find_unit(std::string_view name) const;
  /// What a kernel or a variable is called in its unit's cubin.
  std::string compiled_name(std::string_view name) const;

  /// Null for SASS.
  std::shared_ptr<Job> job(size_t unit) const;
  /// Waits for the unit's job, if it has one.
  SharedBytes cubin(size_t unit) const;

  /// For PTX only.
  const Compiler& compiler() const { return *compiler_; }
  const CompileOptions& options() const { return options_; }

 private:
  Engine& engine_;
  JobTable& jobs_;
  const Module& module_;
  Choice choice_;
  int ordinal_;
  const Compiler* compiler_ = nullptr;
  CompileOptions options_;
  std::shared_ptr<PtxSource> source_;
  const ptx::Plan* plan_ = nullptr;
  std::unordered_map<std::string_view, size_t> unit_by_name_;
};

}  // namespace kpk
