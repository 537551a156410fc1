// What every kind of server has in common, and the bounds that none can make a request pass.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "base/error.hpp"
#include "base/quantity.hpp"
#include "remote/trust.hpp"
#include "store/remote_plugin.h"

namespace kpk::remote {

/// Far above any unit. It bounds the answers that all of a store's exchanges hold at one time.
constexpr uint64_t kMostAnswerBytes = 128 * kMiB;

/// Its message has no secret.
struct RemoteError : Error {
  RemoteError(kpk_remote_fault kind, const std::string& message) : Error(ErrorKind::kIo, message), fault(kind) {}
  kpk_remote_fault fault;
};

template <class... Parts>
[[noreturn]] void fail_with(kpk_remote_fault fault, const Parts&... parts) {
  throw RemoteError(fault, cat(parts...));
}

struct Options {
  std::string url;
  std::string token;
  std::shared_ptr<const Trust> trust;
  std::chrono::milliseconds timeout{};
  uint64_t expiry_seconds = 0;
};

/// What the exchanges with one store share.
struct SharedLimits {
  /// Once one exchange has timed out, the others have no need to find that out too.
  std::atomic<unsigned> timeouts = 0;
  std::atomic<uint64_t> answer_bytes = 0;
  /// From the moment that this says so, all exchanges together get one more timeout.
  int (*is_exiting)() = nullptr;
  std::atomic<Clock::time_point> last_moment = Clock::time_point::max();
};

/// The time and the memory of one exchange. Nothing that the server sends adds to the time.
class Allowance {
 public:
  Allowance(std::chrono::milliseconds timeout, SharedLimits& shared)
      : timeout_(timeout), end_(Clock::now() + timeout), shared_(shared), timeouts_before_(shared.timeouts) {}
  ~Allowance() { shared_.answer_bytes -= bytes_; }
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;

  /// After a step that has had a time of its own, such as getting credentials.
  void restart() { end_ = Clock::now() + timeout_; }
  void allow_for_upload(uint64_t bytes) { end_ += std::chrono::microseconds(bytes); }  // A megabyte a second.

  /// False if the answers have grown too large.
  bool count_answer(uint64_t bytes) {
    bytes_ += bytes;
    return (shared_.answer_bytes += bytes) <= kMostAnswerBytes;
  }

  /// At least one millisecond. Throws when the time is up.
  int milliseconds_left() const {
    const Clock::time_point now = Clock::now();
    if (auto never = Clock::time_point::max(); shared_.is_exiting() != 0)
      shared_.last_moment.compare_exchange_strong(never, now + timeout_);
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(std::min(end_, shared_.last_moment.load()) - now).count();
    if (left <= 0 || shared_.timeouts != timeouts_before_) fail_with(KPK_REMOTE_TIMEOUT, "it did not answer in time");
    return static_cast<int>(std::min<int64_t>(left, INT32_MAX));
  }
  /// How long to sleep before asking again.
  int next_wait() const { return std::min(milliseconds_left(), 25); }

  SharedLimits& shared() const { return shared_; }

 private:
  const std::chrono::milliseconds timeout_;
  Clock::time_point end_;
  SharedLimits& shared_;
  const unsigned timeouts_before_;
  uint64_t bytes_ = 0;
};

[[noreturn]] inline void fail_for_size() {
  fail_with(KPK_REMOTE_SERVER_ERROR, "its answers are larger than ", kMostAnswerBytes / kMiB, " MiB");
}

struct Object {
  std::string name;
  std::string bytes;
};

/// A server of named bytes. Thread-safe. Its methods throw.
class Store {
 public:
  /// Takes the index of a name, and its object.
  using Found = std::function<void(size_t, std::string_view)>;
  /// How the server has said that it lacks some of the objects.
  enum class Absence { kPlain, kOrDenied };

  virtual ~Store() = default;

  /// It may have given some objects before it throws.
  virtual Absence get(const std::vector<std::string>& names, const Found& found, Allowance& allowance) = 0;
  virtual void put(const std::vector<Object>& objects, Allowance& allowance) = 0;
  /// Where its credentials come from, for `kpack doctor`.
  virtual std::string describe_credentials() const = 0;

  // As in remote_plugin.h.
  virtual bool has_leases() const { return false; }
  virtual bool lease(const std::string& /*name*/, uint32_t /*milliseconds*/, Allowance& /*allowance*/) { return true; }
  virtual void renew(const std::string& /*name*/, uint32_t /*milliseconds*/, Allowance& /*allowance*/) {}
};

// These connect to nothing, and throw if the options make no sense.
std::unique_ptr<Store> make_redis_store(const Options& options);
std::unique_ptr<Store> make_http_store(const Options& options);
std::unique_ptr<Store> make_s3_store(Options options);

}  // namespace kpk::remote
