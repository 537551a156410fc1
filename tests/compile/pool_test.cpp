#include "compile/pool.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "compile/job.hpp"
#include "helpers/helpers.hpp"
#include "support/memory.hpp"

namespace kpk::test {
namespace {

int own_niceness() { return getpriority(PRIO_PROCESS, 0); }

/// Tasks note their start, and then wait at the gate.
class PoolTest : public testing::Test {
 protected:
  void TearDown() override {
    gate.open();
    eventually([&] { return ended == tasks.size(); });
  }

  Task& add(const std::string& name, Priority priority, uint64_t memory = 0, unsigned max_threads = 1,
            double cost = 1) {
    auto task = tasks.emplace_back(std::make_shared<Task>());
    task->run = [this, name, action = before_gate](Task&) {
      action();
      started.add(name + (own_niceness() == kLowestPriority ? " (low)" : ""));
      gate.pass();
      ++ended;
    };
    task->priority = priority;
    task->budget = budget;
    task->memory = memory;
    task->max_threads = max_threads;
    task->cost = cost;
    task->gives_way = priority == Priority::kBackground;
    task->quick = cost == 0;
    Pool::Lock lock = Pool::get().lock();
    task->order = Pool::get().next_order(lock);
    Pool::get().submit(lock, task);
    return *task;
  }

  /// Waits for that many, and gives any others a fair chance to start wrongly.
  void expect_running(int count) {
    eventually([&] { return gate.arrivals() >= count; });
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    EXPECT_EQ(gate.arrivals(), count);
  }

