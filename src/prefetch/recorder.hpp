#pragma once

#include <deque>
#include <string>
#include <unordered_set>

#include "base/log.hpp"
#include "os/mutex.hpp"
#include "package/profile.hpp"
#include "recipes/routed_module.hpp"

namespace kpk {

/// Adds kernels to a profile as they are first used, so that even a killed process leaves its list. Any number
/// of threads and processes may add to one file, and what it held before stays. A fault costs one warning.
/// Kernels that meet a shortage, as of descriptors, are written with the next one.
class Recorder {
 public:
  /// With an empty path it does nothing.
  Recorder(std::string path, Log log) : path_(std::move(path)), log_(std::move(log)) {}

  bool is_on() const { return !path_.empty(); }
  void add(const Selector& kernel);
  /// Adds the unit of a kernel or a variable that has been loaded ahead. A profile can name it only by a kernel.
  void add_unit_of(const RoutedModule& module, std::string_view name);

 private:
  std::string addition(std::string_view unread, const Selector& kernel) KPK_REQUIRES(mutex_);

  const std::string path_;
  const Log log_;

  Mutex mutex_;
  std::unordered_set<std::string> known_ KPK_GUARDED_BY(mutex_);
  std::deque<Selector> unwritten_ KPK_GUARDED_BY(mutex_);
  uint64_t read_up_to_ KPK_GUARDED_BY(mutex_) = 0;
  std::string byte_order_mark_ KPK_GUARDED_BY(mutex_);  ///< Of a file in UTF-16.
  bool failed_ KPK_GUARDED_BY(mutex_) = false;
};

}  // namespace kpk
