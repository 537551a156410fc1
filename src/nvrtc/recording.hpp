// A file of calls, with which they can be made again. It holds source code, so only its user can read it.
#pragma once

#include <set>

#include "base/log.hpp"
#include "nvrtc/call.hpp"
#include "os/mutex.hpp"
#include "store/entry.hpp"

namespace kpk::nvrtc {

constexpr uint64_t kMostRecordingBytes = uint64_t{64} << 20;
constexpr uint64_t kMostRecordedCalls = 100'000;

inline std::string recording_beside(const std::string& profile) { return profile + ".sources"; }

/// It stays compressed until it is needed.
struct RecordedCall {
  Entry entry;

  /// Throws if it is damaged.
  Call read() const;
  Seconds cost() const { return entry_cost(*entry); }
};

struct Recording {
  std::vector<RecordedCall> calls;  ///< In order of first use.
  std::string fault;                ///< If it is damaged. The calls are then those that could be read.
};

Recording parse_recording(std::string_view file);
/// Empty if there is no such file.
Recording read_recording(const std::string& path);

/// Adds calls to a file, which other processes may add to as well. A fault costs one warning. Thread-safe.
class Recorder {
 public:
  enum class WhenFull { kWarn, kStartAgain };

  Recorder(std::string path, WhenFull when_full, Log log)
      : path_(std::move(path)), when_full_(when_full), log_(std::move(log)) {}

  const std::string& path() const { return path_; }
  /// With an empty path it does nothing.
  void add(const Call& call, Seconds cost);

 private:
  const std::string path_;
  const WhenFull when_full_;
  const Log log_;

  Mutex mutex_;
  std::set<CacheKey> known_ KPK_GUARDED_BY(mutex_);
  uint64_t read_up_to_ KPK_GUARDED_BY(mutex_) = 0;
  bool has_failed_ KPK_GUARDED_BY(mutex_) = false;
};

}  // namespace kpk::nvrtc
