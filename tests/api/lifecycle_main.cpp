// Ends, or forks, in the middle of a compile. Usage: HOW=return|exit|... PACKAGE=x.kpk DELAY_US=n lifecycle
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <kpack/kpack.hpp>
#include <thread>

#include "helpers/balance.hpp"

namespace {

std::string setting(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::atomic<bool> is_destroyed = false;

bool holds_a_lock_file() {
  return std::ranges::any_of(std::filesystem::directory_iterator("/proc/self/fd"), [](const auto& entry) {
    std::error_code ignored;
    return std::filesystem::read_symlink(entry, ignored).string().find(".lock") != std::string::npos;
  });
}

/// Returns while a worker is inside the compiler.
kpack::Warmup start_compiling() {
  const kpack::Warmup warmup =
      kpack::Loader().open(setting("PACKAGE")).warm_up({.kernels = {"*"}, .arch = "sm_90"}, [](const kpack::Progress&) {
        if (is_destroyed) std::abort();
      });
  while (warmup.progress().compiling_count == 0) std::this_thread::yield();
  usleep(std::stoi(setting("DELAY_US")));
  if (warmup.progress().done != 0) throw std::runtime_error("the compile was over too soon");
  return warmup;
}

kpack::Warmup* left_running = nullptr;
void leave_running() { left_running = new kpack::Warmup(start_compiling()); }

std::optional<kpack::Warmup> destroyed_after_main;

[[gnu::constructor]] void before_main() {
  if (setting("HOW") == "static-constructor") leave_running();
}

/// Its destructor runs after kpack's own handler for exit, which is registered later.
struct LateUser {
  std::optional<kpack::Package> package;

  ~LateUser() {
    if (package && package->kernel("k1").info().parameter_count != 1) std::abort();
  }
} late_user;

/// Uses a loader in each way and releases it in the middle of its work.
int use_and_release() {
  const kpk::test::Balance balance(kpk::test::Balance::Front::kApi);
  {
    const auto on_log = [](int /*level*/, std::string_view /*line*/) {
      if (is_destroyed) std::abort();
    };
    const kpack::Package package = kpack::Loader({.log = "debug", .on_log = on_log}).open(setting("PACKAGE"));
    const kpack::Warmup cancelled = package.warm_up({}, [](const kpack::Progress&) {});
    package.kernel("k0");
    cancelled.cancel();
    package.warm_up();
    package.kernel("k1");
  }
  is_destroyed = true;
  const std::string left = balance.leftovers();
  std::cerr << left;
  return left.empty() ? 0 : 1;
}

/// In a child, which cannot use the driver's compiler, and so finishes only if its parent compiles every unit for it.
bool finishes_or_says_why(const kpack::Warmup& warmup) {
  try {
    warmup.wait();
  } catch (const kpack::Error& error) {
    return std::string_view(error.what()).find("does not work in a child") != std::string_view::npos;
  }
  return true;
}

int fork_and_wait(bool child_compiles) {
  const kpack::Warmup warmup = start_compiling();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    if (holds_a_lock_file()) std::abort();
    if (!child_compiles) std::exit(0);
    if (setting("KPACK_COMPILER") == "driver") return finishes_or_says_why(warmup) ? 0 : 1;
    warmup.wait();
    return warmup.progress().ready != 0 ? 0 : 1;
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0 ? 0 : 1;
}

/// The thread is inside kpack for nearly all of the time until the signal comes.
[[noreturn]] void exit_in_handler() {
  const kpack::Warmup warmup = start_compiling();
  std::signal(SIGALRM, [](int /*signal*/) { std::exit(0); });  // NOLINT(bugprone-signal-handler)
  ualarm(500, 0);
  while (true) warmup.progress();
}

/// Looks up a kernel in each of two lives of the package, with one loader.
int open_twice() {
  const kpack::Loader loader;
  for (int life = 0; life < 2; ++life) loader.open(setting("PACKAGE")).kernel("k0");
  return 0;
}

/// Forks when it is told to, and then says so.
int fork_on_request() {
  const kpack::Warmup warmup = kpack::Loader().open(setting("PACKAGE")).warm_up({.kernels = {"*"}, .arch = "sm_90"});
  std::cin.ignore();
  if (fork() == 0) _exit(0);
  std::cout << "forked\n" << std::flush;
  std::cin.ignore();
  return 0;
}

}  // namespace

int main() try {
  const std::string how = setting("HOW");
  if (how == "return") {
    leave_running();
  } else if (how == "exit-from-thread") {
    std::thread([] {
      leave_running();
      std::exit(0);
    }).join();
  } else if (how == "destroy") {
    start_compiling();
    is_destroyed = true;
    usleep(2000);
  } else if (how == "static-destructor") {
    destroyed_after_main = start_compiling();
  } else if (how == "cold-static-destructor") {
    late_user.package = kpack::Loader().open(setting("PACKAGE"));
    late_user.package->kernel("k0");
    return 0;
  } else if (how == "exit-in-handler") {
    exit_in_handler();
  } else if (how == "open-twice") {
    return open_twice();
  } else if (how == "fork-on-request") {
    return fork_on_request();
  } else if (how == "release") {
    return use_and_release();
  } else if (how == "fork-exit" || how == "fork-compile") {
    return fork_and_wait(how == "fork-compile");
  }
  return left_running != nullptr || how == "destroy" || destroyed_after_main ? 0 : 2;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
