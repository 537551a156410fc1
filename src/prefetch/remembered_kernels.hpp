#pragma once

#include <map>
#include <set>

#include "engine/chore.hpp"
#include "package/profile.hpp"
#include "store/store.hpp"

namespace kpk {

/// The kernels that earlier runs used from each library. The cache keeps them under the library's name, so that they
/// outlive its code: one list for each program, and one for all. Thread-safe.
///
/// A server's processes often end by _exit or a signal. So a change is saved a moment after it is made, and not only at
/// the end.
class RememberedKernels {
 public:
  RememberedKernels(Store& store, const Log& log, std::string program);

  /// The program's own list, or at its first run that of all programs.
  Profile recall(const std::string& library) const;
  Profile recall_own(const std::string& library) const { return read(keys_of(library)[0]); }
  void add(const std::string& library, const Selector& kernel);
  /// For a kernel that the library no longer has there.
  void remove(const std::string& library, const Selector& kernel);

  /// The kernels and variables whose loads have been held up behind a running kernel, in this program.
  Profile recall_held_up() const { return read(held_up_key()); }
  /// It is saved at once, since the program may have to be killed. Returns whether that has worked.
  bool add_held_up(const Selector& name);

  /// Saves the changes so far on the calling thread. Throws only a shortage, and then keeps them.
  void save();

 private:
  struct Record {
    std::set<std::string> known;
    Profile added;
    std::set<std::string> removed;
  };

  std::array<CacheKey, 2> keys_of(const std::string& library) const;
  CacheKey held_up_key() const { return CacheKey::of({"held up", program_}); }
  Profile read(CacheKey key) const;
  Record& record(CacheKey key) KPK_REQUIRES(mutex_);
  void save_or_retry() KPK_EXCLUDES(mutex_);
  static std::string with_changes(const std::string& stored, const Record& changes);

  Store& store_;
  const std::string program_;
  Mutex mutex_;
  std::map<CacheKey, Record> records_ KPK_GUARDED_BY(mutex_);
  Chore saving_;
};

}  // namespace kpk
