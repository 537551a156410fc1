// What kpack adds to the compiler's own time. tools/bench/run.py runs it.
//
//   kpack_bench PACKAGE ITS_SOURCE [--benchmark_...]

#include "bench.hpp"

#include <algorithm>
#include <iostream>
#include <kpack/kpack.hpp>

#include "base/quantity.hpp"
#include "compiler/nvptx_compiler.hpp"
#include "compiler/ptxas_options.hpp"
#include "os/files.hpp"
#include "package/format.hpp"
#include "package/import.hpp"
#include "package/pack.hpp"
#include "package/spelling.hpp"
#include "ptx/clean.hpp"
#include "ptx/split.hpp"
#include "select/route.hpp"

namespace kpk::bench {
namespace {

constexpr int kRepetitions = 15;

struct Subject {
  const Module* module;
  const Image* image;
  size_t unit;
  uint64_t instructions;
};

/// The package's units of one kernel, the cheapest first.
std::vector<Subject> single_kernels(const Contents& contents) {
  std::vector<Subject> subjects;
  for (const Module& module : contents.modules) {
    const Image* const image = choose_route(module, {kTarget}, offline_ptx_rules({})).image;
    const ptx::Plan plan = image != nullptr ? plan_of(*image) : ptx::Plan();
    for (size_t i = 0; i < plan.units.size(); ++i) {
      if (plan.units[i].kernels.size() == 1) subjects.push_back({&module, image, i, plan.units[i].instructions});
    }
  }
  if (subjects.empty()) fail(ErrorKind::kNotFound, "the package has no kernel in PTX for ", kTarget.sm_name());
  std::ranges::stable_sort(subjects, {}, &Subject::instructions);
  return subjects;
}

void open_package(benchmark::State& state, const std::string& path) {
  for ([[maybe_unused]] auto iteration : state) kpack::Loader().open(path);
  state.counters["kernels"] = static_cast<double>(kpack::Loader().open(path).kernel_names().size());
}

/// From no loader and an empty cache to a stored cubin, by the kernel's C++ name, beside the bare compile.
void warm_one(benchmark::State& state, const std::string& path, const Subject& subject) {
  const ptx::Plan plan = plan_of(*subject.image);
  const std::string text = ptx::unit_text(subject.image->read_ptx(), plan, plan.units[subject.unit]);
  const CompileOptions options{kTarget, translate_ptxas_options(subject.image->options)};
  const kpack::Request request{
      .kernels = {cat(demangle(plan.units[subject.unit].kernels[0]), " @ ", subject.module->name)},
      .arch = kTarget.sm_name()};
  for ([[maybe_unused]] auto iteration : state) {
    const TemporaryDirectory cache;
    const auto start = [&] {
      kpack::Loader({.cache_dir = cache.path(), .policy = "ptx"}).open(path).warm_up(request).wait();
    };
    const double bare = milliseconds([&] { compile_ptx(text, options); });
    const double cold = milliseconds(start);
    state.SetIterationTime(cold / 1000);
    state.counters["compile_ms"] = bare;
    state.counters["overhead_ms"] = cold - bare;
    state.counters["cached_ms"] = milliseconds(start);
  }
}

/// All the PTX of a library as it comes, or of a package, whose PTX is clean already.
void split_modules(Counters& counters, const std::string& path) {
  const SharedBytes file = map_file(path);
  double bytes = 0;
  double took = 0;
  const std::vector<Module> modules =
      looks_like_package(file.view) ? read_package(file).modules : import_file(file, "").modules;
  for (const Module& module : modules) {
    for (const Image& image : module.images) {
      if (!image.is_ptx() || image.needs_link()) continue;
      const std::string text = image.code.read();
      bytes += static_cast<double>(text.size());
      took += milliseconds([&] { benchmark::DoNotOptimize(ptx::split_module(ptx::clean(text))); });
    }
  }
  counters["mb_per_s"] = bytes / took / 1000;
}

void run(const std::string& path, const std::string& source) {
  add_scale_benchmarks();  // First, while this process is small.
  const Contents contents = read_package(map_file(path));
  const std::vector<Subject> subjects = single_kernels(contents);
  const Subject median = subjects[subjects.size() / 2];
  // The most to decompress and to search, for the least to compile.
  const Subject worst = *std::ranges::max_element(subjects, {}, [](const Subject& s) { return s.image->code.size; });

  const auto repeat = [](const char* name, const auto& body) {
    return benchmark::RegisterBenchmark(name, body)
        ->Repetitions(kRepetitions)
        ->ReportAggregatesOnly()
        ->Unit(benchmark::kMillisecond);
  };
  repeat("open", [&](benchmark::State& state) { open_package(state, path); })->Iterations(20);
  repeat("warm_median_kernel", [&](benchmark::State& state) { warm_one(state, path, median); })
      ->Iterations(1)
      ->UseManualTime();
  repeat("warm_in_largest_module", [&](benchmark::State& state) { warm_one(state, path, worst); })
      ->Iterations(1)
      ->UseManualTime();
  add("split", 5, [&](Counters& counters) { split_modules(counters, source); });
  add_host_benchmarks(path);
  add_gpu_benchmarks(path);
  add_tenth_benchmarks(path);
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace kpk::bench

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (argc != 3) kpk::fail(kpk::ErrorKind::kInvalidArgument, "usage: kpack_bench PACKAGE ITS_SOURCE [--benchmark_...]");
  kpk::bench::run(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
