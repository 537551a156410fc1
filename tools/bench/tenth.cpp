// Every tenth module of a package, and a module of small kernels, compiled by kpack and by its peers. Run it with
// CUDA_CACHE_DISABLE=1.

#include <ctime>

#include "bench.hpp"
#include "compiler/driver_compiler.hpp"
#include "compiler/ptxas_options.hpp"
#include "loader/package.hpp"
#include "os/files.hpp"
#include "os/process.hpp"
#include "os/shared_library.hpp"
#include "package/format.hpp"
#include "package/import.hpp"

namespace kpk::bench {
namespace {

struct Sample {
  Device device;
  Settings settings;
  Contents contents;

  bool is_on_gpu() const { return device.ordinal >= 0; }
  const Image& ptx(size_t module) const {
    return *choose_route(contents.modules[module], device, settings.rules).image;
  }
};

Sample take_sample(const std::string& path, const Device& device, const std::string& cache) {
  Sample sample{device, settings_with(cache)};
  size_t count = 0;
  for (const Module& module : read_package(map_file(path)).modules) {
    const bool has_ptx = choose_route(module, device, sample.settings.rules).image != nullptr;
    if (has_ptx && count++ % 10 == 0) sample.contents.modules.push_back(module);
  }
  return sample;
}

void by_kpack(const Sample& sample) {
  Package package(std::make_shared<Loader>(sample.settings), sample.contents);
  const Request all{.rest = Priority::kNeeded};
  if (sample.is_on_gpu()) {
    package.load(all, sample.device.ordinal);
  } else {
    const auto warmup = package.warm_up(package.select(all, sample.device));
    warmup->wait(Goal::kDone);
    warmup->throw_errors(Goal::kDone);
  }
}

void by_whole_modules(const Sample& sample) {
  parallel_for(sample.contents.modules.size(), sample.settings.budget.jobs, [&](size_t i) {
    compile_ptx(sample.ptx(i).read_ptx(), {sample.device.arch, translate_ptxas_options(sample.ptx(i).options)});
  });
}

void by_driver(const Sample& sample, bool tuned) {
  auto* const load =
      reinterpret_cast<decltype(&cuModuleLoadDataEx)>(SharedLibrary(kDriverLibrary).find("cuModuleLoadDataEx"));
  for (size_t i = 0; i < sample.contents.modules.size(); ++i) {
    auto option = std::bit_cast<CUjit_option>(34);  // CU_JIT_SPLIT_COMPILE
    void* threads = std::bit_cast<void*>(uintptr_t{sample.settings.budget.jobs});
    CUmodule module = nullptr;
    const std::string fatbin = wrap_for_driver(sample.ptx(i).read_ptx(), sample.ptx(i).options);
    driver().check(load(&module, fatbin.data(), tuned ? 1 : 0, &option, &threads), "compile a module");
  }
}

using Peer = void (*)(const Sample&);

void measure(Counters& counters, const std::string& path, const Device& device, Peer peer) {
  const TemporaryDirectory cache;
  const Sample sample = take_sample(path, device, cache.path());
  const std::clock_t start = std::clock();
  counters["seconds"] = milliseconds([&] { peer(sample); }) / 1000;
  counters["cpu_seconds"] = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

}  // namespace

void add_tenth_benchmarks(const std::string& path) {
  const auto add_on_gpu = [&](const char* name, Peer peer) {
    add(cat("gpu_tenth_", name), 1, [=](Counters& counters) {
      const ScopedContext context(0);
      measure(counters, path, find_device(0), peer);
    });
  };
  const auto add_anywhere = [&](const char* name, Peer peer) {
    add_on_gpu(name, peer);
    add(cat("tenth_", name), 1, [=](Counters& counters) { measure(counters, path, {kTarget}, peer); });
  };
  add_on_gpu("driver", [](const Sample& sample) { by_driver(sample, false); });
  add_on_gpu("tuned", [](const Sample& sample) { by_driver(sample, true); });
  add_anywhere("modules", by_whole_modules);
  add_anywhere("kpack", by_kpack);
}

}  // namespace kpk::bench
