#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "compile/job.hpp"

namespace kpk {

/// Owns the jobs of one package, and makes identical units share one. Thread-safe.
class JobTable {
 public:
  explicit JobTable(std::shared_ptr<JobContext> context) : context_(std::move(context)) {}
  /// Drops queued work and waits for running compiles, which it asks to stop.
  ~JobTable();
  JobTable(const JobTable&) = delete;
  JobTable& operator=(const JobTable&) = delete;

  std::shared_ptr<Job> find_or_add(CacheKey key, const std::function<Job::Spec()>& make_spec);

  /// Frees the jobs that nobody else holds and that are not running.
  void forget_unused();

 private:
  std::shared_ptr<JobContext> context_;
  std::mutex mutex_;
  std::map<CacheKey, std::shared_ptr<Job>> jobs_;
};

}  // namespace kpk
