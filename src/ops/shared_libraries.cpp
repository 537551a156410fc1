// Searches as glibc's dynamic linker does: in the RPATH of each file on the way to the library, unless the last has a
// RUNPATH; in LD_LIBRARY_PATH; in that RUNPATH; in the linker's cache; and in the system's folders.
#include "ops/shared_libraries.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "os/conventions.hpp"
#include "os/files.hpp"
#include "os/process.hpp"
#include "rewrite/elf_tables.hpp"

namespace kpk::ops {
namespace {

using Folders = std::vector<std::string>;

struct Dynamic {
  std::vector<std::string> needed;
  std::string rpath;
  std::optional<std::string> runpath;
};

Dynamic read_dynamic(std::string_view file) {
  Dynamic dynamic;
  if (!file.starts_with(ELFMAG "\2\1")) return dynamic;
  const ElfFile elf(file);
  const auto table = std::ranges::find(elf.sections(), SHT_DYNAMIC, &ElfFile::Section::type);
  if (table == elf.sections().end() || table->link >= elf.sections().size()) return dynamic;
  for_each_record<Elf64_Dyn>(file, table->data, [&](const Elf64_Dyn& entry, uint64_t /*at*/) {
    const auto text = [&] { return std::string(name_at(elf.sections()[table->link].data, entry.d_un.d_val)); };
    if (entry.d_tag == DT_NEEDED) dynamic.needed.push_back(text());
    if (entry.d_tag == DT_RPATH) dynamic.rpath = text();
    if (entry.d_tag == DT_RUNPATH) dynamic.runpath = text();
  });
  return dynamic;
}

void add_folders(std::string_view list, const std::string& origin, Folders& folders) {
  for (const std::string_view folder : split(list, ":"))
    folders.push_back(replace_all(replace_all(folder, "${ORIGIN}", origin), "$ORIGIN", origin));
}

/// Paths by their libraries' names.
std::multimap<std::string, std::string> read_linker_cache() {
  constexpr std::string_view kMagic = "glibc-ld.so.cache1.1";
  constexpr uint64_t kHeaderSize = 48;
  constexpr uint64_t kEntrySize = 24;  // Its flags, and where its name and its path are.
  std::multimap<std::string, std::string> paths;
  const std::string file = file_status("/etc/ld.so.cache") ? read_file("/etc/ld.so.cache") : "";
  if (!contains(file, kMagic)) return paths;
  const std::string_view cache = std::string_view(file).substr(file.find(kMagic));
  for (uint64_t i = 0; i < read_at<uint32_t>(cache, kMagic.size()); ++i) {
    const uint64_t entry = kHeaderSize + i * kEntrySize;
    paths.emplace(c_string_at(cache, read_at<uint32_t>(cache, entry + 4)),
                  c_string_at(cache, read_at<uint32_t>(cache, entry + 8)));
  }
  return paths;
}

/// Empty unless it is a 64-bit ELF file.
std::optional<uint16_t> machine_of(const std::string& path) {
  if (!file_status(path).value_or(FileStatus()).is_regular) return std::nullopt;
  const std::string start = read_start(path, sizeof(Elf64_Ehdr));
  if (start.size() < sizeof(Elf64_Ehdr) || !start.starts_with(ELFMAG "\2\1")) return std::nullopt;
  return read_at<Elf64_Ehdr>(start, 0).e_machine;
}

std::optional<std::string> find_library(const std::string& name, const Folders& folders, uint16_t machine) {
  static const std::multimap<std::string, std::string> cache = read_linker_cache();
  std::vector<std::string> candidates;
  for (const std::string& folder : folders) candidates.push_back(join_path(folder, name));
  for (auto [cached, end] = cache.equal_range(name); cached != end; ++cached) candidates.push_back(cached->second);
  for (const std::string& folder : system_library_folders()) candidates.push_back(join_path(folder, name));
  for (const char* const folder : {"/lib64", "/lib", "/usr/lib"}) candidates.push_back(join_path(folder, name));
  if (contains(name, "/")) candidates = {name};
  const auto found = std::ranges::find(candidates, std::optional(machine), machine_of);
  return found != candidates.end() ? std::optional(*found) : std::nullopt;
}

bool is_drivers(std::string_view name) {
  return contains(name, "libcuda.so") || contains(name, "libcudart") || contains(name, "libnvidia-");
}

}  // namespace

SharedLibraries shared_libraries_of(const std::string& path, bool of_libraries) {
  const std::optional<uint16_t> machine = machine_of(path);
  // The libraries of a file for another processor are on another machine.
  if (!machine || machine != machine_of(program_path()) || (!of_libraries && !is_program(map_file(path).view)))
    return {};
  SharedLibraries libraries;
  std::set<std::string> seen;
  // Each file comes with the folders that it inherits.
  for (std::deque<std::pair<std::string, Folders>> files{{real_path(path), {}}}; !files.empty(); files.pop_front()) {
    auto& [file, inherited] = files.front();
    const Dynamic dynamic = read_dynamic(map_file(file).view);
    Folders rpaths;
    if (!dynamic.runpath) add_folders(dynamic.rpath, parent_path(file), rpaths);
    rpaths.insert(rpaths.end(), inherited.begin(), inherited.end());
    Folders folders = dynamic.runpath ? Folders() : rpaths;
    add_folders(environment_variable("LD_LIBRARY_PATH").value_or(""), parent_path(real_path(path)), folders);
    add_folders(dynamic.runpath.value_or(""), parent_path(file), folders);
    for (const std::string& name : dynamic.needed) {
      if (is_drivers(name) || !seen.insert(name).second) continue;
      const std::optional<std::string> found = find_library(name, folders, *machine);
      (found ? libraries.found : libraries.missing).push_back(found.value_or(name));
      if (found) files.emplace_back(*found, rpaths);
    }
  }
  return libraries;
}

bool links_adapter(std::string_view file) {
  return std::ranges::count(read_dynamic(file).needed, "libkpack_adapter.so") > 0;
}

bool is_program(std::string_view file) {
  return file.starts_with(ELFMAG "\2\1") && ElfFile(file).find_section(".interp") != nullptr;
}

}  // namespace kpk::ops
