#pragma once

#include <map>

#include "loader/guesser.hpp"

namespace kpk {

/// Owns the jobs of one package, or of the adapter, and makes identical units share one. Thread-safe.
class JobTable {
 public:
  /// Without `list_modules`, only the modules in use are guessed in.
  explicit JobTable(Engine& engine, Guesser::ListModules list_modules = {})
      : engine_(engine), guesser_(*this, std::move(list_modules)) {}
  /// Drops queued work and waits for running compiles, which it asks to stop.
  ~JobTable();
  JobTable(const JobTable&) = delete;
  JobTable& operator=(const JobTable&) = delete;

  Engine& engine() const { return engine_; }
  Guesser& guesser() { return guesser_; }

  /// The arguments are those of Job's constructor.
  std::shared_ptr<Job> find_or_add(UnitSpec unit, int ordinal);

  /// Frees the jobs that nobody else holds and that are not running.
  void forget_unused();

 private:
  Engine& engine_;
  Mutex mutex_;
  std::map<CacheKey, std::shared_ptr<Job>> jobs_ KPK_GUARDED_BY(mutex_);
  Guesser guesser_;
};

}  // namespace kpk
