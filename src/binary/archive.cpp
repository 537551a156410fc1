// archive = "!<arch>\n" member*
// member  = name[16] date[12] user[6] group[6] mode[8] size[10] "`\n" data, padded to an even length
#include "binary/archive.hpp"

#include "base/bytes.hpp"

namespace kpk {
namespace {

constexpr std::string_view kMagic = "!<arch>\n";
constexpr std::string_view kThinMagic = "!<thin>\n";

/// GNU ar writes "name/", or "/OFFSET" into a table of long names.
std::string_view full_name(std::string_view field, std::string_view long_names) {
  if (const auto offset = field.starts_with('/') ? parse_number(field.substr(1)) : std::nullopt) {
    field = slice(long_names, *offset, long_names.size() - *offset);
    field = field.substr(0, field.find('\n'));
  }
  if (field.ends_with('/')) field.remove_suffix(1);
  return field;
}

}  // namespace

bool looks_like_archive(std::string_view bytes) { return bytes.starts_with(kMagic) || bytes.starts_with(kThinMagic); }

std::vector<ArchiveMember> read_archive(std::string_view bytes) {
  ByteReader in(bytes);
  if (in.take(kMagic.size()) != kMagic) {
    fail(ErrorKind::kFormat, "a thin archive holds only the names of its objects; give the objects themselves");
  }
  std::vector<ArchiveMember> members;
  std::string_view long_names;
  while (!in.rest().empty()) {
    const std::string_view header = in.take(60);
    const std::string_view name = trim(header.substr(0, 16));
    const auto size = parse_number(trim(header.substr(48, 10)));
    if (!size || !header.ends_with("`\n")) fail(ErrorKind::kFormat, "a member's header in the archive is damaged");
    const std::string_view data = in.take(*size);
    if (*size % 2 != 0 && !in.rest().empty()) in.take(1);

    if (name == "//") {
      long_names = data;
    } else if (name != "/" && name != "/SYM64/") {
      members.push_back({full_name(name, long_names), data});
    }
  }
  return members;
}

}  // namespace kpk
