#include "arch/arch.hpp"

#include "base/text.hpp"

namespace kpk {
namespace {

std::string spell(std::string_view prefix, Arch arch) {
  if (arch.suffix == Arch::Suffix::kNone) return cat(prefix, arch.number);
  return cat(prefix, arch.number, arch.suffix == Arch::Suffix::kFamily ? 'f' : 'a');
}

}  // namespace

std::string Arch::sm_name() const { return spell("sm_", *this); }

std::string Arch::compute_name() const { return spell("compute_", *this); }

std::optional<Arch> parse_arch(std::string_view text) {
  const std::string plain = lower(trim(text));
  std::string_view rest = plain;
  if (consume_prefix(rest, "sm") || consume_prefix(rest, "compute")) consume_prefix(rest, "_");

  Arch arch;
  if (rest.ends_with('a') || rest.ends_with('f')) {
    arch.suffix = rest.back() == 'a' ? Arch::Suffix::kSpecific : Arch::Suffix::kFamily;
    rest.remove_suffix(1);
  }
  std::string digits(rest);
  if (digits.size() >= 3 && digits[digits.size() - 2] == '.') digits.erase(digits.size() - 2, 1);
  const auto number = parse_number(digits);
  if (!number || *number < 10 || *number > 999) return std::nullopt;
  arch.number = static_cast<uint32_t>(*number);

  // The suffixes came with Hopper and Blackwell.
  if (arch.suffix == Arch::Suffix::kSpecific && arch.number < 90) return std::nullopt;
  if (arch.suffix == Arch::Suffix::kFamily && arch.number < 100) return std::nullopt;
  return arch;
}

}  // namespace kpk
