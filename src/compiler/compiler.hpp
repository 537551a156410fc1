// What turns PTX into a cubin. A compiler knows nothing of threads, caches or progress.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "arch/arch.hpp"
#include "compiler/supervision.hpp"
#include "store/entry.hpp"

namespace kpk {

/// PTX with nothing in it, which any compiler takes for any GPU.
constexpr std::string_view kEmptyModule = ".version 7.0\n.target sm_50\n.address_size 64\n";

/// Joining the compiled pieces of a device link takes less time and memory than compiling this share of them.
constexpr uint64_t kLinkCostDivisor = 32;

class Compiler;
class JitLinker;

struct CompileOptions {
  Arch target;
  std::vector<std::string> ptxas;    ///< From Compiler::translate_options().
  std::vector<std::string> kernels;  ///< What the cubin must hold.
  /// A cubin records how many threads compiled it, so one that must have the same bytes every time gets only one.
  bool is_reproducible = false;
};

struct CompileInput {
  std::string_view text;  ///< Clean PTX, or for a device link a fatbin for each piece.
  const CompileOptions& options;
  unsigned threads = 1;  ///< They do not change the code.
  /// nvPTXCompiler looks at it only a few times in each kernel, and the driver never.
  const std::atomic<bool>* cancelled = nullptr;
};

/// What a caller may have to know about a compiler, so that none asks which compiler it is.
struct CompilerFacts {
  enum class Place {
    kHost,          ///< It runs only in the host's process.
    kHostOrWorker,  ///< `kpack worker` has it too.
    kWorker,        ///< Only `kpack worker` runs it, whatever the isolation.
    kProgram,       ///< It is a program of its own, and so always isolated from the host.
  };

  Place place = Place::kHost;
  uint32_t toolkit = 0;  ///< 100 * major + minor, or 0 if it belongs to none.
  /// Of its program or library. Empty if it is built in, or is not installed.
  std::string_view path;
  bool is_built_in = false;
  /// False for one that only lends its keys to a seed which it has made elsewhere.
  bool is_installed = true;
  /// Whether it can check a whole text and make code for just one kernel, by the option --entry.
  bool can_pick_entry = false;
  /// The library that makes the same code as this program, so that its cached code serves too. May be null.
  const Compiler* twin = nullptr;
  /// Its text is no PTX, and what it makes is no cubin: it is NVRTC.
  bool takes_source = false;
};

/// Thread-safe. Which PTX a compiler can take for which GPU is decided in select/route.hpp, also for other machines.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// Down to its build: "nvptxcompiler 13.0.88".
  virtual std::string identity() const = 0;
  /// From the ptxas options that nvcc recorded. Throws for one that it cannot honour.
  virtual std::vector<std::string> translate_options(std::string_view recorded) const = 0;
  virtual CompilerFacts facts() const { return {}; }
  /// What joins its relocatable cubins. Null if it takes all the pieces of a device link at once.
  virtual const JitLinker* linker() const { return nullptr; }

  /// Does on a thread of the application's what a worker must not do: whatever needs the dynamic linker's lock. Call it
  /// before giving workers a compile. `ordinal` is the GPU that the code is for, or negative. A failure is left for
  /// compile() to report.
  virtual void prepare(Arch /*target*/, int /*ordinal*/) const {}
  virtual bool is_prepared() const { return true; }

  /// Gives the same cubin whatever the thread's locale and rounding mode. The process must not exit or fork meanwhile,
  /// which the Scheduler sees to. Throws with the compiler's log.
  std::string compile(const CompileInput& input) const;

  /// As compile(), for a compiler that is a program: the calling thread watches that process meanwhile.
  virtual std::string compile_watched(const CompileInput& input, const Supervision& /*supervision*/) const {
    return compile(input);
  }

  /// Of the cubin that compile() makes of a text with this hash.
  CacheKey key_for(Hash128 text, const CompileOptions& options) const;

 protected:
  /// After a NUL, or in some truncated texts, NVIDIA's compiler reports success and leaves kernels out.
  static void check_kernels(std::string_view cubin, const std::vector<std::string>& wanted);

 private:
  virtual std::string run(const CompileInput& input) const = 0;
};

/// Usually right within a factor of two.
double predict_seconds(uint64_t instructions, size_t kernels);
/// For all the pieces of a device link, whose work is mostly in functions that no plan counts.
inline double predict_link_seconds(uint64_t instructions) { return predict_seconds(instructions, instructions / 4000); }

/// A bound that no measured compile has passed. `data_bytes` is the size of the initialised variables.
uint64_t predict_memory(uint64_t ptx_bytes, uint64_t data_bytes = 0);

}  // namespace kpk
