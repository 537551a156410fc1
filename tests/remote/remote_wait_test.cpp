#include "helpers/helpers.hpp"
#include "store/remote_lease.hpp"

namespace kpk::test {
namespace {

/// For a unit that is predicted to take 0.4 s, so that the limit behind an urgent lease is 10 s.
class RemoteWaits : public testing::Test {
 protected:
  using enum Lease::Urgency;

  /// Looks at once, and again after each second.
  void wait_behind(Lease::Urgency holder, int seconds) {
    wait.note_taken(holder, now);
    for (int i = 0; i < seconds; ++i) wait.note_taken(holder, now += std::chrono::seconds(1));
  }

  unsigned round(Lease::Urgency holder) const { return wait.round(holder, Seconds(0.4)); }

  RemoteWait wait;
  Clock::time_point now = Clock::now();
};

TEST_F(RemoteWaits, TimeBehindAGuessDoesNotCountAgainstTheReplicaThatNeedsTheUnit) {
  wait_behind(kBackground, 30);
  now += std::chrono::seconds(2);
  wait_behind(kUrgent, 9);
  EXPECT_EQ(round(kUrgent), 0);
  wait_behind(kUrgent, 2);
  EXPECT_EQ(round(kUrgent), 1);
  wait_behind(kUrgent, 10);
  EXPECT_EQ(round(kUrgent), 2);
  EXPECT_EQ(wait.behind(kBackground), Seconds(30));
}

TEST_F(RemoteWaits, ALowPriorityWorkerGetsTenTimesAsLongButNotForEver) {
  wait_behind(kBackground, 99);
  EXPECT_EQ(round(kBackground), 0);
  wait_behind(kBackground, 2);
  EXPECT_EQ(round(kBackground), 1);
  EXPECT_EQ(round(kUrgent), 0);
}

TEST_F(RemoteWaits, AUnitThatNobodyWantedForAnHourHasNotWaitedThatLong) {
  wait_behind(kUrgent, 1);
  now += std::chrono::hours(1);
  wait_behind(kUrgent, 1);
  EXPECT_EQ(round(kUrgent), 0);
}

TEST_F(RemoteWaits, LooksThatAreFarApartStillReachTheLimit) {
  for (int look = 0; look < 5; ++look) wait.note_taken(kUrgent, now += std::chrono::minutes(1));
  EXPECT_EQ(round(kUrgent), 1);
}

}  // namespace
}  // namespace kpk::test
