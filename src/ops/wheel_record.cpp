#include "ops/wheel_record.hpp"

#include "ops/bundle.hpp"
#include "os/paths.hpp"

namespace kpk::ops {

bool is_record(std::string_view path) { return path.ends_with(".dist-info/RECORD"); }

bool is_record_signature(std::string_view path) {
  return path.ends_with(".dist-info/RECORD.jws") || path.ends_with(".dist-info/RECORD.p7s");
}

std::optional<std::string> update_record(std::string_view path, std::string_view text,
                                         const std::map<std::string, Chunks>& changed) {
  const std::string root = cat(path, "/../../");
  std::string updated;
  consume_prefix(text, "\xEF\xBB\xBF");
  size_t copied = 0;
  // A row is PATH,HASH,SIZE. Only the path can hold a comma or a quote, and then it is quoted.
  for (const std::string_view row : split(text, "\r\n")) {
    const std::string_view field = row.substr(0, row.substr(0, row.rfind(',')).rfind(','));
    const bool is_quoted = field.size() >= 2 && field.starts_with('"');
    const std::string name =
        is_quoted ? replace_all(field.substr(1, field.size() - 2), "\"\"", "\"") : std::string(field);
    const auto file = changed.find(plain_name(root + replace_all(name, "\\", "/")));
    if (file == changed.end()) continue;
    updated += cat(text.substr(copied, offset_in(text, row) - copied), field, ',', record_hash(file->second), ',',
                   file->second.size());
    copied = offset_in(text, row) + row.size();
  }
  return copied == 0 ? std::nullopt : std::optional(cat(updated, text.substr(copied)));
}

}  // namespace kpk::ops
