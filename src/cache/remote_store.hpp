#pragma once

#include <atomic>
#include <span>

#include "cache/entry.hpp"
#include "cache/remote_plugin.h"
#include "support/log.hpp"
#include "support/mutex.hpp"

namespace kpk {

struct RemoteOptions {
  std::string url;  ///< Empty for none. It may hold a password.
  std::string key_file;
  std::string token;
  std::string ca_file;
  bool allow_unsigned = false;
  bool read_only = false;
  std::chrono::milliseconds timeout{700};
  uint64_t expiry = uint64_t{90} * 86400;  ///< Seconds.

  /// "redis://host:6379", without anything that could be a secret.
  std::string safe_name() const;
};

/// A fleet's store, through the plug-in. Thread-safe. No method throws: a fault costs one warning, and for some
/// minutes afterwards the store is not asked again.
class RemoteStore {
 public:
  /// Loads the plug-in, which takes the dynamic linker's lock. Connects to nothing.
  RemoteStore(RemoteOptions options, Log log);
  ~RemoteStore();
  RemoteStore(const RemoteStore&) = delete;
  RemoteStore& operator=(const RemoteStore&) = delete;

  bool can_write() const { return store_.can_write != 0 && is_up() && Clock::now() >= writes_resume_.load(); }
  bool has_leases() const { return store_.has_leases != 0 && can_write(); }

  /// Authenticated and checked entries, in one round trip.
  std::vector<std::optional<std::string>> get(std::span<const CacheKey> keys);
  void put(std::span<const std::shared_ptr<const std::string>> entries);

  // As in remote_plugin.h. A lease is granted if the store fails.
  bool lease(const std::string& name, std::chrono::milliseconds duration);
  void renew(const std::string& name, std::chrono::milliseconds duration);

  /// Whether it could not be opened, or a request to it has failed.
  bool has_failed() const {
    return table_ == nullptr || std::max(reads_resume_.load(), writes_resume_.load()) != Clock::time_point();
  }
  /// The first thing that went wrong, or empty.
  std::string problem() const;

 private:
  bool is_up() const { return table_ != nullptr && Clock::now() >= reads_resume_.load(); }
  void open();
  void report(std::string_view what, std::string_view why);
  void pause(std::atomic<Clock::time_point>& resume, std::string_view what, std::string_view why);

  const RemoteOptions options_;
  const Log log_;
  const kpk_remote_table* table_ = nullptr;
  kpk_remote_store store_{};
  std::atomic<Clock::time_point> reads_resume_{};
  std::atomic<Clock::time_point> writes_resume_{};
  mutable Mutex mutex_;
  std::string problem_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk
