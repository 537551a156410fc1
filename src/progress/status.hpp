#pragma once

#include <kpack/kpack.h>

#include <optional>
#include <string>
#include <vector>

#include "progress/adapter_report.hpp"
#include "store/remote_store.hpp"

namespace kpk {

using Progress = kpk_progress;

/// All that a loader or a warm-up says of itself. The bar, the JSON and the metrics are each made from this alone.
struct Status {
  Progress progress{};
  std::vector<std::string> held_by;  ///< Why it is not ready. Empty if it is.
  /// False if units come one at a time as the program asks for them, so that the totals promise nothing.
  bool is_total_known = true;
  bool is_searching = false;  ///< Something that may bring more needed units is still going on.
  std::optional<AdapterReport> adapter;
  std::optional<RemoteCounts> remote;
};

/// Needed and background work together.
inline kpk_counts all_work(const Progress& progress) {
  const kpk_counts& a = progress.needed;
  const kpk_counts& b = progress.background;
  return {a.total + b.total, a.done + b.done, a.cached + b.cached, a.failed + b.failed};
}

inline uint64_t compiled_in(const kpk_counts& counts) { return counts.done - counts.cached - counts.failed; }

/// The short names of the kernels that are being compiled, as far as they fit. They point into `progress`.
inline std::vector<std::string_view> compiling_names(const Progress& progress) {
  const std::string_view buffer(progress.compiling, sizeof progress.compiling);
  return split(buffer.substr(0, buffer.find('\0')), "\n");
}

}  // namespace kpk
