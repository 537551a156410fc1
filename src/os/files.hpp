// Every file operation of the library. Failures are Errors that name the path and the system's reason.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "os/paths.hpp"

namespace kpk {

struct FileStatus {
  uint64_t size = 0;
  int64_t modified = 0;  ///< Unix seconds.
  bool is_directory = false;
  bool is_regular = false;
  // On Windows these three are read for folders only, and the administrators count as root.
  bool has_foreign_owner = false;  ///< Neither this user nor root.
  bool others_can_write = false;   ///< By its group's or everyone's permissions.
  bool everyone_can_write = false;
  uint32_t owner = 0;
  uint32_t group = 0;
};

/// Who may read what is created. On Windows all but the first leave that to the folder above.
enum class Access {
  kPrivate,  ///< 0600 and 0700.
  kPublic,   ///< 0644 and 0755, whatever the umask.
  kShared,   ///< 0666 and 0777, whatever the umask: the folder above decides who gets in.
  kGroup,    ///< 0660 and 2770, whatever the umask, and for the group of the folder above.
  kDefault,  ///< As the umask says.
  kForCopy,  ///< Private, until copy_attributes() opens it up.
};

/// Whether a file must survive a power cut. Checksummed files that can be made again need not.
enum class Durability { kBuffered, kSynced };

/// Empty if there is no such file, or it cannot be reached.
std::optional<FileStatus> file_status(const std::string& path);

inline bool is_directory(const std::string& path) { return file_status(path).value_or(FileStatus{}).is_directory; }

/// Reads to the end, so it suits pipes and /proc too. Throws past `limit` bytes.
std::string read_file(const std::string& path, uint64_t limit = UINT64_MAX);

/// Maps a regular file, and reads any other kind. See mapping.hpp for the danger.
SharedBytes map_file(const std::string& path);

using ByteSink = std::function<void(std::string_view)>;

/// The bytes that `produce` gives to its argument, kept in a temporary file that goes when they do.
SharedBytes spool(const std::function<void(const ByteSink&)>& produce);

/// Up to `size` bytes.
std::string read_start(const std::string& path, size_t size);

class Descriptor;

/// Readers see the old file or all of the new one, and without commit() nothing is left behind.
class FileReplacement {
 public:
  FileReplacement(std::string path, Access access);
  ~FileReplacement();
  FileReplacement(const FileReplacement&) = delete;
  FileReplacement& operator=(const FileReplacement&) = delete;

  void write(std::string_view bytes);
  void commit(Durability durability);

 private:
  std::string path_;
  std::string temporary_;
  std::unique_ptr<Descriptor> file_;
};

/// The same, at once and buffered.
void replace_file(const std::string& path, std::string_view bytes, Access access);

// For a path that a user has given as an output. It may be a link, or a stream such as a pipe or /dev/stdout, and
// replacing either would destroy it.

/// The regular file that `path` leads to, which need not exist yet. Empty if it leads to anything else. Throws at a
/// link of another user's.
std::optional<std::string> follow_to_file(const std::string& path);
/// The same, but throws in place of being empty.
std::string file_to_replace(const std::string& path);
/// For a path that leads to no regular file. It never waits for a reader, and throws if the bytes cannot go at once.
void write_to_stream(const std::string& path, std::string_view bytes);

/// Adds to a file that other processes add to as well, and makes it if need be. `addition` is given the file's
/// contents from `offset` on, and returns what to append. Returns the new size.
uint64_t append_to_file(const std::string& path, uint64_t offset,
                        const std::function<std::string(std::string_view)>& addition, Access access = Access::kDefault);

/// Writes over the last `count` bytes of a file that exists, and on from there. Only one writer may do so at a time.
void replace_end(const std::string& path, size_t count, std::string_view bytes);

/// What replace_file() calls a file until it is complete.
std::string temporary_name();
bool is_temporary_name(std::string_view name);

void make_directories(const std::string& path, Access access);

/// Whether files could be made in the folder, once it has been made itself.
bool could_write_in(const std::string& folder);

/// Empty if the folder cannot be read.
std::vector<std::string> list_directory(const std::string& path);

/// Throws a shortage if this process can open no file now. Call it before remembering the answer of a function that
/// gives the same for a file that is missing as for one that cannot be opened.
void require_free_descriptor();

/// These two say whether they worked.
bool remove_file(const std::string& path);
bool touch_file(const std::string& path);

std::string absolute_path(const std::string& path);
/// With links followed. A path that leads nowhere comes back as it is.
std::string real_path(const std::string& path);
/// The same for as much of the path as exists, with the rest added.
std::string resolve_path(const std::string& path);

/// A private folder in the system's temporary one, which is removed with its contents.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace kpk