  Budget budget;
  std::function<void()> before_gate = [] {};
  Gate gate;
  Lines started;
  std::atomic<size_t> ended = 0;
  std::vector<std::shared_ptr<Task>> tasks;
};

TEST_F(PoolTest, NeededWorkGoesInOrderAndBeforeTheBackground) {
  add("first", Priority::kNeeded);
  add("background", Priority::kBackground);
  add("second", Priority::kNeeded);
  add("third", Priority::kNeeded);
  expect_running(1);
  TearDown();
  EXPECT_THAT(started.all(), ElementsAre("first", "second", "third", "background (low)"));
}

TEST_F(PoolTest, DemandStartsAtNormalPriorityWhileEveryWorkerAndAllSpareMemoryAreTaken) {
  budget = {2, 400};
  for (const char* name : {"a", "b", "c"}) add(name, Priority::kBackground, 150);
  expect_running(2);
  add("demand", Priority::kDemand, 1000);
  expect_running(3);
  EXPECT_EQ(started.all().back(), "demand");
}

TEST_F(PoolTest, TasksAreAdmittedByMemoryWithAQuarterKeptForDemand) {
  budget = {8, 400};
  for (const char* name : {"a", "b", "c", "d"}) add(name, Priority::kNeeded, 100);
  expect_running(3);
  add("fits the reserve", Priority::kDemand, 100);
  add("does not", Priority::kDemand, 100);
  expect_running(4);
  EXPECT_EQ(started.all().back(), "fits the reserve");
}

TEST_F(PoolTest, ATaskLargerThanTheBudgetRunsAlone) {
  budget = {8, 100};
  add("huge", Priority::kNeeded, 1000);
  add("small", Priority::kNeeded, 1);
  expect_running(1);
}

TEST_F(PoolTest, ALargeUnitGetsSeveralThreadsWhichCountAgainstTheBudget) {
  budget.jobs = 4;
  const Task& large = add("large", Priority::kNeeded, 0, 3, 100);
  expect_running(1);
  EXPECT_EQ(large.threads, 3U);
  for (const char* name : {"a", "b"}) add(name, Priority::kNeeded);
  expect_running(2);
}

TEST_F(PoolTest, LookUpsThatAreAboutToEndCostALargeUnitNoThreads) {
  budget.jobs = 4;
  for (const char* name : {"a", "b", "c"}) add(name, Priority::kNeeded, 0, 1, 0);
  expect_running(3);
  const Task& large = add("large", Priority::kNeeded, 0, 22, 100);
  expect_running(4);
  EXPECT_EQ(large.threads, 4U);
}

TEST_F(PoolTest, WithEveryCpuInTheBudgetALargeUnitsThreadsHoldNoOtherBack) {
  budget = {.jobs = 4, .cpus = 4};
  const Task& large = add("large", Priority::kNeeded, 0, 22, 100);
  expect_running(1);
  const Task& small = add("small", Priority::kNeeded, 0, 22, 1);
  for (const char* name : {"a", "b", "c"}) add(name, Priority::kNeeded);
  expect_running(4);
  EXPECT_EQ(large.threads + large.spare_threads, 4U);
  EXPECT_EQ(small.threads + small.spare_threads, 1U);
}

TEST_F(PoolTest, TheBackgroundHoldsBackWhileAKernelIsAwaited) {
  budget = {.jobs = 4, .jobs_beside_program = 2};
  add("awaited", Priority::kDemand);
  for (const char* name : {"a", "b", "c"}) add(name, Priority::kBackground);
  std::this_thread::sleep_for(3 * Activity::kPeriod);
  expect_running(2);

  const auto jobs = [] {
    Pool::Lock lock = Pool::get().lock();
    return Pool::get().background_jobs(lock);
  };
  // The ETA learns of it only when the program is busy.
  for (const auto end = Clock::now() + std::chrono::minutes(1); jobs() != 2;) ASSERT_LT(Clock::now(), end);
  eventually([&] { return jobs() == UINT32_MAX; });
}

TEST_F(PoolTest, AJobForLaterGivesWayAndOneForSoonDoesNot) {
  budget = {.jobs = 4, .jobs_beside_program = 1};
  add("awaited", Priority::kDemand);
  expect_running(1);
  const auto context = std::make_shared<JobContext>(CacheOptions{}, budget, Log());
  const auto want = [&](Wants& wants) {
    const auto read_text = [] { return SharedBytes::own(module_ptx({"k"})); };
    auto job = std::make_shared<Job>(context, Job::Spec{.options = {{90}, {}, {"k"}}, .read_text = read_text});
    wants.add(job, Priority::kBackground);
    return job;
  };
  Wants soon;
  const auto expected = want(soon);
  eventually([&] { return expected->entry() != nullptr; });

  Wants later(Wants::Use::kLater);
  const auto unexpected = want(later);
  std::this_thread::sleep_for(3 * Activity::kPeriod);
  EXPECT_EQ(unexpected->entry(), nullptr);
  gate.open();
  eventually([&] { return unexpected->entry() != nullptr; });
}

TEST_F(PoolTest, TheBackgroundTakesEveryCpuOfAnIdleProgram) {
  budget = {.jobs = 4, .jobs_beside_program = 1};
  for (const char* name : {"a", "b", "c", "d"}) add(name, Priority::kBackground);
  expect_running(4);
}

// The workers' time is made up, so that the rest is what the test chooses however loaded the machine is.
TEST(Activity, TheProgramIsBusyByTheCpuTimeThatIsNotTheWorkers) {
  Activity activity;
  const auto state_at = [&](Seconds of_program) {
    std::this_thread::sleep_for(Activity::kPeriod);
    return activity.update([&] { return process_cpu_time() - of_program; });
  };
  EXPECT_EQ(state_at(Seconds(0)), Activity::State::kUnknown);
  EXPECT_EQ(state_at(Seconds(100)), Activity::State::kBusy);
  EXPECT_EQ(state_at(Seconds(100)), Activity::State::kIdle);
}

/// A page in the middle of 8 MiB that the calling thread has used and freed.
void* leave_garbage() {
  std::string(16 * kMiB, 'x').clear();  // From now on glibc keeps blocks of this size in the heap.
  const auto page = static_cast<uintptr_t>(getpagesize());
  const std::string freed(8 * kMiB, 'x');
  return std::bit_cast<void*>((std::bit_cast<uintptr_t>(freed.data()) + 9 * kMiB / 2) / page * page);
}

class WorkerHeap : public PoolTest {
 protected:
  void SetUp() override {
#ifdef KPK_TEST_SANITIZED
    GTEST_SKIP() << "a sanitizer has its own heap";
#endif
    before_gate = [this] { garbage = leave_garbage(); };
  }

