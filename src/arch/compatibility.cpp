#include "arch/compatibility.hpp"

#include "arch/catalogue.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace kpk {
namespace {

bool needs_exact_sass(Arch arch) {
  const ArchFacts* const facts = find_arch(arch.number);
  return facts != nullptr && facts->stands_alone;
}

/// Thor is 10.1 in CUDA 12 and 11.0 in CUDA 13. Its PTX carries over; its SASS may not.
Arch by_current_name(Arch arch) { return {arch.number == 101 ? 110 : arch.number, arch.suffix}; }

std::string only_on(Arch arch) { return cat("'a' code runs on ", Arch{arch.number}.sm_name(), " only"); }

}  // namespace

std::optional<std::string> why_not_sass(Arch sass, Arch device) {
  if (sass.number == device.number) return std::nullopt;
  if (sass.suffix == Arch::Suffix::kSpecific) return only_on(sass);
  if (sass.generation() != device.generation()) return "built for another GPU generation";
  if (sass.number > device.number) return "built for a newer GPU";
  if (needs_exact_sass(sass) || needs_exact_sass(device)) return "Tegra GPUs share no SASS with other GPUs";
  return std::nullopt;
}

std::optional<std::string> why_not_ptx(Arch ptx, Arch device) {
  const uint32_t reported = device.number;
  device = by_current_name(device);
  if (ptx.suffix != Arch::Suffix::kNone) ptx = by_current_name(ptx);
  if (ptx.suffix == Arch::Suffix::kSpecific && ptx.number != device.number) return only_on(ptx);
  if (ptx.suffix == Arch::Suffix::kFamily && ptx.generation() != device.generation()) {
    return cat("'f' code runs on compute capability ", ptx.generation(), ".x only");
  }
  // Thor takes compute_103 only under its new name.
  if (ptx.number > reported && ptx.number != device.number) return "built for a newer GPU";
  return std::nullopt;
}

Arch compile_target(Arch ptx, Arch device) {
  const bool specific = ptx.suffix == Arch::Suffix::kSpecific;
  return {device.number, specific ? Arch::Suffix::kSpecific : Arch::Suffix::kNone};
}

std::string best_target(Arch device, std::span<const int> supported) {
  std::optional<Arch> newest;
  for (const int number : supported) {
    const Arch arch{static_cast<uint32_t>(number)};
    if (arch.number == device.number) return arch.sm_name();
    if (number > 0 && arch.number < device.number && (!newest || arch > *newest)) newest = arch;
  }
  if (newest) return newest->compute_name();
  fail(ErrorKind::kNoImage, "the compiler has no target as old as ", device.sm_name(),
       "; use one from an older toolkit");
}

}  // namespace kpk
