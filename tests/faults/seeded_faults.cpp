// Rounds of look-ups and warm-ups while workers are killed, stopped and starved, files fail, threads are refused and
// descriptors run out. After each round the same loader must give every kernel. TEST_FAULTS says how many faults to
// make, and TEST_SEED where to start. A seed fixes a round's settings and steps and the series of chances, but not
// which thread meets which.

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <map>
#include <mutex>
#include <random>

#include "api/api_fixture.hpp"
#include "faults/injection.hpp"
#include "helpers/balance.hpp"
#include "os/process.hpp"
#include "store/entry.hpp"

namespace kpk::test {
namespace {

enum Fault : uint8_t { kKill, kStop, kStarve, kFile, kThread, kDescriptors, kFaultKinds };
constexpr std::array kFaultNames{"workers killed",    "workers stopped", "workers starved",
                                 "file calls failed", "threads refused", "lacks of descriptors"};
constexpr uint32_t kKernels = 3;
#ifdef KPK_TEST_SANITIZED
constexpr bool kCanLackDescriptors = false;  // A sanitizer opens a pipe to find out whether memory can be read.
#else
constexpr bool kCanLackDescriptors = true;
#endif

std::array<std::atomic<uint64_t>, kFaultKinds> made{};
std::array<std::atomic<unsigned>, kFaultKinds> percent{};
std::atomic<uint64_t> draws = 0;

uint64_t draw() { return hash128(cat(draws++)).low; }

bool happens(Fault fault) {
  if (draw() % 100 >= percent[fault]) return false;
  ++made[fault];
  return true;
}

int fail_at_random(std::string_view /*function*/) {
  constexpr std::array kCodes{EIO, ENOSPC, EMFILE, ESTALE, ENOENT, ENOLCK, EACCES, ENOMEM};
  return happens(kFile) ? kCodes[draw() % kCodes.size()] : 0;
}

std::mutex harmed_mutex;
std::vector<int> harmed;

/// Workers outlive a round, so one that has been stopped or starved may fail a unit of the next.
bool has_harmed_worker() {
  const std::lock_guard lock(harmed_mutex);
  std::erase_if(harmed, [](int worker) { return kill(worker, 0) != 0; });
  return !harmed.empty();
}

bool harm_at_random(int worker) {
  const std::lock_guard lock(harmed_mutex);
  if (happens(kStop)) return kill(harmed.emplace_back(worker), SIGSTOP) == 0;
  if (happens(kKill)) {
    kill(worker, SIGKILL);
  } else if (happens(kStarve)) {
    const rlimit little{draw() % (12 * kMiB), RLIM_INFINITY};
    prlimit(harmed.emplace_back(worker), RLIMIT_DATA, &little, nullptr);
  }
  return false;
}

/// While it lives, the process can open nothing.
class NoDescriptors {
 public:
  NoDescriptors() {
    getrlimit(RLIMIT_NOFILE, &usual_);
    const rlimit standard_streams{3, usual_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &standard_streams);
  }
  ~NoDescriptors() { setrlimit(RLIMIT_NOFILE, &usual_); }
  NoDescriptors(const NoDescriptors&) = delete;
  NoDescriptors& operator=(const NoDescriptors&) = delete;

 private:
  rlimit usual_{};
};

uint64_t number_from(const char* variable, uint64_t usual) {
  return parse_number(environment_variable(variable).value_or("")).value_or(usual);
}

class SeededFaults : public ApiTest {
 protected:
  /// Kernel i has i + 1 parameters. They are instances of one template, and the first is long enough to make a start
  /// count as cold, so look-ups cause guesses.
  static std::string module_text(uint32_t first, uint32_t count) {
    std::string text = kPtxHeader;
    for (uint32_t i = first; i < first + count; ++i) {
      std::string parameters = ".param .u64 out";
      for (uint32_t more = 0; more < i; ++more) parameters += cat(", .param .u32 p", more);
      text += replace_all(kernel_ptx(cat("_Z1kILi", i, "EEvPj"), busy_work(i == 0 ? 300 : 10)), ".param .u64 out",
                          parameters);
    }
    return text;
  }

  static std::map<std::string, std::string> cubins_in(const std::string& folder) {
    std::map<std::string, std::string> cubins;
    for (const std::string& file : entries_in(folder)) {
      if (file.ends_with(".kpe")) cubins[std::string(base_name(file))] = decode_entry(read_file(file));
    }
    return cubins;
  }

  /// A look-up may fail only if a worker has been harmed or cannot be started, and then says so.
  static void look_up(const kpack::Package& package, uint32_t kernel, bool may_fail) {
    try {
      EXPECT_EQ(package.kernel(cat("k<", kernel, '>')).info().parameter_count, kernel + 1);
    } catch (const kpack::Error& error) {
      EXPECT_TRUE(may_fail) << error.what();
      EXPECT_THAT(error.what(),
                  testing::ContainsRegex(cat("cannot compile k<", kernel, "> in m.cu: .*(memory|crashed|open files)")));
    }
  }

