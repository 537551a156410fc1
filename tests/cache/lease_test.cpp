#include "store/lease.hpp"

#include "engine/host_slots.hpp"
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

  HostSlots::Slot slot(Priority priority, uint64_t mebibytes = 1, unsigned threads = 1) {
    return HostSlots().try_take(folder.path(), Access::kPrivate,
                                {.priority = priority, .memory = mebibytes * kMiB - 1, .threads = threads},
                                {2, 100 * kMiB});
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
  const HostSlots::Slot both = slot(Priority::kNeeded, 1, 5);
  EXPECT_EQ(both.threads, 2U);
  EXPECT_EQ(slot(Priority::kNeeded).threads, 0U);
  EXPECT_EQ(slot(Priority::kBackground).threads, 0U);
  EXPECT_EQ(slot(Priority::kDemand).threads, 1U);
}

TEST_F(Leases, ProcessesShareTheMemoryWithAQuarterKeptForDemand) {
  const HostSlots::Slot large = slot(Priority::kNeeded, 60);
  EXPECT_EQ(slot(Priority::kNeeded, 15).threads, 1U);
  EXPECT_EQ(slot(Priority::kNeeded, 16).threads, 0U);
  EXPECT_EQ(slot(Priority::kDemand, 40).threads, 1U);
  EXPECT_EQ(slot(Priority::kDemand, 41).threads, 0U);
  EXPECT_EQ(slot(Priority::kNeeded, 500).threads, 0U);
}

}  // namespace
}  // namespace kpk::test
