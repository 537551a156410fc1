#include "ptx/clean.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/block.hpp"
#include "base/error.hpp"
#include "os/memory.hpp"

namespace kpk::ptx {
namespace {

constexpr std::string_view kBlanks = " \t\n\r\f\v\x1A";  // The last is DOS's end-of-file mark.
constexpr size_t kNowhere = std::string_view::npos;

/// The length of the C preprocessor's line marker at the start of `text`, as in `# 12 "file" 3`, or 0.
size_t line_marker_size(std::string_view text) {
  size_t at = 0;
  const auto skip = [&](std::string_view allowed) { at = std::min(text.find_first_not_of(allowed, at), text.size()); };
  const auto accept = [&](std::string_view part) {
    const bool is_next = text.substr(at).starts_with(part);
    if (is_next) at += part.size();
    return is_next;
  };
  if (!accept("#")) return 0;
  skip(" \t");
  accept("line");
  skip(" \t0123456789");
  if (!accept("\"")) return 0;
  at = std::min(text.find('"', at), text.size());
  accept("\"");
  skip(" \t\r0123456789");
  return accept("\n") ? at : 0;
}

/// `text` from its first token on. Empty if it ends inside a comment.
std::string_view skip_to_first_token(std::string_view text, std::string_view line_ends) {
  for (size_t next = 0; next != kNowhere;) {
    text.remove_prefix(std::min(text.find_first_not_of(kBlanks, next), text.size()));
    if (text.starts_with("//")) {
      next = text.find_first_of(line_ends);
    } else if (text.starts_with("/*")) {
      next = text.find("*/", 2);
      if (next != kNowhere) next += 2;
    } else if (next = line_marker_size(text); next == 0) {
      return text;
    }
  }
  return {};
}

/// Each byte's clean form, or 0 where it needs a closer look.
constexpr std::array<char, 256> kPlainForm = [] {
  std::array<char, 256> table{};
  for (size_t c = 0; c < table.size(); ++c) table[c] = static_cast<char>(c);
  for (const char blank : kBlanks) table[static_cast<unsigned char>(blank)] = ' ';
  table['\r'] = table['\n'] = '\n';
  table['/'] = table['"'] = table['#'] = 0;
  return table;
}();

class Cleaner {
 public:
  /// Any of `line_ends` ends a `//` comment.
  Cleaner(std::string_view text, std::string_view line_ends)
      : text_(text), line_ends_(line_ends), out_(make_buffer(text.size() + 1)) {}

  std::string run() && {
    while (copy_plain_run()) {
      const std::string_view rest = text_.substr(at_);
      if (rest.starts_with("//")) {
        at_ = find_any(text_, at_, line_ends_.front(), line_ends_.back(), '\n');
      } else if (rest.starts_with("/*")) {
        skip_block_comment();
      } else if (rest[0] == '"') {
        copy_string();
      } else if (const size_t marker = line_marker_size(rest); marker > 0) {
        at_ += marker;
        put('\n');
      } else if (rest[0] != '\0') {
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
      const Block block = Block::at(from + i);
      (block - (block.is('\t') & Block::of(static_cast<char>('\t' - ' ')))).copy_to(to + i);
    }
  }

  /// Does what put() would for a window of text, up to a byte that needs a closer look, and says whether there was
  /// none. It reads and writes up to a window too much.
  bool copy_window() {
    const char* const text = &text_[at_];
    const auto is_blank = [](Block block) { return block.is(' ') | block.is('\n') | block.is('\t'); };
    const uint64_t blanks = window_bits(text, is_blank);
    const uint64_t special = window_bits(text, [&](Block block) {
      return block.at_most(' ').without(is_blank(block)) | block.is('/') | block.is('"') | block.is('#');
    });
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
    const bool spans_lines = contains(text_.substr(at_, end - at_), "\n");
    at_ = end + 2;
    put(spans_lines && line_declares_variable() ? '\n' : ' ');
  }

  /// ptxas takes two functions' variables for one if they have the same name and line, so such lines must stay apart.
  bool line_declares_variable() {
    std::string_view line = std::string_view(out_).substr(0, size_).substr(std::exchange(searched_, size_));
    line.remove_prefix(line.rfind('\n') + 1);
    return contains(line, ".global") || contains(line, ".shared");
  }

  /// A string has no escapes, and may span lines.
  void copy_string() {
    const size_t end = find_any(text_, at_ + 1, '"', '"', '\0');
    if (end == text_.size() || text_[end] != '"')
      fail(ErrorKind::kFormat, "the PTX has a string with no closing quote at offset ", at_, "; it is damaged");
    for (; at_ <= end; ++at_) out_[size_++] = static_cast<unsigned char>(text_[at_]) < 0x80 ? text_[at_] : '?';
  }

  std::string_view text_;
  std::string_view line_ends_;
  std::string out_;
  size_t at_ = 0;
  size_t size_ = 0;
  size_t searched_ = 0;  ///< How much of the output line_declares_variable() has seen.
};

/// Whether the compiler would refuse clean `text` because a comment has swallowed its start or a closing brace.
bool is_cut_by_a_comment(std::string_view text) {
  return text.empty() || count_char(text, '{') != count_char(text, '}');
}

}  // namespace

std::string clean(std::string_view file) {
  std::string storage;
  std::string_view text = decode_text(file, storage);
  text = text.substr(0, text.find_last_not_of('\0') + 1);  // Fatbins pad PTX with NULs.
  std::string cleaned = Cleaner(text, "\n").run();
  const bool has_only_cr_line_ends = !contains(text, "\n") && contains(text, "\r");
  if (has_only_cr_line_ends && is_cut_by_a_comment(cleaned)) cleaned = Cleaner(text, "\r\n").run();
  return cleaned;
}

std::string clean_header(std::string_view file) {
  constexpr size_t kLongestPlainHeader = 1024;
  const std::string_view start = skip_to_first_token(file, "\n").substr(0, kLongestPlainHeader);
  const std::string_view header = start.substr(0, start.find(".address_size"));
  const bool is_plain = header.size() < start.size() && header.find_first_of("/\"#") == kNowhere;
  return clean(is_plain ? header : file);
}

bool looks_like_ptx(std::string_view file) {
  std::string storage;
  const std::string_view text = decode_text(file, storage);
  return skip_to_first_token(text, "\n").starts_with(".version") ||
         skip_to_first_token(text, "\r\n").starts_with(".version");
}

}  // namespace kpk::ptx
