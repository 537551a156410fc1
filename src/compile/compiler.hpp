// Either compiler: bytes in, bytes out.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "arch/arch.hpp"
#include "cache/entry.hpp"

namespace kpk {

enum class Compiler {
  kNvptx,   ///< nvPTXCompiler, which is linked in.
  kDriver,  ///< The driver's, which needs a GPU of the target architecture.
};

/// PTX with nothing in it, which either compiler takes for any GPU.
constexpr std::string_view kEmptyModule = ".version 7.0\n.target sm_50\n.address_size 64\n";

struct CompileOptions {
  Arch target;
  std::vector<std::string> ptxas;    ///< For nvPTXCompiler, from translate_ptxas_options(); else as recorded.
  std::vector<std::string> kernels;  ///< What the cubin must hold.
  Compiler compiler = Compiler::kNvptx;
};

/// How a compile runs. Nothing here changes the code.
struct CompileControl {
  unsigned threads = 1;
  /// nvPTXCompiler looks at it only a few times in each kernel, and the driver never.
  const std::atomic<bool>* cancelled = nullptr;
};

/// Clean PTX in, a cubin out; for the driver, also the pieces of a device link. Thread-safe, whatever the
/// thread's locale and rounding mode. The process must not exit or fork meanwhile; the Pool sees to that.
/// Throws with the compiler's log.
std::string compile_ptx(std::string_view text, const CompileOptions& options, CompileControl control = {});

/// Down to its build: "nvptxcompiler 13.0.88".
std::string compiler_identity(Compiler compiler);

/// Of the cubin that compile_ptx() makes of a text with this hash.
CacheKey key_for(Hash128 text, const CompileOptions& options);

/// Usually right within a factor of two.
double predict_seconds(uint64_t instructions, size_t kernels);

/// A bound that no measured compile has passed. `data_bytes` is the size of the initialised variables.
uint64_t predict_memory(uint64_t ptx_bytes, uint64_t data_bytes = 0);

}  // namespace kpk
