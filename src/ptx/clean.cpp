#include "ptx/clean.hpp"

#include <algorithm>
#include <array>

#include "ptx/block.hpp"
#include "support/error.hpp"

namespace kpk::ptx {
namespace {

/// Each byte's clean form, or 0 where it needs a closer look.
constexpr std::array<char, 256> kPlainForm = [] {
  std::array<char, 256> table{};
  for (size_t c = 0; c < table.size(); ++c) table[c] = static_cast<char>(c);
  table['\t'] = table['\f'] = table['\v'] = ' ';
  table['\r'] = '\n';
  table['/'] = table['"'] = 0;
  return table;
}();

class Cleaner {
 public:
  explicit Cleaner(std::string_view text) : text_(text), out_(text.size() + 1, '\0') {}

  std::string run() && {
    while (copy_plain_run()) {
      const std::string_view rest = text_.substr(at_);
      if (rest.starts_with("//")) {
        at_ = std::min(text_.find_first_of("\r\n", at_), text_.size());
      } else if (rest.starts_with("/*")) {
        skip_block_comment();
      } else if (rest[0] == '"') {
        copy_string();
      } else if (rest[0] == '/') {
        put(text_[at_++]);
      } else {
        fail(ErrorKind::kFormat, "the PTX has a NUL byte at offset ", at_, "; it is damaged, so generate it again");
      }
    }
    put('\n');
    out_.resize(size_);
    return std::move(out_);
  }

 private:
  /// Free of branches, since a space comes every few bytes.
  static void put(char c, char* out, size_t& size, char& last) {
    const auto is = [](char a, char b) { return static_cast<size_t>(a == b); };
    size -= is(c, '\n') & is(last, ' ');
    out[size] = c;
    const size_t redundant = (is(c, ' ') & is(last, ' ')) | ((is(c, ' ') | is(c, '\n')) & is(last, '\n'));
    size += 1 - redundant;
    last = redundant != 0 ? last : c;
  }
  void put(char c) { put(c, out_.data(), size_, last_); }

  /// Says whether it stopped before the end. The locals keep the loop's state in registers.
  bool copy_plain_run() {
    const std::string_view text = text_;
    char* const out = out_.data();
    size_t at = at_;
    size_t size = size_;
    char last = last_;
    for (; at < text.size(); ++at) {
      // Most text is clean already: it is copied up to the next byte that is special, or a blank beside a blank.
      while (at + kBlockSize <= text.size()) {
        const Block block = block_at(&text[at]);
        const Matches tabs = block == '\t';
        const Matches blank = (block == ' ') | (block == '\n') | tabs;
        const uint32_t blanks = bits_of(blank);
        const uint32_t special = bits_of(((block < ' ') & ~blank) | (block == '/') | (block == '"'));
        const uint32_t stops = special | (blanks & ((blanks << 1) | (last == ' ' || last == '\n' ? 1 : 0)));
        const Block spaced = block + (std::bit_cast<Block>(tabs) & (' ' - '\t'));
        std::memcpy(out + size, &spaced, kBlockSize);
        const auto count = static_cast<size_t>(std::countr_zero(stops | (1U << kBlockSize)));
        if (count > 0) last = text[at + count - 1] == '\t' ? ' ' : text[at + count - 1];
        size += count;
        at += count;
        if (count < kBlockSize) break;
      }
      if (at == text.size()) break;
      const char c = kPlainForm[static_cast<unsigned char>(text[at])];
      if (c == 0) break;
      put(c, out, size, last);
    }
    at_ = at;
    size_ = size;
    last_ = last;
    return at < text.size();
  }

  void skip_block_comment() {
    const size_t end = text_.find("*/", at_ + 2);
    if (end == std::string_view::npos) fail(ErrorKind::kFormat, "the PTX ends inside a comment; it is truncated");
    at_ = end + 2;
    put(' ');
  }

  void copy_string() {
    put(text_[at_++]);
    for (bool escaped = false; at_ < text_.size();) {
      const char c = text_[at_];
      if (c == '\n' || c == '\r' || c == '\0') break;
      ++at_;
      out_[size_++] = static_cast<unsigned char>(c) < 0x80 ? c : '?';
      if (c == '"' && !escaped) return;
      escaped = c == '\\' && !escaped;
    }
    fail(ErrorKind::kFormat, "the PTX has a string with no closing quote before offset ", at_);
  }

  std::string_view text_;
  std::string out_;
  size_t at_ = 0;
  size_t size_ = 0;
  char last_ = '\n';
};

}  // namespace

std::string clean(std::string_view file) {
  std::string storage;
  const std::string_view text = decode_text(file, storage);
  // Fatbins pad PTX with NULs.
  return Cleaner(text.substr(0, text.find_last_not_of('\0') + 1)).run();
}

bool looks_like_ptx(std::string_view file) {
  std::string storage;
  std::string_view text = trim(decode_text(file, storage));
  while (text.starts_with("//") || text.starts_with("/*")) {
    const bool block = text[1] == '*';
    const size_t end = block ? text.find("*/", 2) : text.find_first_of("\r\n");
    if (end == std::string_view::npos) return false;
    text = trim(text.substr(end + (block ? 2 : 0)));
  }
  return text.starts_with(".version");
}

}  // namespace kpk::ptx
