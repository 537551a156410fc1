#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "engine/scheduler.hpp"
#include "helpers/helpers.hpp"

namespace kpk::test {
namespace {

/// Tasks note their start, and then wait at the gate.
class Executors : public testing::Test {
 protected:
  void TearDown() override {
    gate.open();
    eventually([&] { return ended == tasks.size(); });
  }

  Task& add(const std::string& name, Priority priority, uint64_t memory = 0, unsigned max_threads = 1,
            double cost = 1) {
    auto task = tasks.emplace_back(std::make_shared<Task>());
    task->run = [this, name, action = before_gate](Worker&) {
      action();
      started.add(name);
      gate.pass();
      ++ended;
    };
    task->priority = priority;
    task->budget = budget;
    task->is_outside_budget = is_outside_budget;
    task->memory = memory;
    task->max_threads = max_threads;
    task->cost = cost;
    task->yields = priority == Priority::kBackground;
    task->quick = cost == 0;
    const Lock lock(schedule_mutex);
    scheduler.submit(*executor, task);
    return *task;
  }

  /// Waits for that many, and gives any others a fair chance to start wrongly.
  void expect_running(int count) {
    eventually([&] { return gate.arrivals() >= count; });
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    EXPECT_EQ(gate.arrivals(), count);
  }

  Scheduler& scheduler = Scheduler::of_process();
  Executor* executor = &scheduler.compute();
  Budget budget;
  bool is_outside_budget = false;
  std::function<void()> before_gate = [] {};
  Gate gate;
  Lines started;
  std::atomic<size_t> ended = 0;
  std::vector<std::shared_ptr<Task>> tasks;
};

TEST_F(Executors, NeededWorkGoesInOrderAndBeforeTheBackground) {
  add("first", Priority::kNeeded);
  add("background", Priority::kBackground);
  add("second", Priority::kNeeded);
  add("third", Priority::kNeeded);
  expect_running(1);
  TearDown();
  EXPECT_THAT(started.all(), ElementsAre("first", "second", "third", "background"));
}

TEST_F(Executors, TheThreadThatHasCompiledForDemandStandsByForTheNextWhileOthersDoTheBackground) {
  budget.jobs = 4;
  const auto threads = std::make_shared<Lines>();
  before_gate = [threads] { threads->add(cat(gettid())); };
  gate.open();
  for (const Priority priority : {Priority::kDemand, Priority::kBackground, Priority::kDemand}) {
    add("any", priority);
    eventually([&] { return tasks.back().use_count() == 1; });
  }
  const Names ran_on = threads->all();
  EXPECT_NE(ran_on.at(0), ran_on.at(1));
  EXPECT_EQ(ran_on.at(0), ran_on.at(2));
}

TEST_F(Executors, DemandStartsWhileEveryWorkerAndAllSpareMemoryAreTaken) {
  budget = {2, 400};
  for (const char* name : {"a", "b", "c"}) add(name, Priority::kBackground, 150);
  expect_running(2);
  add("demand", Priority::kDemand, 1000);
  expect_running(3);
  EXPECT_EQ(started.all().back(), "demand");
}

TEST_F(Executors, TasksAreAdmittedByMemoryWithAQuarterKeptForDemand) {
  budget = {8, 400};
  for (const char* name : {"a", "b", "c", "d"}) add(name, Priority::kNeeded, 100);
  expect_running(3);
  add("fits the reserve", Priority::kDemand, 100);
  add("does not", Priority::kDemand, 100);
  expect_running(4);
  EXPECT_EQ(started.all().back(), "fits the reserve");
}

TEST_F(Executors, TasksOutsideTheBudgetNeitherWaitNorHoldOthersUp) {
  is_outside_budget = true;
  for (const char* name : {"a", "b", "c"}) add(name, Priority::kDemand);
  expect_running(3);
  is_outside_budget = false;
  for (const char* name : {"fits", "does not"}) add(name, Priority::kNeeded);
  expect_running(4);
  EXPECT_EQ(started.all().back(), "fits");
  is_outside_budget = true;
  add("beside a full budget", Priority::kDemand);
  expect_running(5);
}

TEST_F(Executors, ATaskLargerThanTheBudgetRunsAlone) {
  budget = {8, 100};
  add("huge", Priority::kNeeded, 1000);
  add("small", Priority::kNeeded, 1);
  expect_running(1);
}

TEST_F(Executors, ALargeUnitGetsSeveralThreadsWhichCountAgainstTheBudget) {
  budget.jobs = 4;
  const Task& large = add("large", Priority::kNeeded, 0, 3, 100);
  expect_running(1);
  EXPECT_EQ(large.threads, 3U);
  for (const char* name : {"a", "b"}) add(name, Priority::kNeeded);
  expect_running(2);
}

TEST_F(Executors, LookUpsThatAreAboutToEndCostALargeUnitNoThreads) {
  budget.jobs = 4;
  for (const char* name : {"a", "b", "c"}) add(name, Priority::kNeeded, 0, 1, 0);
  expect_running(3);
  const Task& large = add("large", Priority::kNeeded, 0, 22, 100);
  expect_running(4);
  EXPECT_EQ(large.threads, 4U);
}

TEST_F(Executors, WithEveryCpuInTheBudgetALargeUnitsThreadsHoldNoOtherBack) {
  budget = {.jobs = 4, .cpus = 4};
  const Task& large = add("large", Priority::kNeeded, 0, 22, 100);
  expect_running(1);
  const Task& small = add("small", Priority::kNeeded, 0, 22, 1);
  for (const char* name : {"a", "b", "c"}) add(name, Priority::kNeeded);
  expect_running(4);
  EXPECT_EQ(large.threads + large.grant.spare_threads, 4U);
  EXPECT_EQ(small.threads + small.grant.spare_threads, 1U);
}

TEST_F(Executors, TheBackgroundHoldsBackWhileAKernelIsAwaited) {
  budget = {.jobs = 4, .jobs_beside_program = 2};
  add("awaited", Priority::kDemand);
  for (const char* name : {"a", "b", "c"}) add(name, Priority::kBackground);
  std::this_thread::sleep_for(3 * Activity::kPeriod);
  expect_running(2);

  const auto jobs = [&] {
    const Lock lock(schedule_mutex);
    return executor->background_jobs();
  };
  // The ETA learns of it only when the program is busy.
  for (const auto end = Clock::now() + std::chrono::minutes(1); jobs() != 2;) ASSERT_LT(Clock::now(), end);
  eventually([&] { return jobs() == UINT32_MAX; });
}

TEST_F(Executors, TheBackgroundTakesEveryCpuOfAnIdleProgram) {
  budget = {.jobs = 4, .jobs_beside_program = 1};
  for (const char* name : {"a", "b", "c", "d"}) add(name, Priority::kBackground);
  expect_running(4);
}

TEST(Activity, TheProgramIsBusyByTheCpuTimeOfItsOwnThreads) {
  Activity activity;
  Clock::time_point now = Clock::now();
  const auto state_at = [&](double seconds) {
    return activity.update(now += Activity::kPeriod, [&] { return Seconds(seconds); });
  };
  EXPECT_EQ(state_at(0), Activity::State::kUnknown);
  EXPECT_EQ(state_at(0.03), Activity::State::kBusy);
  EXPECT_EQ(state_at(0.05), Activity::State::kIdle);
}

TEST_F(Executors, ForkWaitsForTheRunningTaskAndNoOther) {
  add("running", Priority::kNeeded);
  expect_running(1);
  add("queued", Priority::kNeeded);
  const std::jthread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    gate.open();
  });
  const pid_t child = fork();
  if (child == 0) _exit(static_cast<int>(ended));
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(WEXITSTATUS(status), 1);
}

TEST_F(Executors, ForkPassesATaskThatOnlyWaitsAndTheChildRunsItAgain) {
  const pid_t parent = getpid();
  Gate waiting;
  before_gate = [&] {
    if (getpid() == parent) allow_fork([&] { waiting.pass(); });
  };
  gate.open();
  add("waits", Priority::kNeeded);
  eventually([&] { return waiting.arrivals() == 1; });
  const pid_t child = fork();
  if (child == 0) {
    const Lock lock(schedule_mutex);
    _exit(scheduler.wait([&] { return ended == 1; }, Clock::now() + std::chrono::minutes(1)) ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(ended, 0U);
  waiting.open();
  TearDown();
}

TEST_F(Executors, WorkThatOnlyWaitsTakesNoCpuFromTheOtherExecutor) {
  add("compile", Priority::kDemand);
  executor = &scheduler.io();
  add("upload", Priority::kDemand);
  expect_running(2);
}

}  // namespace
}  // namespace kpk::test
