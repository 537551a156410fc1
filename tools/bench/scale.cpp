// How costs grow with the cache and with the input, and what a process waits for.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <kpack/kpack.hpp>
#include <random>
#include <thread>

#include "bench.hpp"
#include "compiler/nvptx_compiler.hpp"
#include "os/files.hpp"
#include "os/memory.hpp"
#include "os/thread.hpp"
#include "store/cache.hpp"

namespace kpk::bench {
namespace {

constexpr int kLlamaKernels = 4432;

std::string module_of(int kernels, int steps) {
  std::string text = ".version 8.0\n.target sm_80\n.address_size 64\n";
  for (int kernel = 0; kernel < kernels; ++kernel) {
    text += cat(".entry _Z4workILi", kernel,
                "EEvPj(.param .u64 data)\n{\n.reg .b32 %x, %y;\n.reg .b64 %p;\nld.param.u64 %p, [data];\n");
    for (int step = 0; step < steps; ++step)
      text += cat("ld.volatile.u32 %x, [%p+", 4 * step, "];\nmad.lo.u32 %y, %y, %x, ", kernel, ";\n");
    text += "st.u32 [%p], %y;\nret;\n}\n";
  }
  return text;
}

CacheKey numbered_key(size_t number) { return CacheKey::of({cat(number)}); }

class FilledCache {
 public:
  explicit FilledCache(size_t entries) : entries_(entries) {
    Cache cache({folder_.path()}, Log());
    const std::string cubin = compile_ptx(module_of(1, 500), {kTarget});
    for (size_t i = 0; i < entries; ++i) cache.store(numbered_key(i), encode_entry(numbered_key(i), cubin, {}));
    sync();  // Or the hits would compete with the writing.
  }

  /// Each with a cache that has just been opened, as at a start.
  double microseconds_for_a_hit() {
    constexpr int kHits = 1000;
    return milliseconds([&] {
      for (int i = 0; i < kHits; ++i)
        decode_entry(Cache({folder_.path()}, Log()).find(numbered_key(random_() % entries_)).value());
    });
  }

 private:
  TemporaryDirectory folder_;
  size_t entries_;
  std::mt19937 random_;
};

void compare_hits(Counters& counters) {
  static FilledCache small(100);
  static FilledCache large(100'000);
  counters["small_us"] = small.microseconds_for_a_hit();
  counters["large_us"] = large.microseconds_for_a_hit();
}

/// Runs `body` in a child. Returns its milliseconds and peak MiB.
std::pair<double, double> in_child(const std::function<void()>& body) {
  rusage usage{};
  int status = 0;
  const double took = milliseconds([&] {
    const pid_t child = fork();
    if (child == 0) {
      release_free_memory();
      body();
      _exit(0);
    }
    wait4(child, &status, 0, &usage);
  });
  if (status != 0) fail(ErrorKind::kInternal, "a child of the benchmark failed");
  return {took, static_cast<double>(usage.ru_maxrss) / 1024};
}

/// Scans one module, and chooses every kernel by its C++ name.
void compare_inputs(Counters& counters) {
  for (const int factor : {1, 10}) {
    const auto [took, peak] = in_child([&] {
      kpack::Request request{.arch = "sm_90"};
      for (int kernel = 0; kernel < factor * kLlamaKernels; ++kernel)
        request.kernels.push_back(cat("work<", kernel, '>'));
      kpack::Loader({.cache_disable = true}).open_code(module_of(factor * kLlamaKernels, 50)).estimate(request);
    });
    counters[cat("ms_", factor)] = took;
    counters[cat("mib_", factor)] = peak;
  }
}

kpack::Warmup want_long_unit(const std::string& cache) {
  const kpack::Package package = kpack::Loader({.cache_dir = cache, .jobs = 2}).open_code(module_of(1, 4000));
  return package.warm_up({.kernels = {"*"}, .arch = "sm_90"});
}

kpack::Warmup once_compiling(const kpack::Warmup& warmup) {
  while (warmup.progress().compiling_count == 0) std::this_thread::yield();
  return warmup;
}

/// From the death of the process that holds a unit to the start of its compile in one that was waiting.
void measure_takeover(Counters& counters) {
  const TemporaryDirectory cache;
  const pid_t holder = fork();
  if (holder == 0) {
    const kpack::Warmup running = once_compiling(want_long_unit(cache.path()));
    raise(SIGSTOP);
    _exit(0);
  }
  waitpid(holder, nullptr, WUNTRACED);
  const kpack::Warmup waiting = want_long_unit(cache.path());
  while (waiting.progress().elsewhere_count == 0) std::this_thread::yield();
  counters["takeover_ms"] = milliseconds([&] {
    kill(holder, SIGKILL);
    once_compiling(waiting);
  });
  waitpid(holder, nullptr, 0);
}

/// Each from the start of the process to its end.
void measure_waits(Counters& counters) {
  const auto start = [](const std::string& cache) { return once_compiling(want_long_unit(cache)); };
  const std::array<TemporaryDirectory, 3> caches;
  counters["compile_ms"] = in_child([&] { start(caches[0].path()).wait(); }).first;
  counters["fork_ms"] = in_child([&] {
                          const kpack::Warmup running = start(caches[1].path());
                          fork();
                        }).first;
  counters["exit_ms"] =
      in_child([&] {
        const kpack::Warmup running = start(caches[2].path());
        std::this_thread::sleep_for(std::chrono::milliseconds(static_cast<int>(counters["compile_ms"] / 3)));
        std::exit(0);
      }).first;
}

/// With worker processes, during a background compile that would take over ten seconds.
void measure_isolated_waits(Counters& counters) {
  const TemporaryDirectory cache;
  const std::string results = cache.path() + "/results";
  const auto now = [] {
    return static_cast<uint64_t>(std::chrono::nanoseconds(Clock::now().time_since_epoch()).count());
  };
  in_child([&] {
    const kpack::Loader loader({.cache_dir = cache.path(), .settings = {{"isolation", "process"}}});
    const kpack::Warmup warmup = once_compiling(loader.open_code(module_of(1, 40'000)).warm_up({.arch = "sm_90"}));
    std::this_thread::sleep_for(std::chrono::seconds(1));
    const uint64_t start = now();
    if (fork() == 0) _exit(0);
    const uint64_t fork_time = now() - start;
    if (warmup.progress().compiling_count == 0) _exit(1);
    replace_file(results, cat(fork_time, ' ', now()), Access::kPrivate);
    std::exit(0);
  });
  const uint64_t ended = now();
  const std::string text = read_file(results);
  const std::vector<std::string_view> numbers = split(text, " ");
  counters["fork_ms"] = static_cast<double>(parse_number(numbers[0]).value()) / 1e6;
  counters["exit_ms"] = static_cast<double>(ended - parse_number(numbers[1]).value()) / 1e6;
}

}  // namespace

void add_scale_benchmarks() {
  add("input_size", 3, compare_inputs);
  add("waits", 3, measure_waits);
  add("isolated_waits", 5, measure_isolated_waits);
  add("takeover", 3, measure_takeover);
  add("cache_size", 9, compare_hits);
}

}  // namespace kpk::bench
