// Which compiler turns PTX into code for a device: the linked one, a ptxas program, or the driver's.
#pragma once

#include <optional>

#include "compiler/nvptx_compiler.hpp"
#include "compiler/ptxas_search.hpp"
#include "driver/device.hpp"
#include "os/conventions.hpp"
#include "package/module.hpp"

namespace kpk {

enum class Policy {
  kAuto,       ///< Exact SASS, compatible SASS, PTX.
  kExact,      ///< PTX before compatible SASS.
  kUpgrade,    ///< Compatible SASS now, and what PTX gives from the next start.
  kPtx,        ///< No SASS.
  kNoCompile,  ///< PTX only as far as it is in a cache.
};

enum class CompilerKind {
  kNvptx,   ///< nvPTXCompiler, which is linked in, or a ptxas program.
  kDriver,  ///< The driver's, which needs a GPU of the target architecture.
};

struct Rules {
  Policy policy = Policy::kAuto;
  std::optional<CompilerKind> compiler;  ///< Empty for whichever can do it, nvPTXCompiler first.
  uint32_t nvptx = nvptx_toolkit();
  /// Null for answers that must be the same on every machine.
  std::shared_ptr<const PtxasSearch> ptxas;

  /// The same compilers, under another policy and choice among them.
  Rules with(Policy other_policy, std::optional<CompilerKind> other_compiler) const {
    return {other_policy, other_compiler, nvptx, ptxas};
  }
};

/// For work that is about the PTX itself, on a machine that need not have the GPU, with own_compiler().
inline Rules offline_ptx_rules(const Rules& own) {
  return {Policy::kPtx, CompilerKind::kNvptx, own.nvptx, kCanLinkCompiler ? nullptr : own.ptxas};
}

/// Within a major version, SASS from a newer toolkit loads on an older driver.
inline bool driver_loads(uint32_t toolkit, const Device& device) {
  return device.driver_version == 0 || toolkit / 100 <= device.driver_version / 100;
}

// Each of these takes PTX that fits the device.

/// The compiler behind Route::kPtx, or null. It is the first that suits of KPACK_PTXAS, nvPTXCompiler and the installed
/// programs. Where the driver cannot compile either, it is the newest in reserve, or else the program that made a seed
/// stands in.
const Compiler* find_compiler(const Image& image, const Device& device, const Rules& rules);

/// What to do about PTX that is too new for the driver or the built-in compiler, and that no program here can read.
/// Empty for any other image.
std::string cure_for_new_ptx(const Image& image, const Device& device, const Rules& rules);

/// Why there is no such compiler, or nothing.
std::optional<std::string> why_not_nvptx(const Image& image, const Device& device, const Rules& rules);

std::optional<std::string> why_not_driver_compiler(const Image& image, const Device& device, const Rules& rules);

/// "ptxas 12.9.86, since the driver for CUDA 12.4 cannot load what nvPTXCompiler 13.0 makes". Empty unless
/// find_compiler() gives a program.
std::string explain_ptxas(const Image& image, const Device& device, const Rules& rules);

/// The compilers whose cached code serves as well as that of `chosen`. There are none if the user has asked for one.
std::vector<const Compiler*> find_equivalents(const Compiler& chosen, const Device& device, const Rules& rules);

/// On a system where nvPTXCompiler cannot be linked: KPACK_PTXAS, or else the newest program. Otherwise null.
const PtxasProgram* in_place_of_linked(const Rules& rules);
/// The program that in_place_of_linked() gives, or nvPTXCompiler if it gives none.
const Compiler& own_compiler(const Rules& rules);

}  // namespace kpk
