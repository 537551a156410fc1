#include "nvrtc/file_states.hpp"

#include <chrono>

#include "os/files.hpp"

namespace kpk::nvrtc {
namespace {

/// Whether the file could be written again without getting another stamp, since its clock has not moved on.
bool is_too_fresh(const FileStamp& stamp) {
  using std::chrono::nanoseconds;
  const bool counts_seconds = nanoseconds(stamp.changed) % std::chrono::seconds(1) == nanoseconds();
  const std::chrono::milliseconds tick(counts_seconds ? 2000 : 20);
  return std::chrono::system_clock::now().time_since_epoch() - nanoseconds(stamp.changed) < tick;
}

}  // namespace

FileState FileStates::look(const std::string& path, bool wants_contents) {
  const std::optional<FileStamp> stamp = file_stamp(path);
  if (!stamp) return {};
  FileState state{stamp->kind, {stamp->device, stamp->inode}};
  if (!wants_contents || stamp->kind != FileStamp::Kind::kFile) return state;

  const Lock lock(mutex_);  // Many threads want the same headers at once.
  if (const auto known = hashes_.find(state.identity); known != hashes_.end() && known->second.first == *stamp) {
    state.contents = known->second.second;
    return state;
  }
  const bool may_keep = !is_too_fresh(*stamp);
  try {
    state.contents = hash128(read_file(path, limits::kImageBytes));
  } catch (const Error& error) {
    if (error.is_shortage()) throw;
  }
  if (state.contents && may_keep) hashes_[state.identity] = {*stamp, *state.contents};
  return state;
}

}  // namespace kpk::nvrtc
