#include "os/files.hpp"

#include <atomic>

#include "base/limits.hpp"
#include "os/file_tree.hpp"
#include "os/windows/descriptor.hpp"
#include "os/windows/security.hpp"

namespace kpk {
namespace {

std::string read_to_end(const Descriptor& file, const std::string& path, uint64_t limit) {
  const auto check_size = [&](uint64_t size) {
    if (size > limit) fail(ErrorKind::kIo, "cannot read ", path, ": it is larger than ", limit, " bytes");
  };
  check_size(file.size());
  std::string bytes = read_up_to(file.get(), limit + (limit < UINT64_MAX ? 1 : 0), path);
  check_size(bytes.size());
  return bytes;
}

/// Of a file or a folder, to ask about it.
Descriptor open_any(const std::string& path, DWORD rights) {
  return {path, {.rights = rights, .flags = FILE_FLAG_BACKUP_SEMANTICS}};
}

bool create_folder(const std::string& path, Access access) {
  return CreateDirectoryW(to_system_path(path).c_str(), attributes_for(access)) != 0;
}

}  // namespace

std::optional<FileStatus> file_status(const std::string& path) {
  constexpr int64_t kTicksPerSecond = 10'000'000;
  constexpr int64_t kSecondsBefore1970 = 11'644'473'600;
  const Descriptor file = open_any(path, FILE_READ_ATTRIBUTES);
  if (!file) return std::nullopt;
  const BY_HANDLE_FILE_INFORMATION found = file.information();
  const bool is_folder = (found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  FileStatus status{
      .size = join_halves(found.nFileSizeHigh, found.nFileSizeLow),
      .modified = static_cast<int64_t>(ticks_of(found.ftLastWriteTime)) / kTicksPerSecond - kSecondsBefore1970,
      .is_directory = is_folder,
      .is_regular = !is_folder && GetFileType(file.get()) == FILE_TYPE_DISK};
  if (is_folder) read_permissions(open_any(path, READ_CONTROL).get(), status);
  return status;
}

std::string read_file(const std::string& path, uint64_t limit) {
  return read_to_end(Descriptor::require(path, {GENERIC_READ}), path, limit);
}

SharedBytes map_file(const std::string& path) {
  const Descriptor file = Descriptor::require(path, {GENERIC_READ});
  if (GetFileType(file.get()) == FILE_TYPE_CHAR)
    fail(ErrorKind::kIo, "cannot read ", path, ": it is a device, not a file");
  return file.size() > 0 ? map_descriptor(file, path) : SharedBytes::own(read_to_end(file, path, limits::kImageBytes));
}

// A file that is mapped cannot be deleted, but one that is to be deleted can be mapped.
SharedBytes spool(const std::function<void(const ByteSink&)>& produce) {
  const std::string path = temporary_folder() + temporary_name();
  const Descriptor file = Descriptor::require(path, {GENERIC_READ | GENERIC_WRITE, CREATE_NEW, Access::kPrivate,
                                                     FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE});
  produce([&](std::string_view bytes) { write_all(file.get(), bytes, path); });
  return file.size() > 0 ? map_descriptor(file, path) : SharedBytes::own("");
}

std::optional<std::string> follow_to_file(const std::string& path) {
  const std::optional<FileStatus> status = file_status(path);
  if (!status) return path;
  return status->is_regular ? std::optional(real_path(path)) : std::nullopt;
}

void write_to_stream(const std::string& path, std::string_view /*bytes*/) {
  fail(ErrorKind::kIo, "cannot write ", path, ": it is not a regular file");
}

std::string read_start(const std::string& path, size_t size) {
  return read_up_to(Descriptor::require(path, {GENERIC_READ}).get(), size, path);
}

FileReplacement::FileReplacement(std::string path, Access access)
    : path_(std::move(path)),
      temporary_(join_path(parent_path(path_), temporary_name())),
      file_(std::make_unique<Descriptor>(temporary_, Descriptor::Options{GENERIC_WRITE, CREATE_NEW, access})) {
  if (!*file_) fail_system("create", path_);
}

FileReplacement::~FileReplacement() {
  file_->close();
  if (!temporary_.empty()) remove_file(temporary_);
}

void FileReplacement::write(std::string_view bytes) { write_all(file_->get(), bytes, path_); }

void FileReplacement::commit(Durability durability) {
  if (durability == Durability::kSynced && FlushFileBuffers(file_->get()) == 0) fail_system("write", path_);
  if (!file_->close()) fail_system("write", path_);
  move_file(temporary_, path_);
  temporary_.clear();
}

uint64_t append_to_file(const std::string& path, uint64_t offset,
                        const std::function<std::string(std::string_view)>& addition, Access /*access*/) {
  const Descriptor file = Descriptor::require(path, {GENERIC_READ | FILE_APPEND_DATA, OPEN_ALWAYS});
  if (GetFileType(file.get()) != FILE_TYPE_DISK) fail(ErrorKind::kIo, "cannot add to ", path, ": it is not a file");
  // Where locks do not work, or their holder has stopped, a single appending write is still whole.
  static std::atomic<bool> has_patience = true;  // Once it has run out, a process waits no more until it gets a lock.
  const auto lock = [&] { return file.lock(0, 1); };
  has_patience = has_patience ? with_patience(lock) : lock();
  seek_to(file.get(), static_cast<int64_t>(offset), FILE_BEGIN, path);
  write_all(file.get(), addition(read_to_end(file, path, limits::kProfileBytes)), path);
  const uint64_t size = file.size();
  file.unlock(0, 1);  // Closing releases a lock only after a while.
  return size;
}

void replace_end(const std::string& path, size_t count, std::string_view bytes) {
  const Descriptor file = Descriptor::require(path, {GENERIC_WRITE});
  seek_to(file.get(), -static_cast<int64_t>(count), FILE_END, path);
  write_all(file.get(), bytes, path);
}

void make_directories(const std::string& path, Access access) {
  if (is_directory(path)) return;
  if (const std::string parent = parent_path(path); parent != path) make_directories(parent, access);
  if (create_folder(path, access)) return;
  const DWORD code = GetLastError();
  if (!is_directory(path)) fail_system("create the folder", path, code);  // Otherwise it has lost a race.
}

bool could_write_in(const std::string& folder) {
  if (const auto status = file_status(folder)) return status->is_directory && open_any(folder, FILE_ADD_SUBDIRECTORY);
  return parent_path(folder) != folder && could_write_in(parent_path(folder));
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  if (!path.empty())
    find_files(join_path(path, "*"),
               [&](std::string name, const WIN32_FIND_DATAW& /*found*/) { names.push_back(std::move(name)); });
  return names;
}

bool remove_file(const std::string& path) {
  const std::wstring name = to_system_path(path);
  return with_patience([&] { return DeleteFileW(name.c_str()) != 0; });
}

bool touch_file(const std::string& path) { return open_any(path, FILE_WRITE_ATTRIBUTES).touch(); }

std::string absolute_path(const std::string& path) { return from_system_path(to_system_path(path)); }

std::string real_path(const std::string& path) {
  const Descriptor file = open_any(path, 0);
  const std::wstring real = filled_text(
      [&](wchar_t* text, DWORD size) { return file ? GetFinalPathNameByHandleW(file.get(), text, size, 0) : 0; });
  return real.empty() ? path : from_system_path(real);
}

TemporaryDirectory::TemporaryDirectory() : path_(temporary_folder() + temporary_name()) {
  if (!create_folder(path_, Access::kPrivate)) fail_system("create the folder", path_);
}

}  // namespace kpk
