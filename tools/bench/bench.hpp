#pragma once

#include <benchmark/benchmark.h>

#include "support/quantity.hpp"

namespace kpk::bench {

template <class Action>
double milliseconds(const Action& action) {
  const Clock::time_point start = Clock::now();
  action();
  return Seconds(Clock::now() - start).count() * 1000;
}

/// Runs `body` once in each repetition, and reports the medians of its counters.
template <class Body>
void add(const char* name, int repetitions, Body body) {
  const auto run = [body](benchmark::State& state) {
    for ([[maybe_unused]] auto iteration : state) body(state.counters);
  };
  benchmark::RegisterBenchmark(name, run)->Iterations(1)->Repetitions(repetitions)->ReportAggregatesOnly();
}

/// The benchmarks that need no package.
void add_scale_benchmarks();

}  // namespace kpk::bench
