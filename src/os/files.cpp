#include "os/files.hpp"

#include <random>

#include "base/hash.hpp"
#include "os/file_tree.hpp"

namespace kpk {
namespace {

constexpr std::string_view kTemporaryPrefix = ".kpack-tmp-";

}  // namespace

// Random, because processes in different containers can share both a volume and a process ID.
std::string temporary_name() {
  std::random_device random;
  const auto draw = [&] { return (uint64_t{random()} << 32) | random(); };
  return cat(kTemporaryPrefix, Hash128{draw(), draw()}.hex());
}

bool is_temporary_name(std::string_view name) { return name.starts_with(kTemporaryPrefix); }

void replace_file(const std::string& path, std::string_view bytes, Access access) {
  FileReplacement file(path, access);
  file.write(bytes);
  file.commit(Durability::kBuffered);
}

std::string file_to_replace(const std::string& path) {
  std::optional<std::string> file = follow_to_file(path);
  if (!file) fail(ErrorKind::kInvalidArgument, "cannot write ", path, ": it is not a regular file; name one");
  return std::move(*file);
}

std::string resolve_path(const std::string& path) {
  std::string absolute = absolute_path(path);
  if (file_status(absolute) || parent_path(absolute) == absolute) return real_path(absolute);
  const std::string folder = resolve_path(parent_path(absolute));
  const std::string_view name = base_name(absolute);
  if (name == "..") return parent_path(folder);
  return name.empty() || name == "." ? folder : real_path(join_path(folder, name));
}

TemporaryDirectory::~TemporaryDirectory() { remove_tree(path_); }

}  // namespace kpk
