#include "loader/job.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <thread>

#include "helpers/helpers.hpp"
#include "helpers/scripted_compiler.hpp"
#include "loader/job_table.hpp"

namespace kpk::test {
namespace {

std::string thread_niceness() { return cat(getpriority(PRIO_PROCESS, 0)); }

/// The first compile is held up at the gate.
class JobTest : public testing::Test {
 protected:
  JobTest() {
    compiler.before = [this] {
      if (++attempts == 1) gate.pass();
      if (out_of_memory.exchange(false)) throw std::bad_alloc();
      compile_nicenesses.add(thread_niceness());
    };
  }
  ~JobTest() override { gate.open(); }

  std::shared_ptr<Job> make_job(const std::string& kernel) {
    const auto read_text = [this, kernel] {
      executor_nicenesses.add(thread_niceness());
      return SharedBytes::own(module_ptx({kernel}));
    };
    return table.find_or_add({CacheKey::of({kernel}), &compiler, {{90}, {}, {kernel}}, read_text, "m"}, -1);
  }

  void start(Priority priority) {
    Lock lock(schedule_mutex);
    job->want(priority);
    lock.unlock();
    eventually([&] { return gate.arrivals() == 1; });
  }

  Gate gate;
  Lines compile_nicenesses;
  Lines executor_nicenesses;
  std::atomic<int> attempts = 0;
  std::atomic<bool> out_of_memory = false;
  ScriptedCompiler compiler;
  Engine engine{{.budget = {.jobs = 4, .jobs_beside_program = 1}}};
  JobTable table{engine};
  std::shared_ptr<Job> job = make_job("k");
};

TEST_F(JobTest, OnlyTheCompilerRunsAtLowPriority) {
  gate.open();
  start(Priority::kBackground);
  eventually([&] { return job->entry() != nullptr; });
  make_job("next")->wait();
  EXPECT_THAT(compile_nicenesses.all(), ElementsAre("19", thread_niceness()));
  EXPECT_THAT(executor_nicenesses.all(), ElementsAre(thread_niceness(), thread_niceness()));
}

TEST_F(JobTest, WhoeverWaitsIsNotLeftBehindALowPriorityWorker) {
  start(Priority::kBackground);
  EXPECT_FALSE(job->poll());
  // With the privilege the worker is promoted. Without, there is a second attempt, which needs no gate.
  if (geteuid() == 0) gate.open();
  job->wait();
  EXPECT_THAT(compile_nicenesses.all(), Contains(thread_niceness()));
}

TEST_F(JobTest, WithoutPrivilegeTheWaiterGetsAnAttemptOfItsOwn) {
  const uid_t user = geteuid();
  constexpr uid_t kNobody = 65534;
  ASSERT_TRUE(user != 0 || seteuid(kNobody) == 0);
  start(Priority::kBackground);
  job->wait();
  EXPECT_EQ(attempts, 2);
  EXPECT_THAT(compile_nicenesses.all(), ElementsAre(thread_niceness()));
  ASSERT_EQ(seteuid(user), 0);
}

TEST_F(JobTest, AJobForLaterGivesWayAndOneForSoonDoesNot) {
  start(Priority::kDemand);
  Wants soon;
  const auto expected = make_job("expected");
  soon.add({expected}, Priority::kBackground);
  eventually([&] { return expected->entry() != nullptr; });

  Wants later(Wants::Use::kLater);
  const auto unexpected = make_job("unexpected");
  later.add({unexpected}, Priority::kBackground);
  std::this_thread::sleep_for(3 * Activity::kPeriod);
  EXPECT_EQ(unexpected->entry(), nullptr);
  gate.open();
  eventually([&] { return unexpected->entry() != nullptr; });
}

TEST_F(JobTest, ACompileThatWasStoppedIsStartedAgainWhenWanted) {
  start(Priority::kBackground);
  Lock lock(schedule_mutex);
  job->unwant(Priority::kBackground, Job::Unwanted::kStop);
  gate.open();
  engine.scheduler().wait([&]() KPK_REQUIRES(schedule_mutex) { return job->is_idle(); });
  EXPECT_EQ(job->status()->state, UnitStatus::State::kIdle);
  lock.unlock();
  EXPECT_NE(job->wait().cubin.find_kernel("k"), nullptr);
}

TEST_F(JobTest, LackOfMemoryIsNotRememberedAndTheLoaderBecomesReady) {
  gate.open();
  out_of_memory = true;
  EXPECT_EQ(error_of([&] { job->wait(); }), "cannot compile k in m: out of memory");
  EXPECT_FALSE(engine.tracker().progress().ready);
  job->wait();
  EXPECT_TRUE(engine.tracker().progress().ready);
}

TEST_F(JobTest, PollingReportsALackOfMemoryOnceAndThenTriesAgain) {
  gate.open();
  out_of_memory = true;
  const auto poll_to_the_end = [&] { eventually([&] { return job->poll(); }); };
  EXPECT_EQ(error_of(poll_to_the_end), "cannot compile k in m: out of memory");
  EXPECT_EQ(error_of(poll_to_the_end), "no error");
}

}  // namespace
}  // namespace kpk::test