  std::atomic<void*> garbage = nullptr;
};

TEST_F(WorkerHeap, ItsFreeEndIsGivenBackAndWhatIsInUseStays) {
  const Thread worker("test", [] {
    const std::string kept(100'000, 'k');
    void* const page = leave_garbage();
    EXPECT_TRUE(is_resident(page));
    release_thread_memory(256 * kMiB);
    EXPECT_FALSE(is_resident(page));
    EXPECT_EQ(kept, std::string(100'000, 'k'));
  });
}

TEST_F(WorkerHeap, ItIsGivenBackWhenTheWorkerLeaves) {
  add("small for the budget", Priority::kNeeded, 256 * kMiB);
  expect_running(1);
  EXPECT_TRUE(is_resident(garbage));
  gate.open();
  eventually([&] { return !is_resident(garbage); });
}

TEST_F(WorkerHeap, ItIsGivenBackBeforeTheNextTaskAfterALargeOne) {
  budget.memory = kGiB;
  add("large", Priority::kNeeded, 256 * kMiB);
  expect_running(1);
  EXPECT_TRUE(is_resident(garbage));
  before_gate = [this] { EXPECT_FALSE(is_resident(garbage)); };
  add("next", Priority::kNeeded);
}

TEST_F(PoolTest, ForkWaitsForTheRunningTaskAndNoOther) {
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

/// The job's first attempt is held up as it reads its text.
class JobTest : public testing::Test {
 protected:
  void TearDown() override {
    gate.open();
    Pool::Lock lock = Pool::get().lock();
    job->close(lock);
    Pool::get().wait(lock, [&] { return job->is_idle(lock); });
  }

  SharedBytes read_text() {
    if (++attempts == 1) gate.pass();
    if (out_of_memory.exchange(false)) throw std::bad_alloc();
    nicenesses.add(cat(own_niceness()));
    return SharedBytes::own(module_ptx({"k"}));
  }

  void start_in_background() {
    Pool::Lock lock = Pool::get().lock();
    job->want(lock, Priority::kBackground);
    lock.unlock();
    eventually([&] { return gate.arrivals() == 1; });
  }

  Gate gate;
  Lines nicenesses;
  std::atomic<int> attempts = 0;
  std::atomic<bool> out_of_memory = false;
  std::shared_ptr<Job> job = std::make_shared<Job>(
      std::make_shared<JobContext>(CacheOptions{}, Budget{}, Log()),
      Job::Spec{.options = {{90}, {}, {"k"}}, .read_text = [this] { return read_text(); }, .module = "m"});
};

TEST_F(JobTest, WhoeverWaitsIsNotLeftBehindALowPriorityWorker) {
  start_in_background();
  EXPECT_FALSE(job->poll());
  // With the privilege the worker is promoted. Without, there is a second attempt, which needs no gate.
  if (geteuid() == 0) gate.open();
  EXPECT_THAT(job->wait(), Not(IsEmpty()));
  EXPECT_THAT(nicenesses.all(), Contains(cat(own_niceness())));
}

TEST_F(JobTest, WithoutPrivilegeTheWaiterGetsAnAttemptOfItsOwn) {
  const uid_t user = geteuid();
  constexpr uid_t kNobody = 65534;
  ASSERT_TRUE(user != 0 || seteuid(kNobody) == 0);
  start_in_background();
  EXPECT_THAT(job->wait(), Not(IsEmpty()));
  EXPECT_EQ(attempts, 2);
  ASSERT_EQ(seteuid(user), 0);
}

TEST_F(JobTest, ACompileThatWasStoppedIsStartedAgainWhenWanted) {
  start_in_background();
  Pool::Lock lock = Pool::get().lock();
  job->unwant(lock, Priority::kBackground, Job::Unwanted::kStop);
  gate.open();
  Pool::get().wait(lock, [&] { return job->is_idle(lock); });
  EXPECT_EQ(job->status()->state, UnitStatus::State::kIdle);
  lock.unlock();
  EXPECT_THAT(job->wait(), Not(IsEmpty()));
}

TEST_F(JobTest, LackOfMemoryIsNotRemembered) {
  gate.open();
  out_of_memory = true;
  EXPECT_EQ(error_of([&] { job->wait(); }), "cannot compile k in m: out of memory");
  EXPECT_THAT(job->wait(), Not(IsEmpty()));
}

}  // namespace
}  // namespace kpk::test
