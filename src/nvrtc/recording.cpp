// recording = record...
// record    = magic[8] size:u32 entry
//
// The entry is as in a cache, and holds a call. Each record stands alone, so files can be joined, and a record that a
// killed process has left unfinished costs no other.
#include "nvrtc/recording.hpp"

#include "nvrtc/outcome.hpp"
#include "os/files.hpp"

namespace kpk::nvrtc {
namespace {

constexpr std::string_view kRecordMagic = "\x89KPSRC1\n";
constexpr size_t kSizeOffset = 24;  // In an entry, of its size once decoded.

/// Empty unless `rest` starts with a sound record.
std::string_view entry_at(std::string_view rest) {
  if (!consume_prefix(rest, kRecordMagic) || rest.size() < sizeof(uint32_t)) return {};
  const std::string_view entry = rest.substr(sizeof(uint32_t), read_at<uint32_t>(rest, 0));
  const bool is_sound = entry.size() > kEntryHeadSize && !entry_fault(entry, entry_key(entry)) &&
                        read_at<uint64_t>(entry, kSizeOffset) <= kMostCallBytes;
  return is_sound ? entry : std::string_view();
}

/// Calls that differ only in a temporary name are recorded once.
CacheKey key_in_recording(const Call& call) {
  std::vector<std::string> includes = Places(call).values();
  includes.erase(includes.begin(), includes.begin() + Places::kFirstInclude);
  return CacheKey::of({call.library, cat(call.gpu), join(includes, "\n"), hash_of_call(call).hex()});
}

}  // namespace

Call RecordedCall::read() const { return decode_call(decode_entry(*entry)); }

Recording parse_recording(std::string_view file) {
  constexpr size_t kMostFaults = 100;  // Each may cost a checksum of the whole file.
  Recording recording;
  for (size_t faults = 0; !file.empty() && faults < kMostFaults;) {
    const std::string_view entry = entry_at(file);
    if (entry.empty()) {
      recording.fault = "it is damaged";
      ++faults;
      file.remove_prefix(std::min(file.find(kRecordMagic, 1), file.size()));
    } else if (recording.calls.size() == kMostRecordedCalls) {
      recording.fault = cat("it has more than ", kMostRecordedCalls, " calls");
      break;
    } else {
      recording.calls.push_back({std::make_shared<const std::string>(entry)});
      file.remove_prefix(offset_in(file, entry) + entry.size());
    }
  }
  return recording;
}

Recording read_recording(const std::string& path) {
  const std::optional<FileStatus> status = file_status(path);
  if (!status) return {};
  if (!status->is_regular) return {.fault = "it is not a regular file"};
  if (status->size > kMostRecordingBytes) return {.fault = cat("it is larger than ", format_size(kMostRecordingBytes))};
  try {
    return parse_recording(read_file(path, kMostRecordingBytes));
  } catch (const Error& error) {
    return {.fault = error.what()};
  }
}

void Recorder::add(const Call& call, Seconds cost) {
  if (path_.empty()) return;
  const CacheKey key = key_in_recording(call);
  const Lock lock(mutex_);
  if (has_failed_ || known_.contains(key)) return;
  ByteWriter record;
  record.raw(kRecordMagic);
  record.string(encode_entry(key, encode_call(call), cost));
  try {
    const uint64_t size = file_status(path_).value_or(FileStatus()).size;
    if (size + record.bytes().size() > kMostRecordingBytes || known_.size() >= kMostRecordedCalls) {
      if (when_full_ == WhenFull::kWarn) fail(ErrorKind::kIo, "it has reached the limit of a recording");
      remove_file(path_);
    }
    if (file_status(path_).value_or(FileStatus()).size < read_up_to_) {
      known_.clear();
      read_up_to_ = 0;
    }
    const auto addition = [&](std::string_view unread) KPK_REQUIRES(mutex_) {
      for (const RecordedCall& other : parse_recording(unread).calls) known_.insert(entry_key(*other.entry));
      return known_.insert(key).second ? record.take() : "";
    };
    read_up_to_ = append_to_file(path_, read_up_to_, addition, Access::kPrivate);
  } catch (const Error& error) {
    has_failed_ = !error.is_shortage();
    if (has_failed_ && when_full_ == WhenFull::kWarn) log_.warn("not recording to ", path_, ": ", error.what());
  }
}

}  // namespace kpk::nvrtc
