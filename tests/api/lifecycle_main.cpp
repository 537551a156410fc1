// Ends, or forks, in the middle of a compile. Usage: HOW=return|exit|... PACKAGE=x.kpk DELAY_US=n lifecycle
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <kpack/kpack.hpp>
#include <thread>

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

int fork_and_wait(bool child_compiles) {
  const kpack::Warmup warmup = start_compiling();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    if (holds_a_lock_file()) std::abort();
    if (!child_compiles) std::exit(0);
    warmup.wait();
    return warmup.progress().ready != 0 ? 0 : 1;
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0 ? 0 : 1;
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
  } else if (how == "fork-exit" || how == "fork-compile") {
    return fork_and_wait(how == "fork-compile");
  }
  return left_running != nullptr || how == "destroy" || destroyed_after_main ? 0 : 2;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
