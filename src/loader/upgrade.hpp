#pragma once

#include "recipes/routed_module.hpp"

namespace kpk {

/// Decides which units of a module move from compatible SASS to code for its very GPU. They move one by one, and from
/// one start to the next. Thread-safe.
class Upgrade {
 public:
  /// `ptx` is by the route of choose_upgrade(), and must outlive this.
  Upgrade(const RoutedModule& ptx, const Image& sass);

  /// Returns whether a unit is to come from the PTX: it was in the cache when first asked for. If not, it is compiled
  /// in the background, and the answer stays no, since the SASS now holds its variables.
  bool decide(size_t unit);
  /// The same for a kernel or a variable.
  bool decide(std::string_view name);

 private:
  Engine& engine_;
  const RoutedModule& ptx_;
  const Cubin sass_;

  Mutex mutex_;
  std::vector<std::optional<bool>> decisions_ KPK_GUARDED_BY(mutex_);
  std::vector<Ticket> tickets_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk
