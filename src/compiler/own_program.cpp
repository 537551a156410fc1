#include "compiler/own_program.hpp"

#include "binary/elf.hpp"
#include "binary/pe.hpp"
#include "os/files.hpp"
#include "os/install.hpp"
#include "os/mapping.hpp"

namespace kpk {
namespace {

/// Empty if the file has no such section.
std::string_view worker_section(std::string_view file) {
  if (looks_like_elf(file)) {
    const ElfFile elf(file);
    const ElfFile::Section* const section = elf.find_section(KPK_WORKER_SECTION);
    return section != nullptr ? section->data : "";
  }
  for (const PeSection& section : looks_like_pe(file) ? read_pe(file) : std::vector<PeSection>()) {
    if (section.name == KPK_WORKER_SECTION) return section.data;
  }
  return "";
}

}  // namespace

void check_own_program(const std::string& path, std::string_view mark) {
  const std::optional<FileStatus> status = file_status(path);
  if (status && !status->is_regular) fail(ErrorKind::kFormat, path, " is not a regular file");
  const SharedBytes file = map_file(path);
  const std::string_view section = with_context(path, [&] { return worker_section(file.view); });
  if (!section.starts_with(cat(mark, '\0')))
    fail(ErrorKind::kFormat, path, " is another program, or another version of kpack");
  const FileStatus own = file_status(own_file()).value_or(FileStatus{});
  if (!status || (status->has_foreign_owner && status->owner != own.owner) ||
      (status->everyone_can_write && !own.everyone_can_write)) {
    fail(ErrorKind::kFormat, path, " can be changed by another user");
  }
}

}  // namespace kpk
