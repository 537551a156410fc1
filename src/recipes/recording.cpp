// recording = record...
// record    = magic[8] size:u32 entry
//
// The entry is as in a cache, and holds the record's kind and then its bytes. Each record stands alone, so files can be
// joined, and a record that a killed process has left unfinished costs no other.
#include "recipes/recording.hpp"

#include "os/files.hpp"

namespace kpk {
namespace {

constexpr std::string_view kRecordMagic = "\x89KPSRC1\n";
constexpr size_t kDecodedSizeOffset = 24;  // In an entry.

/// Empty unless `rest` starts with a sound record.
std::string_view entry_at(std::string_view rest) {
  if (!consume_prefix(rest, kRecordMagic) || rest.size() < sizeof(uint32_t)) return {};
  const std::string_view entry = rest.substr(sizeof(uint32_t), read_at<uint32_t>(rest, 0));
  const bool is_sound = entry.size() > kEntryHeadSize && !entry_fault(entry, entry_key(entry)) &&
                        read_at<uint64_t>(entry, kDecodedSizeOffset) <= kMostRecordingBytes;
  return is_sound ? entry : std::string_view();
}

}  // namespace

Record StoredRecord::read() const {
  const std::string bytes = decode_entry(*entry);
  return {read_at<Record::Kind>(bytes, 0), bytes.substr(1)};
}

Recording parse_recording(std::string_view file) {
  constexpr size_t kMostFaults = 100;  // Each may cost a checksum of the whole file.
  Recording recording;
  for (size_t faults = 0; !file.empty() && faults < kMostFaults;) {
    const std::string_view entry = entry_at(file);
    if (entry.empty()) {
      recording.fault = "it is damaged";
      ++faults;
      file.remove_prefix(std::min(file.find(kRecordMagic, 1), file.size()));
    } else if (recording.records.size() == kMostRecords) {
      recording.fault = cat("it has more than ", kMostRecords, " records");
      break;
    } else {
      recording.records.push_back({std::make_shared<const std::string>(entry)});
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

void RecordingWriter::add(Hash128 identity, const Record& record, Seconds cost) {
  const CacheKey key{identity};
  const Lock lock(mutex_);
  if (path_.empty() || has_failed_ || known_.contains(key)) return;
  try {
    if (record.bytes.size() >= kMostRecordingBytes) fail(ErrorKind::kIo, "a record is too large for it");
    ByteWriter stored;
    stored.raw(kRecordMagic);
    stored.string(encode_entry(key, cat(static_cast<char>(record.kind), record.bytes), cost));
    const uint64_t size = file_status(path_).value_or(FileStatus()).size;
    if (size + stored.bytes().size() > kMostRecordingBytes || known_.size() >= kMostRecords) {
      if (when_full_ == WhenFull::kWarn) fail(ErrorKind::kIo, "it has reached the limit of a recording");
      remove_file(path_);
    }
    if (file_status(path_).value_or(FileStatus()).size < read_up_to_) {
      known_.clear();
      read_up_to_ = 0;
    }
    const auto addition = [&](std::string_view unread) KPK_REQUIRES(mutex_) {
      for (const StoredRecord& other : parse_recording(unread).records) known_.insert(entry_key(*other.entry));
      return known_.insert(key).second ? stored.take() : "";
    };
    read_up_to_ = append_to_file(path_, read_up_to_, addition, Access::kPrivate);
  } catch (const Error& error) {
    has_failed_ = !error.is_shortage();
    if (has_failed_ && when_full_ == WhenFull::kWarn) log_.warn("not recording to ", path_, ": ", error.what());
  }
}

}  // namespace kpk
