#include "os/linux/mapped_files.hpp"

#include <sys/stat.h>

#include <charconv>

#include "base/error.hpp"
#include "os/files.hpp"
#include "os/linux/linker.hpp"

namespace kpk {
namespace {

/// A line is "START-END MODE OFFSET DEVICE INODE PATH", and the path may hold spaces.
std::optional<MappedFile> file_in(std::string_view line, std::string_view opened_as) {
  const size_t start = line.find(" /");
  const std::vector<std::string_view> fields = split(line.substr(0, start), " ");
  if (start == std::string_view::npos || fields.size() != 5) return std::nullopt;
  MappedFile file{cat(fields[3], ' ', fields[4]), replace_all(line.substr(start + 1), "\\012", "\n")};
  if (!file.path.ends_with(" (deleted)")) return file;
  // A library in a file in memory is opened through its descriptor.
  file.path = opened_as.starts_with("/proc/") ? opened_as : cat("/proc/self/map_files/", fields[0]);
  return file;
}

}  // namespace

std::map<uintptr_t, MappedFile> files_of_loaded_objects() {
  std::map<uintptr_t, LoadedObject> by_headers;
  visit_objects([&](const dl_phdr_info& info) {
    by_headers[reinterpret_cast<uintptr_t>(info.dlpi_phdr)] = {info.dlpi_name, info.dlpi_addr};
    return false;
  });
  std::string maps;
  try {
    maps = read_file("/proc/self/maps");
  } catch (const Error&) {
    return {};
  }
  std::map<uintptr_t, MappedFile> files;
  for (const std::string_view line : split(maps, "\n")) {
    uintptr_t start = 0;
    uintptr_t end = 0;
    const char* const dash = std::from_chars(line.begin(), line.end(), start, 16).ptr;
    if (dash != line.end()) std::from_chars(dash + 1, line.end(), end, 16);
    const auto object = by_headers.lower_bound(start);
    if (object == by_headers.end() || object->first >= end) continue;
    if (std::optional<MappedFile> file = file_in(line, object->second.path))
      files[object->second.base] = std::move(*file);
  }
  return files;
}

std::optional<std::string> file_version(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return cat(status.st_size, ' ', status.st_mtim.tv_sec, ' ', status.st_mtim.tv_nsec);
}

}  // namespace kpk
