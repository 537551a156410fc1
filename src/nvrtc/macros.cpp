#include "nvrtc/macros.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "base/text.hpp"

namespace kpk::nvrtc {
namespace {

constexpr auto kTimeWords = std::to_array<std::string_view>({"__DATE__", "__TIME__", "__TIMESTAMP__"});
constexpr auto kPathWords = std::to_array<std::string_view>(
    {"__FILE__", "__FILE_NAME__", "__BASE_FILE__", "__builtin_FILE", "source_location", "__builtin_source_location"});

std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  for (auto at = text.begin(); (at = std::find_if(at, text.end(), is_word_char)) != text.end();) {
    const auto end = std::find_if_not(at, text.end(), is_word_char);
    words.emplace_back(at, end);
    at = end;
  }
  return words;
}

std::string with_lines_joined(std::string_view text) {
  return replace_all(replace_all(text, "\\\r\n", ""), "\\\n", "");
}

}  // namespace

void Mentions::add(const Mentions& more) {
  time = time || more.time;
  path = path || more.path;
  main_path = main_path || more.main_path;
}

Mentions Macros::read(std::string_view text) {
  const std::string joined = with_lines_joined(text);
  const auto has = [&](std::string_view word) { return find_text(joined, word) != std::string_view::npos; };
  for (size_t at = 0; (at = find_text(joined, "define", at)) != std::string_view::npos;) {
    const size_t end = std::min(joined.find('\n', at), joined.size());
    const std::vector<std::string_view> words = words_in(std::string_view(joined).substr(at, end - at));
    if (words.size() > 2 && words[0] == "define") {
      std::unordered_set<std::string>& body = bodies_[std::string(words[1])];
      for (size_t i = 2; i < words.size(); ++i) body.emplace(words[i]);
    }
    at = end;
  }
  return {std::ranges::any_of(kTimeWords, has), std::ranges::any_of(kPathWords, has), has("__BASE_FILE__")};
}

bool Macros::may_tell_path_of(std::string_view text) const {
  const std::string joined = with_lines_joined(text);
  std::vector<std::string_view> work = words_in(joined);
  std::unordered_set<std::string_view> seen;
  while (!work.empty()) {
    const std::string_view word = work.back();
    work.pop_back();
    if (!seen.insert(word).second) continue;
    if (std::ranges::count(kPathWords, word) > 0) return true;
    if (const auto body = bodies_.find(std::string(word)); body != bodies_.end())
      work.insert(work.end(), body->second.begin(), body->second.end());
  }
  return false;
}

}  // namespace kpk::nvrtc
