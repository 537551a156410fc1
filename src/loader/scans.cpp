#include "loader/scans.hpp"

namespace kpk {
namespace {

struct Scans {
  Engine& engine;
  std::function<void(size_t)> scan;
  std::function<void()> then;
  std::atomic<size_t> left;
  std::shared_ptr<UnitStatus> status;

  void attempt(const std::function<void()>& action) const {
    try {
      action();
    } catch (const std::exception& error) {
      engine.log().warn("cannot compile ahead of the program: ", error.what());
    }
  }

  void run(size_t index) {
    attempt([&] { scan(index); });
    if (--left > 0) return;
    attempt(then);
    Lock lock(schedule_mutex);
    status->state = UnitStatus::State::kCached;
    lock.unlock();
    engine.publisher().republish();
  }
};

}  // namespace

void run_scans(Engine& engine, const std::vector<uint64_t>& memory, Priority priority, std::function<void(size_t)> scan,
               std::function<void()> then) {
  if (memory.empty()) {
    then();
    return;
  }
  const std::shared_ptr<Scans> scans(new Scans{
      engine, std::move(scan), std::move(then), memory.size(),
      std::make_shared<UnitStatus>(UnitStatus{
          .counted = false, .state = UnitStatus::State::kQueued, .needed = priority != Priority::kBackground})});
  const Lock lock(schedule_mutex);
  engine.tracker().add(scans->status);
  for (size_t i = 0; i < memory.size(); ++i) {
    auto task = std::make_shared<Task>();
    task->run = [scans, i](Worker& /*worker*/) { scans->run(i); };
    task->priority = priority;
    task->memory = memory[i];
    task->budget = engine.settings().budget;
    engine.scheduler().submit(engine.scheduler().compute(), std::move(task));
  }
}

}  // namespace kpk
