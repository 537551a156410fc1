#include "compiler/compiler.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/error.hpp"
#include "base/quantity.hpp"
#include "binary/cubin.hpp"
#include "binary/fatbin.hpp"
#include "os/resources.hpp"
#include "os/thread.hpp"

namespace kpk {
namespace {

/// The compiler can crash when an allocation fails, so it must not start without room to finish.
void check_address_space(uint64_t ptx_bytes, unsigned threads) {
  constexpr uint64_t kThreadHeap = 128 * kMiB;  // glibc reserves this much when a thread's heap grows.
  const uint64_t needed = predict_memory(ptx_bytes) + threads * kThreadHeap;
  if (const uint64_t left = address_space_left(); left < needed) {
    fail(ErrorKind::kOutOfMemory, "compiling may take ", format_size(needed), " of address space, and only ",
         format_size(left), " is left. Raise the limit (ulimit -v), or fill the cache with 'kpack warm'.");
  }
}

}  // namespace

void Compiler::check_kernels(std::string_view cubin, const std::vector<std::string>& wanted) {
  std::unordered_set<std::string> found;
  for (CubinKernel& kernel : read_cubin(cubin).kernels) found.insert(std::move(kernel.name));
  for (const std::string& name : wanted) {
    if (found.contains(name)) continue;
    refuse_ptx("the compiler left out the kernel ", printable(name), "; the PTX is probably damaged");
  }
}

std::string Compiler::compile(const CompileInput& input) const {
  if (facts().takes_source) return run(input);
  const bool is_link = looks_like_fatbin(input.text);
  check_address_space(input.text.size() / (is_link ? kLinkCostDivisor : 1), input.threads);
  // Under de_DE the compiler reads 2.7 as 2, and it folds constants in the thread's rounding mode. Both
  // give wrong code and no error.
  const ScopedPlainNumbers plain_numbers;
  std::string cubin = run(input);
  // A device link may drop the kernels of a library that nothing calls.
  check_kernels(cubin, is_link ? std::vector<std::string>() : input.options.kernels);
  return cubin;
}

CacheKey Compiler::key_for(Hash128 text, const CompileOptions& options) const {
  const CacheKey key = CacheKey::of({identity(), options.target.sm_name(), join(options.ptxas, " "), text.hex()});
  return options.is_reproducible ? CacheKey::of({"reproducible", key.hash.hex()}) : key;
}

// Both formulas are fits to llama.cpp's kernels under version 13.0.

double predict_seconds(uint64_t instructions, size_t kernels) {
  const auto count = static_cast<double>(std::max<size_t>(kernels, 1));
  return 0.010 + count * 0.077 * std::pow(static_cast<double>(instructions) / count / 1000, 1.25);
}

uint64_t predict_memory(uint64_t ptx_bytes, uint64_t data_bytes) {
  return 12 * kMiB + 225 * ptx_bytes + 6 * data_bytes;
}

}  // namespace kpk
