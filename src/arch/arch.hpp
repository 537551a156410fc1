#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kpk {

/// A GPU architecture, real or virtual: which of the two depends on what it describes.
struct Arch {
  /// The numbers are stored in packages.
  enum class Suffix : uint32_t {
    kNone = 0,
    kFamily = 1,    ///< "f": features of one family of GPUs.
    kSpecific = 2,  ///< "a": features of one architecture.
  };

  uint32_t number = 0;  ///< 86 for compute capability 8.6.
  Suffix suffix = Suffix::kNone;

  uint32_t generation() const { return number / 10; }
  std::string sm_name() const;       ///< "sm_90a"
  std::string compute_name() const;  ///< "compute_90a"
  auto operator<=>(const Arch&) const = default;
};

/// Takes "sm_90a", "compute_90a", "sm90a", "90a" and "9.0a", in any case. Numbers that no GPU has yet
/// are valid.
std::optional<Arch> parse_arch(std::string_view text);

}  // namespace kpk
