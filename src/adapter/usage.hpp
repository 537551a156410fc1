#pragma once

#include <map>
#include <set>

#include "cache/cache.hpp"
#include "package/profile.hpp"

namespace kpk::adapter {

/// The kernels that earlier runs used from each library, kept in the cache under the library's name so that they
/// outlive its code. It only saves time, so of two processes that write at once, one may lose. Thread-safe.
class Usage {
 public:
  explicit Usage(Cache& cache) : cache_(cache) {}

  Profile recall(const std::string& library);
  void add(const std::string& library, const Selector& kernel);
  /// For a kernel that the library no longer has there.
  void remove(const std::string& library, const Selector& kernel);
  /// Changes are also saved as they come, but only now and then.
  void save();

 private:
  struct Record {
    std::set<std::string> known;
    Profile added;
    std::set<std::string> removed;
  };

  Record& record(const std::string& library) KPK_REQUIRES(mutex_);
  void write_changes() KPK_REQUIRES(mutex_);

  Cache& cache_;
  Mutex mutex_;
  std::map<std::string, Record> records_ KPK_GUARDED_BY(mutex_);
  Clock::time_point saved_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::adapter
