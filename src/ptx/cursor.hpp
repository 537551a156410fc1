#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/block.hpp"
#include "base/text.hpp"

namespace kpk::ptx {

/// A set of bytes that is quick to test.
class CharSet {
 public:
  constexpr CharSet() = default;
  constexpr explicit CharSet(std::string_view members) {
    for (const char c : members) add(c);
  }
  constexpr void add(char c) {
    if (!std::exchange(table_[static_cast<unsigned char>(c)], true)) members_[size_++].fill(c);
  }
  /// Bit i is set if byte i of the window at `text` is a member.
  uint64_t find_in_window(const char* text) const {
    const auto block = [&](size_t number) { return Block::at(text + number * kBlockSize); };
    const Block none = Block::of(0);
    std::array found{none, none, none, none};
    for (size_t i = 0; i < size_; ++i) {
      const Block member = Block::at(members_[i].data());
      found = {found[0] | block(0).equals(member), found[1] | block(1).equals(member),
               found[2] | block(2).equals(member), found[3] | block(3).equals(member)};
    }
    return bits_of(found);
  }
  constexpr bool has(char c) const { return table_[static_cast<unsigned char>(c)]; }

 private:
  std::array<bool, 256> table_{};
  std::array<std::array<char, kBlockSize>, 256> members_{};  ///< Each repeated, ready to be compared.
  size_t size_ = 0;
};

constexpr CharSet kWordChars("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$");

/// After one of these, a letter continues a word, a register or a modifier, and starts no name.
constexpr CharSet kGlueChars = [] {
  CharSet set = kWordChars;
  set.add('%');
  set.add('.');
  return set;
}();

inline Block word_chars_in(Block block) {
  return (block | Block::of('a' - 'A')).is_between('a', 'z') | block.is_between('0', '9') | block.is('_') |
         block.is('$');
}

/// The end of the word whose first character is at `start`.
inline size_t word_end(std::string_view text, size_t start) {
  size_t end = start + 1;
  for (; end + kBlockSize <= text.size(); end += kBlockSize) {
    if (const uint32_t others = word_chars_in(Block::at(&text[end])).is(0).bits())
      return end + static_cast<size_t>(std::countr_zero(others));
  }
  while (end < text.size() && kWordChars.has(text[end])) ++end;
  return end;
}

/// The end of the string whose opening quote is at `start`. PTX strings have no escapes.
inline size_t string_end(std::string_view text, size_t start) {
  return std::min(text.find('"', start + 1), text.size() - 1) + 1;
}

/// Whether a token is an identifier: the name of a symbol, a register, a label or an instruction.
inline bool is_name(std::string_view token) {
  return !token.empty() && (token[0] == '%' ? token.size() > 1 : kWordChars.has(token[0]) && !is_digit(token[0]));
}

inline bool is_linkage(std::string_view token) {
  return token == ".visible" || token == ".extern" || token == ".weak" || token == ".common";
}

/// Empty unless the token is a decimal number. With a leading zero it would be octal.
inline std::optional<uint64_t> parse_decimal(std::string_view token) {
  return token.size() > 1 && token[0] == '0' ? std::nullopt : parse_number(token);
}

/// Calls `visit` with the start of each word, but for one at 0, that begins with one of `initials`. `visit` returns
/// the later place from which to go on. A "%" starts a word wherever it stands, as in "mov.u32%r1".
template <class Visit>
void visit_words(std::string_view text, const CharSet& initials, const Visit& visit) {
  const auto is_glue = [](Block block) { return word_chars_in(block) | block.is('%') | block.is('.'); };
  size_t at = 1;
  while (at + kWindowSize <= text.size()) {
    const size_t window = at;
    uint64_t found = initials.find_in_window(&text[window]);
    if (found != 0) found &= ~window_bits(&text[window - 1], is_glue);
    if (initials.has('%')) found |= window_bits(&text[window], [](Block block) { return block.is('%'); });
    for (; found != 0; found &= found - 1) {
      const size_t start = window + static_cast<size_t>(std::countr_zero(found));
      if (start >= at) at = visit(start);
    }
    at = std::max(at, window + kWindowSize);
  }
  while (at < text.size()) {
    const bool starts_word = text[at] == '%' || !kGlueChars.has(text[at - 1]);
    at = starts_word && initials.has(text[at]) ? visit(at) : at + 1;
  }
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