  /// After the faults have ended. A try may still join a compile that has met one, or use up a harmed worker. Only
  /// a crash lasts, since a starved worker's cannot be told from one that the PTX has caused.
  static void expect_recovery(const kpack::Package& package, uint32_t kernel, bool is_isolated,
                              bool were_workers_harmed) {
    constexpr int kMostWorkers = 16;
    std::string outcome;
    for (int tries = is_isolated ? kMostWorkers + 1 : 1; tries > 0 && outcome != "no error"; --tries)
      outcome = error_of([&] { package.kernel(cat("k<", kernel, '>')); });
    if (!were_workers_harmed || !contains(outcome, "crashed")) {
      EXPECT_EQ(outcome, "no error");
    }
  }

  void run_round(uint64_t seed) {
    SCOPED_TRACE(cat("TEST_SEED=", seed));
    std::mt19937_64 random(seed);
    const TemporaryDirectory folder;
    const bool is_isolated = random() % 4 != 0;
    options = {.cache_dir = folder.path(), .jobs = std::array{1U, 2U, 3U, 16U}[random() % 4], .compiler = "nvptx"};
    options.settings = {{"isolation", is_isolated ? "process" : "thread"}};
    draws = seed << 20;
    for (const Fault fault : {kKill, kStop, kStarve}) percent[fault] = random() % 2 == 1 && is_isolated ? 40U : 0U;
    percent[kFile] = random() % 2 * 2;
    percent[kThread] = std::array{0, 0, 30, 100}[random() % 4];
    percent[kDescriptors] = random() % 2 * 40;
    // A crash note that could not be removed sends its unit to a worker even on threads.
    const bool uses_workers = is_isolated || percent[kFile] > 0;
    const bool harms_workers =
        uses_workers && (has_harmed_worker() || percent[kKill] + percent[kStop] + percent[kStarve] > 0);
    const bool may_fail = harms_workers || (is_isolated && percent[kDescriptors] > 0);
    {
      const kpack::Package package = open(modules);
      inject(kInjection);
      for (int step = 0; step < 5; ++step) {
        const uint64_t choice = random() % 6;
        std::optional<NoDescriptors> shortage;
        if (kCanLackDescriptors && happens(kDescriptors)) shortage.emplace();
        if (choice == 0) package.warm_up();
        if (choice == 1) package.warm_up({.kernels = {"*"}}).cancel();
        if (choice > 1) look_up(package, static_cast<uint32_t>(random() % kKernels), may_fail);
      }
      inject(nullptr);
      for (uint32_t kernel = 0; kernel < kKernels; ++kernel)
        expect_recovery(package, kernel, is_isolated || harms_workers, harms_workers);
    }
    packages.clear();
    for (const auto& [name, cubin] : cubins_in(folder.path())) EXPECT_TRUE(cubin == right_cubins.at(name)) << name;
    // Whatever the faults have left in the cache does the next start no harm.
    if (seed % 8 == 0) look_up(open(modules), static_cast<uint32_t>(random() % kKernels), has_harmed_worker());
  }

  const std::vector<Module> modules{make_module("m.cu", module_text(0, kKernels)),
                                    make_module("unused.cu", module_text(kKernels, 1))};
  static inline const Injection* const kInjection =
      new Injection{fail_at_random, [] { return happens(kThread); }, harm_at_random};
  std::map<std::string, std::string> right_cubins;
};

TEST_F(SeededFaults, GiveNoWrongKernelHangOrLeak) {
  const Balance balance(Balance::Front::kApi);
  open(modules).load();
  right_cubins = cubins_in(cache.path());
  const int libraries = fake::record().live_libraries;

  // Of each kind, so that the frequent ones do not make up the number.
  const uint64_t wanted = number_from("TEST_FAULTS", 200 / KPK_TEST_STRIDE) / kFaultKinds;
  const uint64_t first = number_from("TEST_SEED", 0);
  uint64_t seed = first;
  const auto possible = std::span(made).first(kCanLackDescriptors ? kFaultKinds : kDescriptors);
  for (; !HasFailure() && std::ranges::any_of(possible, [&](const auto& count) { return count < wanted; }); ++seed) {
    run_round(seed);
    if (seed % 100 == 99) {
      EXPECT_EQ(balance.leftovers(), "") << "after seed " << seed;
    }
  }
  EXPECT_EQ(balance.leftovers(), "");
  EXPECT_EQ(fake::record().live_libraries, libraries);
  std::cout << seed - first << " rounds\n";
  for (size_t kind = 0; kind < kFaultKinds; ++kind) std::cout << made[kind] << ' ' << kFaultNames[kind] << '\n';
}

}  // namespace
}  // namespace kpk::test
