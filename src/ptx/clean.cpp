#include "ptx/clean.hpp"

#include <algorithm>
#include <array>

#include "support/block.hpp"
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
  bool after_blank() const { return size_ == 0 || out_[size_ - 1] == ' ' || out_[size_ - 1] == '\n'; }

  /// A run of blanks becomes one: a line break if it has any.
  void put(char c) {
    if ((c != ' ' && c != '\n') || !after_blank()) {
      out_[size_++] = c;
    } else if (c == '\n' && size_ > 0) {
      out_[size_ - 1] = c;
    }
  }

  static void copy_without_tabs(const char* from, char* to) {
    for (size_t i = 0; i < kWindowSize; i += kBlockSize) {
      const Block block = block_at(from + i);
      const Block spaced = block + (std::bit_cast<Block>(block == '\t') & (' ' - '\t'));
      std::memcpy(to + i, &spaced, kBlockSize);
    }
  }

  /// Does what put() would for a window of text, up to a byte that needs a closer look, and says whether there was
  /// none. It reads and writes up to a window too much.
  bool copy_window() {
    const char* const text = &text_[at_];
    const auto is_blank = [](Block block) { return (block == ' ') | (block == '\n') | (block == '\t'); };
    const uint64_t blanks = window_bits(text, is_blank);
    const uint64_t special = window_bits(
        text, [&](Block block) { return ((block < ' ') & ~is_blank(block)) | (block == '/') | (block == '"'); });
    const auto count = static_cast<size_t>(std::countr_zero(special));
    uint64_t dropped = blanks & ((blanks << 1) | (after_blank() ? 1 : 0)) & (special - 1) & ~special;
    char* out = &out_[size_];
    size_t from = 0;
    for (; dropped != 0; dropped &= dropped - 1) {
      const auto place = static_cast<size_t>(std::countr_zero(dropped));
      copy_without_tabs(text + from, out);
      out += place - from;
      if (text[place] == '\n') out[-1] = '\n';
      from = place + 1;
    }
    copy_without_tabs(text + from, out);
    size_ = static_cast<size_t>(out - out_.data()) + count - from;
    at_ += count;
    return count == kWindowSize;
  }

  /// Says whether it stopped before the end.
  bool copy_plain_run() {
    for (; at_ < text_.size(); ++at_) {
      while (size_ > 0 && at_ + 2 * kWindowSize < text_.size() && copy_window()) {
      }
      const char c = kPlainForm[static_cast<unsigned char>(text_[at_])];
      if (c == 0) return true;
      put(c);
    }
    return false;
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
