#pragma once

#include <array>
#include <atomic>
#include <span>

#include "base/log.hpp"
#include "os/mutex.hpp"
#include "store/entry.hpp"
#include "store/remote_plugin.h"

namespace kpk {

struct RemoteOptions {
  std::string url;  ///< Empty for none. It may hold a password.
  std::string key_file;
  std::string token;
  std::string ca_file;
  std::string program;  ///< Those with the same name share a working set. Empty for none.
  bool allow_unsigned = false;
  bool read_only = false;
  std::chrono::milliseconds timeout{700};
  uint64_t expiry = uint64_t{90} * 86400;  ///< Seconds.

  /// "redis://host:6379", without anything that could be a secret.
  std::string safe_name() const;
};

/// The first four count entries, and the rest exchanges.
struct RemoteCounts {
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t uploads = 0;
  uint64_t bad_signatures = 0;
  uint64_t denials = 0;
  uint64_t timeouts = 0;
  uint64_t errors = 0;
};

enum class RemoteFault { kUnusable, kDenied, kTimeout, kError, kBadSignature };
constexpr auto kRemoteFaultNames =
    std::to_array<std::string_view>({"unusable", "denied", "timeout", "error", "bad_signature"});

/// A fleet's store, through the plug-in. Thread-safe. No method throws: each kind of fault costs one warning, and for a
/// while afterwards the store is not asked again.
class RemoteStore {
 public:
  /// Loads nothing. Until open() has succeeded, every entry is a miss and nothing is written.
  RemoteStore(RemoteOptions options, Log log) : options_(std::move(options)), log_(std::move(log)) {}
  ~RemoteStore();
  RemoteStore(const RemoteStore&) = delete;
  RemoteStore& operator=(const RemoteStore&) = delete;

  /// Loads the plug-in, and connects to nothing. That takes the dynamic linker's lock, so it is for the application's
  /// threads only. After a failure, a call tries again once the pause is over.
  void open();
  /// Whether open() has been called, with or without success.
  bool is_opened() const { return is_opened_; }

  bool can_read() const { return session_ != nullptr && reads_.is_over(); }
  bool can_write() const { return can_read() && session_.load()->store.can_write != 0 && writes_.is_over(); }
  bool has_leases() const { return can_write() && session_.load()->store.has_leases != 0; }
  std::chrono::milliseconds timeout() const { return options_.timeout; }

  /// Authenticated and checked entries, in one round trip.
  std::vector<std::optional<std::string>> get(std::span<const CacheKey> keys) { return read(keys, Purpose::kUnits); }
  /// For a key whose miss has been counted.
  std::optional<std::string> get_again(CacheKey key) { return read({&key, 1}, Purpose::kRepeat)[0]; }
  /// For an entry that need not exist, and so says nothing about the store.
  std::optional<std::string> get_hint(CacheKey key) { return read({&key, 1}, Purpose::kHint)[0]; }
  /// An entry that the store refuses because it has that key already counts as stored.
  void put(std::span<const Entry> entries);

  // For an entry that replicas rewrite, which a service may limit or forbid. A failure of these is only logged for
  // debugging, and pauses nothing.

  /// Empty if the exchange has failed, and otherwise null for a miss.
  std::optional<Entry> get_quietly(CacheKey key);
  bool put_quietly(const Entry& entry);

  /// Uploads may start for one more timeout. Later ones are dropped, with a warning.
  void wind_down() { last_upload_at_ = Clock::now() + options_.timeout; }

  // As in remote_plugin.h. A lease is granted if the store fails.
  bool lease(const std::string& name, std::chrono::milliseconds duration);
  void renew(const std::string& name, std::chrono::milliseconds duration);

  /// Writes an entry, if it may, and reads it. Says whether that entry is there.
  bool try_out();

  /// Whether it could not be opened, or a request to it has failed.
  bool has_failed() const { return session_ == nullptr || reads_.has_begun() || writes_.has_begun(); }
  /// The first thing that went wrong, or empty.
  std::string problem() const;
  /// The kind of that.
  std::optional<RemoteFault> first_fault() const;
  /// Where the credentials come from. It is known after the first exchange.
  std::string credentials() const;
  RemoteCounts counts() const;

 private:
  enum class Purpose { kUnits, kRepeat, kHint };
  using Entries = std::vector<std::optional<std::string>>;

  /// A store that the plug-in has opened.
  struct Session {
    explicit Session(const RemoteOptions& options);
    ~Session() { table->close(store.state); }
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;

    const kpk_remote_table* table = nullptr;
    kpk_remote_store store{};
  };

  /// The time for which a store is left alone after a failure. It doubles until a request succeeds.
  class Pause {
   public:
    void begin();
    void note_success() { failures_ = 0; }
    bool is_over() const { return Clock::now() >= end_.load(); }
    bool has_begun() const { return end_.load() != Clock::time_point(); }

   private:
    std::atomic<Clock::time_point> end_{};
    std::atomic<unsigned> failures_ = 0;
  };

  // These three make one exchange, and leave it to their callers to count, warn and pause.
  bool download(std::span<const CacheKey> keys, Entries& entries, kpk_remote_outcome& outcome) const;
  bool upload(std::span<const Entry> entries, kpk_remote_outcome& outcome) const;
  bool holds_all(std::span<const Entry> entries) const;

  Entries read(std::span<const CacheKey> keys, Purpose purpose);
  void leave_trial_entry();
  void check_speed(Clock::time_point start);
  bool check(bool has_succeeded, Pause& pause, const kpk_remote_outcome& outcome);
  void fail_for(kpk_remote_fault fault, Pause& pause, std::string_view why);
  void report(RemoteFault fault, std::string_view what, std::string_view why);
  void count(uint64_t RemoteCounts::* counter, uint64_t more = 1);

  const RemoteOptions options_;
  const Log log_;
  std::atomic<const Session*> session_ = nullptr;
  std::atomic<bool> is_opened_ = false;
  Pause reads_;
  Pause writes_;
  /// Whether it is known that a denial of one object only means that the object is missing.
  std::atomic<bool> may_read_ = false;
  std::atomic<bool> has_written_ = false;
  std::atomic<Clock::time_point> slow_miss_ended_ = Clock::time_point::max();
  std::atomic<Clock::time_point> last_upload_at_ = Clock::time_point::max();

  mutable Mutex mutex_;
  std::vector<RemoteFault> faults_ KPK_GUARDED_BY(mutex_);  ///< Each kind so far.
  std::string problem_ KPK_GUARDED_BY(mutex_);
  RemoteCounts counts_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk
