#include "ptx/outline.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "ptx/cursor.hpp"

namespace kpk::ptx {
namespace {

constexpr size_t kQuoteLimit = 80;

Header parse_header(Cursor& in) {
  const bool has_version = in.accept(".version");
  constexpr uint64_t kTooLarge = 100;
  const uint64_t major = parse_number(in.next()).value_or(kTooLarge);
  std::string_view fraction = in.next();
  const uint64_t minor = consume_prefix(fraction, ".") ? parse_number(fraction).value_or(kTooLarge) : kTooLarge;
  if (!has_version || major >= kTooLarge || minor >= kTooLarge || !in.accept(".target")) {
    fail(ErrorKind::kFormat, "this is not PTX: it does not start with .version and .target");
  }
  Header header;
  header.isa = static_cast<uint32_t>(major * 100 + minor);
  do {
    const std::string_view word = in.next();
    if (const auto arch = parse_arch(word)) header.target = std::max(header.target, *arch);
    if (word == "debug") header.debug = true;
  } while (in.accept(",") || in.accept(".target"));
  if (header.target.number == 0) fail(ErrorKind::kFormat, "the PTX's .target names no architecture such as sm_80");
  return header;
}

/// Whether a token can be the first of an item, and so ends one that needs no semicolon.
bool starts_item(std::string_view token) {
  static constexpr auto kFirstTokens =
      std::to_array<std::string_view>({".entry", ".func", ".global", ".const", ".shared", ".local", ".tex", ".align",
                                       ".attribute", ".alias", ".file", ".section", ".target", ".address_size"});
  return is_linkage(token) || std::ranges::count(kFirstTokens, token) > 0;
}

class OutlineReader {
 public:
  OutlineReader(std::string_view text, Scope scope) : text_(text), scope_(scope), in_(text) {}

  Outline run() && {
    outline_.header = parse_header(in_);
    if (outline_.header.debug) keep_whole("it has debug information (-G)");
    add({});
    while (start_ < text_.size()) read_item();
    // Cutting could put the pragma right after the prototype, which would then own it.
    if (has_open_prototype_ && has_pragma_) keep_whole("it has a .pragma, and a prototype with no semicolon");
    return std::move(outline_);
  }

 private:
  /// Ends the current item at the next token.
  void add(Item item) {
    const size_t end = in_.skip_space();
    item.text = text_.substr(start_, end - start_);
    outline_.items.push_back(item);
    limits::check(outline_.items.size(), limits::kSymbols, "or more declarations");
    limits::check(item.name.size(), limits::kNameBytes, "bytes in a name");
    start_ = end;
  }

  std::string first_line() const {
    return printable(text_.substr(start_, text_.find('\n', start_) - start_), kQuoteLimit);
  }
  void keep_whole(std::string reason) {
    if (outline_.reason.empty()) outline_.reason = std::move(reason);
  }
  void reject_item() {
    if (outline_.reason.empty()) keep_whole(cat("kpack does not know '", first_line(), '\''));
  }
  [[noreturn]] void fail_truncated() const {
    fail(ErrorKind::kFormat, "the PTX ends inside '", first_line(), "'; it is truncated or a brace is missing");
  }

  std::string_view need_token() {
    const std::string_view token = in_.next();
    if (token.empty()) fail_truncated();
    return token;
  }

  /// Moves `at` over whole windows in which the group cannot end and no string starts, and keeps `depth` right.
  void skip_windows_inside_group(size_t& at, size_t& depth, char open, char close) const {
    const auto is_wanted = [&](Block block) { return block.is(open) | block.is(close) | block.is('"'); };
    for (; at + kWindowSize <= text_.size(); at += kWindowSize) {
      size_t after = depth;
      for (uint64_t found = window_bits(&text_[at], is_wanted); found != 0; found &= found - 1) {
        const char c = text_[at + static_cast<size_t>(std::countr_zero(found))];
        after = c == open ? after + 1 : after - 1;
        if (c == '"' || after == 0) return;
      }
      depth = after;
    }
  }

