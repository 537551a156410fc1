#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "loader/routed_module.hpp"

namespace kpk {

/// Moves a module from compatible SASS to code for its very GPU, unit by unit and from one start to the next.
/// Thread-safe; the module and the table must outlive it.
class Upgrade {
 public:
  /// `choice` is from choose_upgrade().
  Upgrade(Engine& engine, JobTable& jobs, const Module& module, const Device& device, Choice choice);

  const RoutedModule& routed() const { return routed_; }

  /// Whether a kernel or variable is to come from routed(): its unit was in the cache when first asked for. If
  /// not, the unit is compiled in the background, and the answer stays no, since the SASS now holds its state.
  bool covers(std::string_view name);

 private:
  Engine& engine_;
  const RoutedModule routed_;
  bool all_or_none_ = false;

  std::mutex mutex_;
  std::vector<std::optional<bool>> decisions_;
  Wants wanted_{Wants::Use::kLater};
};

}  // namespace kpk
