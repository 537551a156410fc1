// nvPTXCompiler, with a guard for each way in which it is known to go wrong.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "arch/arch.hpp"

namespace kpk {

struct CompileOptions {
  Arch target;
  std::vector<std::string> ptxas;    ///< From translate_ptxas_options().
  std::vector<std::string> kernels;  ///< What the cubin must hold.
};

/// How a compile runs. Nothing here changes the code.
struct CompileControl {
  unsigned threads = 1;
  /// The compiler looks at it only a few times in each kernel.
  const std::atomic<bool>* cancelled = nullptr;
};

/// Clean PTX in, a cubin out. Thread-safe, whatever the thread's locale and rounding mode. The process must
/// not exit or fork meanwhile; the Pool sees to that. Throws with the compiler's log.
std::string compile_ptx(std::string_view text, const CompileOptions& options, CompileControl control = {});

/// "13.0.88". It is fixed when kpack is built, so that a warm start never has to run the compiler.
std::string_view compiler_version();
uint32_t compiler_major_version();

/// Usually right within a factor of two.
double predict_seconds(uint64_t instructions, size_t kernels);

/// A bound that no measured compile has passed.
uint64_t predict_memory(uint64_t ptx_bytes);

}  // namespace kpk
