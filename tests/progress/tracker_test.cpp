#include "progress/tracker.hpp"

#include "helpers/helpers.hpp"
#include "progress/bar.hpp"

namespace kpk::test {
namespace {

using State = UnitStatus::State;

constexpr Clock::time_point kStart{std::chrono::hours(1)};

Tracker make_tracker(Tracker::Scope scope, unsigned jobs) { return {scope, jobs, kStart}; }

Progress progress_of(Tracker& tracker, Clock::time_point now = kStart) {
  return tracker.measure(now).with_names().progress;
}

std::shared_ptr<UnitStatus> add_unit(Tracker& tracker, double cost, bool needed = false) {
  auto unit = std::make_shared<UnitStatus>(UnitStatus{
      .predicted_seconds = cost, .label = "_Z4gemmIfLi64EEvPKT_i", .state = State::kQueued, .is_needed = needed});
  tracker.add(unit);
  return unit;
}

void set_state(UnitStatus& unit, State state, double seconds = 0) {
  unit.state = state;
  unit.seconds = seconds;
  unit.started = kStart;
  unit.error = state == State::kFailed ? std::optional(Error(ErrorKind::kOutOfMemory, "no memory")) : std::nullopt;
}

TEST(Tracker, TheFractionIsWeightedByCostAndTheEtaLearnsTheMachinesSpeed) {
  Tracker tracker = make_tracker(Tracker::Scope::kFixed, 2);
  const auto large = add_unit(tracker, 600, true);
  for (int i = 0; i < 4; ++i) add_unit(tracker, 100);
  EXPECT_DOUBLE_EQ(progress_of(tracker).eta_seconds, 600) << "no number of workers beats the longest unit";
  EXPECT_FALSE(progress_of(tracker).ready);

  set_state(*large, State::kCompiled, 1800);
  const Progress progress = progress_of(tracker);
  EXPECT_DOUBLE_EQ(progress.fraction, 0.6);
  EXPECT_NEAR(progress.eta_seconds, 3 * 400 / 2.0, 1);
  EXPECT_TRUE(progress.ready);
  EXPECT_FALSE(progress.done);
  EXPECT_THAT(progress_bar(progress), testing::StartsWith("[############--------]  60%  1/5 units, 9 min 59 s left"));
}

TEST(Tracker, TheFractionNeverGoesBackWhenACompileIsStopped) {
  Tracker tracker = make_tracker(Tracker::Scope::kFixed, 1);
  const auto unit = add_unit(tracker, 10);
  set_state(*unit, State::kCompiling);
  EXPECT_DOUBLE_EQ(progress_of(tracker, kStart + std::chrono::hours(1)).fraction, 0.9);
  EXPECT_STREQ(progress_of(tracker).compiling, "gemm<float, 64>");
  set_state(*unit, State::kIdle);
  EXPECT_DOUBLE_EQ(progress_of(tracker).fraction, 0.9);
}

TEST(Tracker, ALoadersProgressStartsAgainWithNewWork) {
  Tracker tracker = make_tracker(Tracker::Scope::kOpen, 1);
  set_state(*add_unit(tracker, 10), State::kCached);
  EXPECT_DOUBLE_EQ(progress_of(tracker).fraction, 1);
  const auto later = add_unit(tracker, 10);
  EXPECT_DOUBLE_EQ(progress_of(tracker).fraction, 0);
  EXPECT_EQ(progress_of(tracker).background.total, 2U);
}

TEST(Tracker, AFailureIsForgottenWhenTheUnitSucceeds) {
  for (const Tracker::Scope scope : {Tracker::Scope::kFixed, Tracker::Scope::kOpen}) {
    Tracker tracker = make_tracker(scope, 1);
    const auto unit = add_unit(tracker, 10, true);
    set_state(*unit, State::kFailed);
    EXPECT_FALSE(progress_of(tracker).ready);
    EXPECT_THAT(tracker.errors(Goal::kReady), SizeIs(1));
    set_state(*unit, State::kCompiled);
    EXPECT_TRUE(progress_of(tracker).ready);
    EXPECT_EQ(progress_of(tracker).needed.failed, 0U);
    EXPECT_EQ(progress_of(tracker).needed.total, 1U);
    EXPECT_THAT(tracker.errors(Goal::kReady), IsEmpty());
  }
}

}  // namespace
}  // namespace kpk::test
