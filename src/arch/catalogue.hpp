// What is known about each architecture and toolkit. Versions are 100 * major + minor.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "arch/arch.hpp"

namespace kpk {

// The version of the PTX that the first of these toolkits writes.
constexpr uint32_t kIsaOfCuda11 = 700;
constexpr uint32_t kIsaOfCuda12 = 800;

/// The tables end here.
constexpr uint32_t kNewestToolkit = 1305;

struct ArchFacts {
  uint32_t number;
  std::string_view generation;
  uint32_t first_toolkit;
  uint32_t last_toolkit;  ///< 0 while the newest toolkit still targets it.
  /// It shares SASS with no other GPU, in either direction, as Tegra's do not.
  bool stands_alone;
  /// Separated by commas. A "*" stands for any digit.
  std::string_view products;
};

/// In order of their numbers.
std::span<const ArchFacts> known_archs();

/// Null for a number that no GPU had when this was written.
const ArchFacts* find_arch(uint32_t number);

/// The first toolkit that has `arch` with its suffix. Empty if none is known to.
std::optional<uint32_t> first_toolkit(Arch arch);

bool toolkit_targets(uint32_t toolkit, Arch arch);

/// The newest PTX ISA that a toolkit, or a driver for it, reads.
uint32_t newest_isa(uint32_t toolkit);

/// The first toolkit that reads this ISA.
uint32_t toolkit_of_isa(uint32_t isa);

/// The newest CUDA that a driver of this branch, such as 550, supports. Empty for one older than CUDA 11, and 0
/// for one that is newer than the tables.
std::optional<uint32_t> cuda_of_driver(uint64_t branch);

/// From a name such as "RTX A4000" or "NVIDIA H100 80GB HBM3", in any case and spacing.
std::optional<Arch> arch_of_product(std::string_view name);

}  // namespace kpk
