#include "ops/package_records.hpp"

#include <nettle/base16.h>
#include <nettle/base64.h>
#include <nettle/sha2.h>

#include <array>
#include <nlohmann/json.hpp>

#include "os/files.hpp"

namespace kpk::ops {
namespace {

using Json = nlohmann::ordered_json;
using Digest = std::array<uint8_t, SHA256_DIGEST_SIZE>;

Digest sha256_of(const Chunks& contents) {
  sha256_ctx hash{};
  sha256_init(&hash);
  contents.stream([&](std::string_view bytes) {
    sha256_update(&hash, bytes.size(), reinterpret_cast<const uint8_t*>(bytes.data()));
  });
  Digest digest{};
  sha256_digest(&hash, digest.size(), digest.data());
  return digest;
}

/// In the alphabet for URLs, with no padding.
std::string in_base64(const Digest& digest) {
  std::string text(BASE64_ENCODE_RAW_LENGTH(digest.size()), '\0');
  base64_encode_raw(text.data(), digest.size(), digest.data());
  return replace_all(replace_all(text.substr(0, text.find('=')), "+", "-"), "/", "_");
}

std::string in_hex(const Digest& digest) {
  std::string text(BASE16_ENCODE_LENGTH(digest.size()), '\0');
  base16_encode_update(text.data(), digest.size(), digest.data());
  return text;
}

bool is_python_record(std::string_view path) { return path.ends_with(".dist-info/RECORD"); }

/// Every kind of record lies one folder below the place that its paths start at.
std::string listed_path(std::string_view record, std::string_view name) {
  return plain_name(cat(record, "/../../", replace_all(name, "\\", "/")));
}

/// A row of a RECORD is PATH,HASH,SIZE. Only the path can hold a comma, a quote or a line end, and then it is quoted.
struct Row {
  std::string name;
  std::string_view rest;  ///< From the comma after the path to the end of the row.
};

std::vector<Row> rows_of(std::string_view text) {
  std::vector<Row> rows;
  consume_prefix(text, "\xEF\xBB\xBF");
  while (text.find_first_not_of("\r\n") != std::string_view::npos) {
    text.remove_prefix(text.find_first_not_of("\r\n"));
    size_t end = 0;
    for (bool is_quoted = false; end < text.size() && (is_quoted || !contains(",\r\n", text.substr(end, 1))); ++end)
      is_quoted = is_quoted != (text[end] == '"');
    const std::string_view field = text.substr(0, end);
    const bool has_quotes = field.size() >= 2 && field.starts_with('"');
    const std::string_view rest = text.substr(end, text.substr(end).find_first_of("\r\n"));
    rows.push_back({has_quotes ? replace_all(field.substr(1, end - 2), "\"\"", "\"") : std::string(field), rest});
    text.remove_prefix(end + rest.size());
  }
  return rows;
}

/// Calls `visit` with the path and the entry of each file. A record that is not conda's has none.
template <class Visit>
void for_each_conda_file(std::string_view path, Json& record, const Visit& visit) {
  Json& holder = record.contains("paths_data") ? record["paths_data"] : record;
  if (!holder.contains("paths")) return;
  for (Json& entry : holder["paths"]) {
    if (entry.contains("_path") && entry["_path"].is_string())
      visit(listed_path(path, entry["_path"].get<std::string>()), entry);
  }
}

std::optional<std::string> update_conda_record(std::string_view path, std::string_view text, const Changes& changed) {
  Json record = Json::parse(text, nullptr, false);
  bool has_changed = false;
  for_each_conda_file(path, record, [&](const std::string& name, Json& entry) {
    const auto file = changed.find(name);
    if (file == changed.end()) return;
    entry["sha256"] = in_hex(sha256_of(file->second));
    if (entry.contains("sha256_in_prefix")) entry["sha256_in_prefix"] = entry["sha256"];
    entry["size_in_bytes"] = file->second.size();
    has_changed = true;
  });
  return has_changed ? std::optional(record.dump(2)) : std::nullopt;
}

}  // namespace

bool is_package_record(std::string_view path) {
  const std::string from_top = cat('/', path);
  const std::string_view folder =
      last_part(path.substr(0, path.size() - std::min(last_part(path).size() + 1, path.size())));
  return is_python_record(path) || from_top.ends_with("/info/paths.json") ||
         (folder == "conda-meta" && path.ends_with(".json"));
}

bool is_signature(std::string_view path) {
  return path.ends_with(".dist-info/RECORD.jws") || path.ends_with(".dist-info/RECORD.p7s") ||
         last_part(path) == ".signature.p7s" || (contains(lower(path), "meta-inf/") && lower(path).ends_with(".sf"));
}

std::string package_name(std::string_view record_path) {
  if (record_path.ends_with("info/paths.json")) return std::string(last_part(listed_path(record_path, ".")));
  if (is_python_record(record_path)) return std::string(last_part(record_path.substr(0, record_path.rfind('.'))));
  const std::string_view name = last_part(record_path);
  return std::string(name.substr(0, name.rfind('-')));  // Without its build.
}

std::vector<std::string> files_in_record(std::string_view path, std::string_view text) {
  std::vector<std::string> files;
  if (is_python_record(path)) {
    for (const Row& row : rows_of(text)) files.push_back(listed_path(path, row.name));
  } else {
    Json record = Json::parse(text, nullptr, false);
    for_each_conda_file(path, record, [&](const std::string& name, const Json& /*entry*/) { files.push_back(name); });
  }
  return files;
}

std::optional<std::string> update_record(std::string_view path, std::string_view text, const Changes& changed) {
  if (!is_python_record(path)) return update_conda_record(path, text, changed);
  std::string updated;
  size_t copied = 0;
  for (const Row& row : rows_of(text)) {
    const auto file = changed.find(listed_path(path, row.name));
    if (file == changed.end()) continue;
    updated += cat(text.substr(copied, offset_in(text, row.rest) - copied),
                   ",sha256=", in_base64(sha256_of(file->second)), ',', file->second.size());
    copied = offset_in(text, row.rest) + row.rest.size();
  }
  return copied == 0 ? std::nullopt : std::optional(cat(updated, text.substr(copied)));
}

std::vector<std::string> records_above(const std::string& path) {
  std::vector<std::string> records;
  for (std::string below = path, folder = parent_path(path); folder != below; folder = parent_path(below = folder)) {
    std::vector<std::string> candidates{"info/paths.json"};
    for (const std::string& name : list_directory(folder)) candidates.push_back(name + "/RECORD");
    for (const std::string& name : list_directory(join_path(folder, "conda-meta")))
      candidates.push_back("conda-meta/" + name);
    for (const std::string& name : candidates) {
      const std::string record = join_path(folder, name);
      // One in a folder that a link leads to belongs to a store, which others share.
      if (is_package_record(name) && file_status(record) && real_path(parent_path(record)) == parent_path(record))
        records.push_back(record);
    }
  }
  return records;
}

}  // namespace kpk::ops