  /// Skips to the match of the bracket that was just read, and returns both with what is between.
  std::string_view skip_group(char open, char close) {
    const size_t begin = in_.offset() - 1;

    size_t at = begin + 1;
    for (size_t depth = 1; depth > 0;) {
      skip_windows_inside_group(at, depth, open, close);
      at = find_any(text_, at, open, close, '"');
      if (at == text_.size()) fail_truncated();
      if (text_[at] == '"') {
        at = string_end(text_, at);
      } else {
        depth = text_[at++] == open ? depth + 1 : depth - 1;
      }
    }
    in_.seek(at);
    return text_.substr(begin, at - begin);
  }

  void skip_statement() {
    while (need_token() != ";") {
    }
  }

  void read_item() {
    bool external = false;
    Item item;
    std::string_view word = need_token();
    for (; is_linkage(word) || word == ".align" || word == ".attribute"; word = need_token()) {
      if (is_linkage(word)) {
        (word == ".extern" ? external : item.visible) = true;
      } else {
        skip_qualifier(word);
      }
    }
    if (word == ".entry" || word == ".func") {
      item.kind = word == ".entry" ? Item::Kind::kKernel : Item::Kind::kFunction;
      read_function(item, external);
    } else if (word == ".global" || word == ".const" || word == ".shared") {
      item.kind = word == ".shared" ? Item::Kind::kShared : Item::Kind::kVariable;
      item.constant = word == ".const";
      read_variable(item, external);
    } else if (word == ".file") {
      read_file_directive();
    } else if (word == ".section") {
      read_section();
    } else if (word == ".address_size") {
      need_token();
      add({});
    } else if (word == ".pragma") {
      has_pragma_ = true;
      skip_statement();
      add({});
    } else {
      read_unknown(word);
    }
  }

  /// Skips to where another item may start, so that the names after it are still found.
  void read_unknown(std::string_view token) {
    reject_item();
    for (; token != ";"; token = in_.next()) {
      if (token == "{") skip_group('{', '}');
      if (in_.peek().empty() || starts_item(in_.peek())) break;
    }
    add({});
  }

  /// Skips what belongs to the `.align` or `.attribute` that was just read. An alignment may be a name: WARP_SZ.
  void skip_qualifier(std::string_view qualifier) {
    if (need_token() != "(") return;
    // The host can ask for the address of a unified function.
    if (contains(skip_group('(', ')'), ".unified") || qualifier != ".attribute") reject_item();
  }

  /// The first name after any types, qualifiers and results.
  std::string_view read_name() {
    for (;;) {
      const std::string_view token = need_token();
      if (is_name(token)) {
        if (token[0] == '%') reject_item();  // References to it would look like registers.
        return token;
      }
      if (token == ".align" || token == ".attribute") {
        skip_qualifier(token);
      } else if (token == "(") {
        skip_group('(', ')');
      } else if (token[0] != '.' || token.ends_with("ref")) {
        reject_item();  // Texture, sampler and surface references take module-wide slots.
        if (token == ";") return {};
      }
    }
  }

  void read_function(Item item, bool external) {
    const bool is_kernel = item.kind == Item::Kind::kKernel;
    item.name = read_name();
    for (;;) {
      // A device function's prototype needs no semicolon, and a pragma after it brings its own.
      if (!is_kernel && (in_.peek().empty() || starts_item(in_.peek()))) {
        has_open_prototype_ = true;
        break;
      }
      const std::string_view token = need_token();
      if (token == "(") skip_group('(', ')');
      if (token == ".pragma" && is_kernel) skip_statement();
      if (token == ".pragma" && !is_kernel) reject_item();
      if (token == "{") item.body = skip_group('{', '}');
      if (token == "{" || token == ";") break;
    }
    if (external) item.kind = Item::Kind::kExternFunction;
    add(item);
  }

  /// Reads any "[2][3]" and returns the number of elements, or 0 if that is not written in plain numbers.
  uint64_t read_dimensions(const Item& item) {
    uint64_t count = 1;
    while (in_.accept("[")) {
      const std::string_view group = skip_group('[', ']');
      const std::string_view size = trim(group.substr(1, group.size() - 2));
      if (size.empty() && item.constant) reject_item();  // Only its initialiser gives its size.
      count *= parse_decimal(size).value_or(0);
    }
    return count;
  }

