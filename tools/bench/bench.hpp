#pragma once

#include <benchmark/benchmark.h>

#include "base/quantity.hpp"
#include "loader/settings.hpp"

namespace kpk::bench {

using Counters = benchmark::UserCounters;

template <class Action>
double milliseconds(const Action& action) {
  const Clock::time_point start = Clock::now();
  action();
  return Seconds(Clock::now() - start).count() * 1000;
}

/// Runs `body` once in each repetition, and reports the medians of its counters.
template <class Body>
void add(const std::string& name, int repetitions, const Body& body) {
  const auto run = [body](benchmark::State& state) {
    for ([[maybe_unused]] auto iteration : state) body(state.counters);
  };
  benchmark::RegisterBenchmark(name.c_str(), run)->Iterations(1)->Repetitions(repetitions)->ReportAggregatesOnly();
}

/// The benchmarks that need no package.
void add_scale_benchmarks();
void add_host_benchmarks(const std::string& package);
void add_gpu_benchmarks(const std::string& package);
void add_tenth_benchmarks(const std::string& package);

constexpr Arch kTarget{90};
/// This machine's, for compiling with nvPTXCompiler into that cache alone.
Settings settings_with(const std::string& cache);

}  // namespace kpk::bench
