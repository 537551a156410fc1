#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>

#include "support/error.hpp"
#include "support/quantity.hpp"

namespace kpk::remote {

/// Far above any unit, and a bound on what a server can make a process hold.
constexpr uint64_t kLargestObject = 256 * kMiB;

struct Options {
  std::string url;
  std::string token;
  std::string ca_file;
  std::chrono::milliseconds timeout{};
  uint64_t expiry_seconds = 0;
};

/// When to give up on one exchange. It moves with the bytes, so that a large transfer has time and a trickle has none.
class Deadline {
 public:
  /// `failures` counts the store's. Once another exchange has failed, this one has no need to find that out too.
  Deadline(std::chrono::milliseconds timeout, const std::atomic<unsigned>& failures)
      : end_(Clock::now() + timeout), failures_(failures), failures_before_(failures) {}

  void allow_for(uint64_t bytes) { end_ += std::chrono::microseconds(bytes); }  // A megabyte a second.

  /// At least one millisecond. Throws when the time is up.
  int milliseconds_left() const {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(end_ - Clock::now()).count();
    if (left <= 0 || failures_ != failures_before_) fail(ErrorKind::kIo, "it did not answer in time");
    return static_cast<int>(std::min<int64_t>(left, INT32_MAX));
  }
  /// How long to sleep before asking again.
  int next_wait() const { return std::min(milliseconds_left(), 25); }

 private:
  Clock::time_point end_;
  const std::atomic<unsigned>& failures_;
  unsigned failures_before_;
};

struct Object {
  std::string name;
  std::string bytes;
};

/// A server of named bytes. Thread-safe. Its methods throw, with no secret in the message.
class Store {
 public:
  virtual ~Store() = default;

  virtual std::vector<std::optional<std::string>> get(const std::vector<std::string>& names, Deadline& deadline) = 0;
  virtual void put(const std::vector<Object>& objects, Deadline& deadline) = 0;

  // As in remote_plugin.h.
  virtual bool has_leases() const { return false; }
  virtual bool lease(const std::string& /*name*/, uint32_t /*milliseconds*/, Deadline& /*deadline*/) { return true; }
  virtual void renew(const std::string& /*name*/, uint32_t /*milliseconds*/, Deadline& /*deadline*/) {}
};

// These connect to nothing, and throw if the options make no sense.
std::unique_ptr<Store> make_redis_store(const Options& options);
std::unique_ptr<Store> make_http_store(const Options& options);
std::unique_ptr<Store> make_s3_store(const Options& options);

}  // namespace kpk::remote
