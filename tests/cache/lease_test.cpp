#include "cache/lease.hpp"

#include "compile/host_budget.hpp"
#include "helpers/helpers.hpp"

namespace kpk::test {
namespace {

class Leases : public testing::Test {
 protected:
  using enum Lease::State;
  using enum Lease::Urgency;

  Lease take(Lease::Urgency urgency, const char* unit = "a") {
    return {folder.path(), Access::kPrivate, CacheKey::of({unit}), urgency, monitor};
  }

  HostBudget::Share share(Priority priority, uint64_t mebibytes = 1, unsigned threads = 1) {
    Task task{{.memory = mebibytes * kMiB - 1, .threads = threads}};
    task.budget = {2, 100 * kMiB};
    return HostBudget().try_take(folder.path(), Access::kPrivate, task, priority);
  }

  TemporaryDirectory folder;
  HeartbeatMonitor monitor;
};

TEST_F(Leases, OneHolderAtATimeAndNothingIsLeftBehind) {
  for (const Lease::Urgency urgency : {kUrgent, kBackground}) {
    const Lease first = take(urgency);
    EXPECT_EQ(first.state(), kHeld);
    EXPECT_EQ(take(urgency).state(), kTaken);
    EXPECT_EQ(take(kBackground).state(), kTaken);
    EXPECT_EQ(take(urgency, "b").state(), kHeld);
  }
  EXPECT_THAT(files_in(folder.path()), IsEmpty());
}

TEST_F(Leases, WhoeverNeedsAUnitNowIsNotLeftBehindALowPriorityWorker) {
  const Lease slow = take(kBackground);
  const Lease urgent = take(kUrgent);
  EXPECT_EQ(urgent.state(), kHeld);
  EXPECT_EQ(take(kUrgent).state(), kTaken);
}

TEST_F(Leases, ProcessesShareTheCpusExceptWithMoreUrgentWork) {
  const HostBudget::Share both = share(Priority::kNeeded, 1, 5);
  EXPECT_EQ(both.threads, 2U);
  EXPECT_EQ(share(Priority::kNeeded).threads, 0U);
  EXPECT_EQ(share(Priority::kBackground).threads, 0U);
  EXPECT_EQ(share(Priority::kDemand).threads, 1U);
}

TEST_F(Leases, ProcessesShareTheMemoryWithAQuarterKeptForDemand) {
  const HostBudget::Share large = share(Priority::kNeeded, 60);
  EXPECT_EQ(share(Priority::kNeeded, 15).threads, 1U);
  EXPECT_EQ(share(Priority::kNeeded, 16).threads, 0U);
  EXPECT_EQ(share(Priority::kDemand, 40).threads, 1U);
  EXPECT_EQ(share(Priority::kDemand, 41).threads, 0U);
  EXPECT_EQ(share(Priority::kNeeded, 500).threads, 0U);
}

}  // namespace
}  // namespace kpk::test
