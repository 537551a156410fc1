// kpack beside the driver, on a GPU.

#include <dlfcn.h>

#include <algorithm>
#include <any>
#include <array>
#include <kpack/kpack.hpp>

#include "bench.hpp"
#include "loader/package.hpp"
#include "os/child_process.hpp"
#include "os/files.hpp"
#include "os/linux/linker.hpp"
#include "os/process.hpp"
#include "package/format.hpp"
#include "package/import.hpp"
#include "package/pack.hpp"

namespace kpk::bench {
namespace {

constexpr std::string_view kTinyPtx =
    ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry tiny(.param .u32 x)\n{\nret;\n}\n";

void check(CUresult result) { driver().check(result, "run the benchmark"); }

/// Under `kpack run` this gives the adapter's hook, and driver() never does.
template <class Function>
Function* as_a_program_finds(const char* name) {
  void* const function = dlsym(dlopen(kDriverLibrary, RTLD_NOW), name);
  if (function == nullptr) fail(ErrorKind::kNotFound, "the driver has no ", name, "; upgrade it");
  return reinterpret_cast<Function*>(function);
}

void synchronise() {
  static auto* const function = as_a_program_finds<CUresult()>("cuCtxSynchronize");
  check(function());
}

void launch(CUkernel kernel, decltype(&cuLaunchKernel) through = driver().cuLaunchKernel) {
  int value = 0;
  void* argument = &value;
  check(through(reinterpret_cast<CUfunction>(kernel), 1, 1, 1, 1, 1, 1, 0, nullptr, &argument, nullptr));
}

/// The package's median module with one empty kernel more, as SASS for this GPU in "k.fatbin" and in "k.kpk".
/// For a delta, both also hold the GPU's 'a' variant, which is the one that gets loaded.
std::unique_ptr<TemporaryDirectory> make_sass(const std::string& path, Encoding encoding) {
  std::vector<Image> images;
  for (const Module& module : read_package(map_file(path)).modules) {
    if (const Image* image = choose_route(module, find_device(0), settings_with("").rules).image)
      images.push_back(*image);
  }
  std::ranges::sort(images, {}, [](const Image& image) { return image.code.size; });
  auto folder = std::make_unique<TemporaryDirectory>();
  const std::string stem = folder->path() + "/k";
  replace_file(stem + ".ptx",
               cat(images.at(images.size() / 2).read_ptx(), kTinyPtx.substr(kTinyPtx.find("\n.visible"))),
               Access::kDefault);
  const uint32_t arch = find_device(0).arch.number;
  std::vector<std::string> command{KPK_BENCH_NVCC,
                                   "--fatbin",
                                   "--compress-mode=size",
                                   "-Xfatbin=-compress-all",
                                   "-Xptxas=--split-compile=0",
                                   "-o",
                                   stem + ".fatbin",
                                   stem + ".ptx",
                                   cat("-gencode=arch=compute_", arch, ",code=sm_", arch)};
  if (encoding == Encoding::kZstdDelta) command.push_back(cat("-gencode=arch=compute_", arch, ",code=sm_", arch, 'a'));
  const ProcessResult nvcc = run_process(command);
  if (nvcc.status != 0) fail(ErrorKind::kCompile, nvcc.output);
  Contents contents{import_file(map_file(stem + ".fatbin"), "k").modules};
  pack_module(contents.modules.at(0));
  const Image* const chosen = choose_route(contents.modules[0], find_device(0), {}).image;
  if (chosen == nullptr || chosen->code.encoding != encoding)
    fail(ErrorKind::kInvalidArgument, "the median module is not stored as the benchmark needs; give it another file");
  replace_file(stem + ".kpk", join(encode_package(contents).views(), ""), Access::kDefault);
  return folder;
}

/// Each from its file to the end of its first kernel, with a context and a loader that exist. They take turns to go
/// first. A program keeps what it loads, so nothing is unloaded, and each load has to get new memory.
template <Encoding kEncoding>
void first_launch(Counters& counters, const std::string& path) {
  const ScopedContext context(0);
  constexpr uint32_t kFirstWithVariants = 90;
  if (kEncoding == Encoding::kZstdDelta && find_device(0).arch.number < kFirstWithVariants) return;
  static const std::unique_ptr<TemporaryDirectory> folder = make_sass(path, kEncoding);
  static auto& loaded = *new std::vector<std::any>;
  const auto by_driver = [&](Driver::Bytes bytes) {
    const SharedBytes fatbin = map_file(folder->path() + "/k.fatbin");
    CUlibrary library = nullptr;
    CUkernel kernel = nullptr;
    check(driver().load_library(library, fatbin.view.data(), nullptr, bytes));
    loaded.emplace_back(fatbin);
    check(driver().cuLibraryGetKernel(&kernel, library, "tiny"));
    launch(kernel);
  };
  const kpack::Loader loader({.policy = "auto"});
  const auto by_kpack = [&] {
    const kpack::Kernel kernel = loader.open(folder->path() + "/k.kpk").kernel("tiny");
    loaded.emplace_back(kernel);
    kernel.launch({}, 0);
  };
  const std::array<std::pair<const char*, std::function<void()>>, 3> peers{{
      {"driver_ms", [&] { by_driver(Driver::Bytes::kCopied); }},
      {"tuned_ms", [&] { by_driver(Driver::Bytes::kKept); }},
      {"kpack_ms", by_kpack},
  }};
  static std::array order{0U, 1U, 2U};
  std::ranges::next_permutation(order);
  for (const unsigned peer : order) {
    counters[peers[peer].first] = milliseconds([&] {
      peers[peer].second();
      synchronise();
    });
  }
}

template <class Launch>
double microseconds_a_launch(const Launch& launch_one) {
  constexpr int kLaunches = 500;
  synchronise();
  return 1000 * milliseconds([&] {
           for (int i = 0; i < kLaunches; ++i) launch_one();
         }) /
         kLaunches;
}

/// Run it under `kpack run`, where KPACK_DEFER decides whether the program's handles are deferred.
void compare_launches(Counters& counters) {
  if (!adapter_is_in_front()) fail(ErrorKind::kInvalidArgument, "run this benchmark under 'kpack run'");
  const ScopedContext context(0);
  static const kpack::Kernel packed = kpack::Loader({.cache_disable = true}).open_code(kTinyPtx).kernel("tiny");
  using Launch = decltype(cuLaunchKernel);
  static auto* const plain_launch = reinterpret_cast<Launch*>(SharedLibrary(kDriverLibrary).find("cuLaunchKernel"));
  static auto* const programs_launch = as_a_program_finds<Launch>("cuLaunchKernel");
  const auto load = [](auto* load_library, auto* get_kernel, bool with_variable) {
    const std::string text = with_variable ? replace_all(replace_all(kTinyPtx, ".visible", ".global .u32 v;\n.visible"),
                                                         "ret;", "st.global.u32 [v], 1;\nret;")
                                           : std::string(kTinyPtx);
    CUlibrary library = nullptr;
    CUkernel kernel = nullptr;
    CUdeviceptr address = 0;
    check(load_library(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    if (with_variable)
      check(as_a_program_finds<decltype(cuLibraryGetGlobal)>("cuLibraryGetGlobal")(&address, nullptr, library, "v"));
    check(get_kernel(&kernel, library, "tiny"));
    return kernel;
  };
  const auto load_as_program = [&](bool with_variable) {
    return load(as_a_program_finds<decltype(cuLibraryLoadData)>("cuLibraryLoadData"),
                as_a_program_finds<decltype(cuLibraryGetKernel)>("cuLibraryGetKernel"), with_variable);
  };
  static auto* const plain = load(driver().cuLibraryLoadData, driver().cuLibraryGetKernel, false);
  static auto* const served = load_as_program(false);
  static auto* const with_variable = load_as_program(true);
  counters["plain_us"] = microseconds_a_launch([] { launch(plain, plain_launch); });
  counters["api_us"] = microseconds_a_launch([] { packed.launch({}, 0); });
  counters["adapter_us"] = microseconds_a_launch([] { launch(served, programs_launch); });
  counters["variable_us"] = microseconds_a_launch([] { launch(with_variable, programs_launch); });
}

/// A token is 100 empty kernels and a wait, so the host's thread is all that limits it.
void serve_during_warm_up(Counters& counters, const std::string& path) {
  const ScopedContext context(0);
  const kpack::Kernel kernel = kpack::Loader({.cache_disable = true}).open_code(kTinyPtx).kernel("tiny");
  const auto tokens_a_second = [&] {
    double tokens = 0;
    for (const Clock::time_point end = Clock::now() + std::chrono::seconds(1); Clock::now() < end; ++tokens) {
      for (int i = 0; i < 100; ++i) kernel.launch({}, 0);
      synchronise();
    }
    return tokens;
  };
  counters["alone"] = tokens_a_second();
  const TemporaryDirectory cache;
  const kpack::Warmup warmup = kpack::Loader({.cache_dir = cache.path(), .policy = "ptx"}).open(path).warm_up();
  counters["beside"] = tokens_a_second();
}

}  // namespace

void add_gpu_benchmarks(const std::string& path) {
  add("gpu_first_launch", 60, [=](Counters& counters) { first_launch<Encoding::kZstd>(counters, path); });
  add("gpu_first_delta", 60, [=](Counters& counters) { first_launch<Encoding::kZstdDelta>(counters, path); });
  add("gpu_launch", 201, compare_launches);
  add("gpu_serving", 5, [=](Counters& counters) { serve_during_warm_up(counters, path); });
}

}  // namespace kpk::bench
