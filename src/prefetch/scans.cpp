#include "prefetch/scans.hpp"

namespace kpk {
namespace {

struct Scans {
  std::function<void(size_t)> scan;
  std::function<void()> then;
  std::atomic<size_t> left;

  void run(size_t index) {
    std::exception_ptr failure;
    try {
      scan(index);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    if (--left == 0) then();
    if (failure) std::rethrow_exception(failure);
  }
};

}  // namespace

void run_scans(Engine& engine, const std::vector<uint64_t>& memory, Priority priority, std::function<void(size_t)> scan,
               std::function<void()> then) {
  if (memory.empty()) {
    then();
    return;
  }
  const std::shared_ptr<Scans> scans(new Scans{std::move(scan), std::move(then), memory.size()});
  for (size_t i = 0; i < memory.size(); ++i) {
    engine.post({.run = [scans, i] { scans->run(i); }, .memory = memory[i], .activity = "searching the program's code"},
                priority);
  }
}

}  // namespace kpk
