#include "package/profile.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/limits.hpp"
#include "os/files.hpp"

namespace kpk {
namespace {

constexpr std::string_view kWholeMark = "[whole] ";
constexpr std::string_view kAheadMark = "[ahead] ";

std::string_view without_comment(std::string_view line) {
  if (line.starts_with('#')) return {};
  return line.substr(0, std::min(line.find(" #"), line.find("\t#")));
}

}  // namespace

Selector Selector::parse(std::string_view text) {
  text = trim(text);
  const bool is_whole = consume_prefix(text, kWholeMark);
  const bool is_ahead = consume_prefix(text, kAheadMark);
  const size_t at = text.find('@');
  return {.name = std::string(trim(text.substr(0, at))),
          .module = std::string(at == std::string_view::npos ? "" : trim(text.substr(at + 1))),
          .is_whole = is_whole,
          .is_ahead = is_ahead};
}

std::string Selector::text() const {
  // Both come from files, and neither may start a line or a comment of its own.
  const std::string line = replace_all(module.empty() ? name : cat(name, " @ ", module), "\t", " ");
  return cat(is_whole ? kWholeMark : "", is_ahead ? kAheadMark : "", replace_all(printable(line), " #", "?#"));
}

Profile parse_profile(std::string_view file) {
  limits::check(file.size(), limits::kProfileBytes, "bytes of profile");
  std::string storage;
  // Concatenated files have byte order marks in the middle, and word processors leave no-break spaces.
  const std::string text = replace_all(replace_all(decode_text(file, storage), "\xEF\xBB\xBF", "\n"), "\xC2\xA0", " ");
  if (text.find('\0') != std::string::npos) {
    fail(ErrorKind::kFormat, "this is not a profile, which is a text file with one kernel name a line");
  }
  Profile profile;
  std::unordered_set<std::string> seen;
  for (const std::string_view line : split(text, "\r\n")) {
    Selector selector = Selector::parse(without_comment(line));
    limits::check(selector.name.size(), limits::kNameBytes, "bytes in a name");
    selector.rank = static_cast<uint32_t>(profile.size() + 1);
    if (!selector.name.empty() && seen.insert(selector.text()).second) profile.push_back(std::move(selector));
  }
  return profile;
}

Profile read_profiles(const std::vector<std::string>& paths) {
  std::string all;
  for (const std::string& path : paths) {
    const std::string file = read_file(path, limits::kProfileBytes);
    all += format_profile(with_context(path, [&] { return parse_profile(file); }));
  }
  return parse_profile(all);
}

std::string format_profile(const Profile& profile) {
  std::string text;
  for (const Selector& selector : profile) text += selector.text() + '\n';
  return text;
}

}  // namespace kpk