  /// Reads the rest of "name<3>", which declares name0 to name2.
  void read_range(std::string_view name) {
    reject_item();
    const uint64_t count = parse_decimal(need_token()).value_or(0);
    // A few bytes of text could otherwise ask for gigabytes. The host can still find the rest in the only unit.
    for (uint64_t i = 0; i < count && range_bytes_ < text_.size() + limits::kNameBytes; ++i) {
      range_bytes_ += outline_.more_variables.emplace_back(cat(name, i)).size();
    }
  }

  void read_variable(Item item, bool external) {
    item.name = read_name();
    const bool is_listed = item.kind == Item::Kind::kVariable && !external;
    const std::string_view type = text_.substr(start_, in_.offset() - item.name.size() - start_);
    const bool is_array = in_.peek() == "[";
    item.bytes = size_of_type(type) * read_dimensions(item);
    item.is_byte_array = is_array && size_of_type(type) == 1 && !contains(type, ".attribute");
    if (in_.accept("<")) {
      is_listed ? read_range(item.name) : reject_item();
      item.name = {};
    }
    size_t initialiser = 0;
    for (std::string_view token = need_token(); token != ";"; token = need_token()) {
      if (token == "=" && initialiser == 0) initialiser = in_.offset();  // Any other is part of an operator.
      if (token == "{") skip_group('{', '}');
      if (token == ",") read_further_name(is_listed);
    }
    if (initialiser != 0) item.body = text_.substr(initialiser - 1, in_.offset() - initialiser);
    if (external && scope_ == Scope::kPiece) item.kind = Item::Kind::kExternVariable;
    if (external && item.kind == Item::Kind::kShared) item.kind = Item::Kind::kCommon;
    if (external && item.kind == Item::Kind::kVariable) {
      keep_whole(cat("its variable ", printable(item.name), " is defined in another module"));
      item.kind = Item::Kind::kCommon;
    }
    add(item);
  }

  /// Reads what follows the comma in ".global .u32 x, y;".
  void read_further_name(bool is_listed) {
    reject_item();
    if (!is_listed || !is_name(in_.peek())) return;
    const std::string_view name = in_.next();
    if (in_.accept("<")) {
      read_range(name);
    } else {
      outline_.more_variables.emplace_back(name);
    }
  }

  void read_file_directive() {
    const std::string_view number = need_token();
    if (!parse_decimal(number) || need_token()[0] != '"') reject_item();
    while (in_.accept(",")) need_token();
    add({.kind = Item::Kind::kFile, .name = number});
  }

  void read_section() {
    const std::string_view name = need_token();
    if (!in_.accept("{")) {
      read_unknown(name);
    } else if (name == ".debug_str") {
      add({.kind = Item::Kind::kStringsOpen});
      read_strings();
    } else {
      if (!trim(skip_group('{', '}').substr(1)).starts_with('}')) reject_item();
      add({});
    }
  }

  void read_strings() {
    while (!in_.accept("}")) {
      const std::string_view label = need_token();
      if (!is_name(label) || !in_.accept(":")) reject_item();
      while (in_.accept(".b8")) in_.seek(text_.find_first_not_of("0123456789, \n", in_.offset()));
      add({.kind = Item::Kind::kString, .name = label});
    }
    add({.kind = Item::Kind::kStringsClose});
  }

  std::string_view text_;
  Scope scope_;
  Cursor in_;
  size_t start_ = 0;
  size_t range_bytes_ = 0;           ///< In the names that ranges have declared.
  bool has_open_prototype_ = false;  ///< One with no semicolon.
  bool has_pragma_ = false;
  Outline outline_;
};

}  // namespace

uint64_t size_of_type(std::string_view modifiers) {
  uint64_t bytes = 0;
  uint64_t lanes = 1;
  for (Cursor in(modifiers); !in.peek().empty();) {
    std::string_view token = in.next();
    if (token.size() < 3 || token[0] != '.') continue;
    if (token.ends_with("x2")) {
      lanes *= 2;
      token.remove_suffix(2);
    }
    const std::optional<uint64_t> number = parse_number(token.substr(std::min<size_t>(2, token.size())));
    if (number && token[1] == 'v') lanes *= *number;
    if (number && contains("bsuf", token.substr(1, 1))) bytes = *number / 8;
  }
  return bytes * lanes;
}

Header read_header(std::string_view text) {
  Cursor in(text);
  return parse_header(in);
}

Outline read_outline(std::string_view text, Scope scope) { return OutlineReader(text, scope).run(); }

}  // namespace kpk::ptx
