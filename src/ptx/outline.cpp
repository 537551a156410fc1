#include "ptx/outline.hpp"

#include "ptx/cursor.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"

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
    if (const auto arch = parse_arch(word)) header.target = *arch;
    if (word == "debug") header.debug = true;
  } while (in.accept(","));
  if (header.target.number == 0) fail(ErrorKind::kFormat, "the PTX's .target names no architecture such as sm_80");
  return header;
}

bool is_name(std::string_view token) { return !token.empty() && kWordChars.has(token[0]) && !is_digit(token[0]); }

class OutlineReader {
 public:
  explicit OutlineReader(std::string_view text) : text_(text), in_(text) {}

  Outline run() && {
    outline_.header = parse_header(in_);
    if (outline_.header.debug) doubt("it has debug information (-G)");
    add({});
    while (start_ < text_.size()) read_item();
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
  void doubt(std::string reason) {
    if (outline_.doubt.empty()) outline_.doubt = std::move(reason);
  }
  void doubt_item() {
    if (outline_.doubt.empty()) doubt(cat("kpack does not know '", first_line(), '\''));
  }
  [[noreturn]] void fail_truncated() const {
    fail(ErrorKind::kFormat, "the PTX ends inside '", first_line(), "'; it is truncated or a brace is missing");
  }

  std::string_view need_token() {
    const std::string_view token = in_.next();
    if (token.empty()) fail_truncated();
    return token;
  }

  /// Skips to the match of the bracket that was just read, and returns both with what is between.
  std::string_view skip_group(char open, char close) {
    const size_t begin = in_.offset() - 1;

    size_t at = begin + 1;
    for (size_t depth = 1; depth > 0;) {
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
    for (; word == ".visible" || word == ".extern" || word == ".weak" || word == ".common"; word = need_token()) {
      (word == ".extern" ? external : item.visible) = true;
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
    } else {
      read_other(word);
    }
  }

  void read_other(std::string_view word) {
    if (word == ".address_size") {
      need_token();
    } else if (word == ".pragma") {
      skip_statement();
    } else {
      doubt_item();
      in_.seek(text_.find_first_of(";\n", in_.offset() - 1));
      in_.accept(";");
    }
    add({});
  }

  /// The first name outside brackets, which skips types, attributes and a function's results.
  std::string_view read_name() {
    for (;;) {
      const std::string_view token = need_token();
      if (is_name(token)) return token;
      if (token == "(") {
        // The host can ask for the address of a unified function.
        if (contains(skip_group('(', ')'), ".unified")) doubt_item();
      } else if (token[0] == '%') {
        doubt_item();  // References to it would look like registers.
        return token;
      } else if ((token[0] != '.' && !is_digit(token[0])) || token.ends_with("ref")) {
        doubt_item();  // Texture, sampler and surface references take module-wide slots.
        if (token == ";") return {};
      }
    }
  }

  void read_function(Item item, bool external) {
    item.name = read_name();
    for (std::string_view token = need_token(); token != ";"; token = need_token()) {
      if (token == "(") skip_group('(', ')');
      if (token == ".pragma") skip_statement();
      if (token == "{") {
        item.body = skip_group('{', '}');
        break;
      }
    }
    if (external) item.kind = Item::Kind::kExternFunction;
    add(item);
  }

  void read_variable(Item item, bool external) {
    item.name = read_name();
    size_t initialiser = 0;
    for (std::string_view token = need_token(); token != ";"; token = need_token()) {
      if (token == "=") initialiser = in_.offset();
      if (token == "{") skip_group('{', '}');
      if (token == "[" && in_.peek() == "]" && item.constant) doubt_item();  // Only its initialiser gives its size.
      if (token == "," || (token == "<" && initialiser == 0)) doubt_item();  // Several names at once.
    }
    if (initialiser != 0) item.body = text_.substr(initialiser - 1, in_.offset() - initialiser);
    if (external && item.kind == Item::Kind::kShared) item.kind = Item::Kind::kCommon;
    if (external && item.kind == Item::Kind::kVariable) {
      doubt(cat("its variable ", printable(item.name), " is defined in another module"));
      item.kind = Item::Kind::kCommon;
    }
    add(item);
  }

  void read_file_directive() {
    const std::string_view number = need_token();
    if (!parse_number(number) || need_token()[0] != '"') doubt_item();
    while (in_.accept(",")) need_token();
    add({.kind = Item::Kind::kFile, .name = number});
  }

  void read_section() {
    const std::string_view name = need_token();
    if (!in_.accept("{")) {
      read_other(name);
    } else if (name == ".debug_str") {
      add({.kind = Item::Kind::kStringsOpen});
      read_strings();
    } else {
      if (!trim(skip_group('{', '}').substr(1)).starts_with('}')) doubt_item();
      add({});
    }
  }

  void read_strings() {
    while (!in_.accept("}")) {
      const std::string_view label = need_token();
      if (!is_name(label) || !in_.accept(":")) doubt_item();
      while (in_.accept(".b8")) in_.seek(text_.find_first_not_of("0123456789, \n", in_.offset()));
      add({.kind = Item::Kind::kString, .name = label});
    }
    add({.kind = Item::Kind::kStringsClose});
  }

  std::string_view text_;
  Cursor in_;
  size_t start_ = 0;
  Outline outline_;
};

}  // namespace

Header read_header(std::string_view text) {
  Cursor in(text);
  return parse_header(in);
}

Outline read_outline(std::string_view text) { return OutlineReader(text).run(); }

}  // namespace kpk::ptx
