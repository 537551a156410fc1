// What a profile's names do not tell, and a compile ahead needs: NVRTC's calls, code that lay only in memory, and where
// the libraries were. It holds source code, so only its user can read the file.
#pragma once

#include <set>

#include "base/log.hpp"
#include "os/mutex.hpp"
#include "store/entry.hpp"

namespace kpk {

constexpr uint64_t kMostRecordingBytes = uint64_t{64} << 20;
constexpr uint64_t kMostRecords = 100'000;

inline std::string recording_beside(const std::string& profile) { return profile + ".sources"; }

struct Record {
  /// The numbers are stored. A reader passes over a kind that it does not know.
  enum class Kind : uint8_t { kNvrtcCall = 1, kModule = 2, kLibraryPath = 3 };

  Kind kind;
  std::string bytes;
};

/// A record stays compressed until it is needed.
struct StoredRecord {
  Entry entry;

  /// Throws if it is damaged.
  Record read() const;
  /// How long its compile took, if that is known.
  Seconds cost() const { return entry_cost(*entry); }
};

struct Recording {
  std::vector<StoredRecord> records;  ///< In order of first use.
  std::string fault;                  ///< If it is damaged. The records are then those that could be read.
};

Recording parse_recording(std::string_view file);
/// Empty if there is no such file.
Recording read_recording(const std::string& path);

/// Adds records to a file, which other processes may add to as well. A fault costs one warning. Thread-safe.
class RecordingWriter {
 public:
  enum class WhenFull { kWarn, kStartAgain };

  /// With an empty path it does nothing.
  RecordingWriter(std::string path, WhenFull when_full, Log log)
      : path_(std::move(path)), when_full_(when_full), log_(std::move(log)) {}

  const std::string& path() const { return path_; }
  /// Of records with the same `identity`, the file keeps the first.
  void add(Hash128 identity, const Record& record, Seconds cost = {});
  void add(const Record& record) { add(hash128(record.bytes), record); }

 private:
  const std::string path_;
  const WhenFull when_full_;
  const Log log_;

  Mutex mutex_;
  std::set<CacheKey> known_ KPK_GUARDED_BY(mutex_);
  uint64_t read_up_to_ KPK_GUARDED_BY(mutex_) = 0;
  bool has_failed_ KPK_GUARDED_BY(mutex_) = false;
};

}  // namespace kpk
