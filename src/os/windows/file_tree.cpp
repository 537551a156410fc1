#include "os/file_tree.hpp"

#include "os/windows/descriptor.hpp"

namespace kpk {
namespace {

/// Other reparse points, such as OneDrive's, are plain files and folders.
FileKind kind_of_found(const WIN32_FIND_DATAW& found) {
  if ((found.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 && IsReparseTagNameSurrogate(found.dwReserved0))
    return FileKind::kLink;
  return (found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? FileKind::kDirectory : FileKind::kRegular;
}

}  // namespace

std::vector<FolderEntry> read_folder(const std::string& path) {
  std::vector<FolderEntry> entries;
  const auto add = [&](std::string name, const WIN32_FIND_DATAW& found) {
    entries.push_back({std::move(name), kind_of_found(found)});
  };
  if (!find_files(join_path(path, "*"), add)) fail_system("read", path);
  return entries;
}

bool is_same_file(const std::string& one, const std::string& other) {
  const Descriptor::Options options{.flags = FILE_FLAG_BACKUP_SEMANTICS};
  return Descriptor(one, options).is_same_as(Descriptor(other, options));
}

std::string file_identity(const std::string& path) { return real_path(path); }

void copy_entry(const std::string& from, const std::string& to) {
  const std::wstring source = to_system_path(from);
  bool is_link = false;
  find_files(from, [&](const std::string& /*name*/, const WIN32_FIND_DATAW& found) {
    is_link = kind_of_found(found) == FileKind::kLink;
  });
  if (is_link) make_relative_link(from, from);
  const std::wstring target = to_system_path(to);
  if (!with_patience([&] { return CopyFileW(source.c_str(), target.c_str(), TRUE) != 0; })) {
    const DWORD code = GetLastError();
    fail_system("copy", cat(from, " to ", to), code);
  }
}

void make_hard_link(const std::string& existing, const std::string& added) { copy_entry(existing, added); }

// Making a link takes a privilege that few users have.
void make_relative_link(const std::string& /*target*/, const std::string& link) {
  fail(ErrorKind::kIo, "cannot copy the link ", link, "; name a folder that has no links, or its files one by one");
}

std::vector<std::string> copy_attributes(const std::string& /*from*/, const std::string& /*to*/, Times /*times*/) {
  return {};
}

RemovedOnInterrupt::RemovedOnInterrupt(std::string folder) : folder_(std::move(folder)) {}

RemovedOnInterrupt::~RemovedOnInterrupt() { folder_.clear(); }

SharedBytes map_replaceable_file(const std::string& path) {
  return spool([&](const ByteSink& write) { write(map_file(path).view); });
}

void move_file(const std::string& from, const std::string& to) {
  const std::wstring source = to_system_path(from);
  const std::wstring target = to_system_path(to);
  if (is_directory(from)) RemoveDirectoryW(target.c_str());
  if (with_patience([&] { return MoveFileExW(source.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING) != 0; }, true))
    return;
  const DWORD code = GetLastError();
  fail(ErrorKind::kIo, "cannot replace ", to, ": ", describe_error(code), ". Close any program that has it open");
}

bool remove_tree(const std::string& path) {
  const std::wstring name = to_system_path(path);
  const DWORD attributes = GetFileAttributesW(name.c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES) return true;
  if ((attributes & FILE_ATTRIBUTE_READONLY) != 0) SetFileAttributesW(name.c_str(), FILE_ATTRIBUTE_NORMAL);
  if ((attributes & FILE_ATTRIBUTE_DIRECTORY) == 0) return remove_file(path);
  if ((attributes & FILE_ATTRIBUTE_REPARSE_POINT) == 0) {
    for (const std::string& entry : list_directory(path)) remove_tree(join_path(path, entry));
  }
  return RemoveDirectoryW(name.c_str()) != 0;
}

}  // namespace kpk
