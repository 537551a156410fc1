#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "support/text.hpp"

namespace kpk::ptx {

/// A set of bytes that is quick to test.
class CharSet {
 public:
  constexpr CharSet() = default;
  constexpr explicit CharSet(std::string_view members) {
    for (const char c : members) add(c);
  }
  constexpr void add(char c) { table_[static_cast<unsigned char>(c)] = true; }
  constexpr bool has(char c) const { return table_[static_cast<unsigned char>(c)]; }

 private:
  std::array<bool, 256> table_{};
};

constexpr CharSet kWordChars("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$");

/// After one of these, a letter continues a word, a register or a modifier, and starts no name.
constexpr CharSet kGlueChars = [] {
  CharSet set = kWordChars;
  set.add('%');
  set.add('.');
  return set;
}();

/// The end of the word whose first character is at `start`.
inline size_t word_end(std::string_view text, size_t start) {
  size_t end = start + 1;
  while (end < text.size() && kWordChars.has(text[end])) ++end;
  return end;
}

/// The end of the string whose opening quote is at `start`.
inline size_t string_end(std::string_view text, size_t start) {
  size_t at = start + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

/// The first place from `at`, which is above 0, where a word starts with one of `initials`; else the end.
inline size_t find_word(std::string_view text, size_t at, const CharSet& initials) {
  const auto flag = [](bool value) { return static_cast<unsigned>(value); };
  // One branch that is rarely taken, in place of two that are hard to predict.
  while (at < text.size() && (flag(initials.has(text[at])) & flag(!kGlueChars.has(text[at - 1]))) == 0) ++at;
  return at;
}

/// Reads clean PTX token by token. A token is a word with any leading "." or "%", a string, or one
/// character; it is empty at the end.
class Cursor {
 public:
  explicit Cursor(std::string_view text, size_t at = 0) : text_(text), at_(at) {}

  std::string_view next() {
    const size_t start = skip_space();
    if (start == text_.size()) return {};
    const char c = text_[start];
    if (c == '"') {
      at_ = string_end(text_, start);
    } else {
      at_ = kGlueChars.has(c) ? word_end(text_, start) : start + 1;
    }
    return text_.substr(start, at_ - start);
  }
  std::string_view peek() const { return Cursor(*this).next(); }
  bool accept(std::string_view token) {
    if (peek() != token) return false;
    next();
    return true;
  }

  /// Moves to the start of the next token and returns its offset.
  size_t skip_space() {
    while (at_ < text_.size() && (text_[at_] == ' ' || text_[at_] == '\n')) ++at_;
    return at_;
  }
  size_t offset() const { return at_; }
  void seek(size_t offset) { at_ = std::min(offset, text_.size()); }

 private:
  std::string_view text_;
  size_t at_;
};

}  // namespace kpk::ptx
