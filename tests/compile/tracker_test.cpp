#include "compile/tracker.hpp"

#include "compile/progress_text.hpp"
#include "helpers/helpers.hpp"

namespace kpk::test {
namespace {

using State = UnitStatus::State;

std::shared_ptr<UnitStatus> add_unit(Tracker& tracker, double cost, bool needed = false) {
  auto unit =
      std::make_shared<UnitStatus>(UnitStatus{.state = State::kQueued, .needed = needed, .predicted_seconds = cost});
  Pool::Lock lock = Pool::get().lock();
  tracker.add(lock, unit);
  return unit;
}

TEST(Tracker, TheFractionIsWeightedByCostAndTheEtaLearnsTheMachinesSpeed) {
  Tracker tracker(Tracker::Scope::kFixed, 2);
  const auto large = add_unit(tracker, 600, true);
  for (int i = 0; i < 4; ++i) add_unit(tracker, 100);
  EXPECT_DOUBLE_EQ(tracker.progress().eta_seconds, 600) << "no number of workers beats the longest unit";
  EXPECT_FALSE(tracker.progress().ready);

  large->state = State::kCompiled;
  large->seconds = 1800;
  const Progress progress = tracker.progress();
  EXPECT_DOUBLE_EQ(progress.fraction, 0.6);
  EXPECT_NEAR(progress.eta_seconds, 3 * 400 / 2.0, 1);
  EXPECT_TRUE(progress.ready);
  EXPECT_FALSE(progress.done);
  EXPECT_THAT(progress_bar(progress), testing::StartsWith("[############--------]  60%  1/5 units, 9 min 59 s left"));
}

TEST(Tracker, TheFractionNeverGoesBackWhenACompileIsStopped) {
  Tracker tracker(Tracker::Scope::kFixed, 1);
  const auto unit = add_unit(tracker, 10);
  unit->state = State::kCompiling;
  unit->label = "_Z4gemmIfLi64EEvPKT_i";
  unit->started = Clock::now() - std::chrono::hours(1);
  EXPECT_DOUBLE_EQ(tracker.progress().fraction, 0.9);
  EXPECT_STREQ(tracker.progress().compiling, "gemm<float, 64>");
  unit->state = State::kIdle;
  EXPECT_DOUBLE_EQ(tracker.progress().fraction, 0.9);
}

TEST(Tracker, ALoadersProgressStartsAgainWithNewWork) {
  Tracker tracker(Tracker::Scope::kOpen, 1);
  add_unit(tracker, 10)->state = State::kCached;
  EXPECT_DOUBLE_EQ(tracker.progress().fraction, 1);
  const auto later = add_unit(tracker, 10);
  EXPECT_DOUBLE_EQ(tracker.progress().fraction, 0);
  EXPECT_EQ(tracker.progress().background.total, 2U);
}

}  // namespace
}  // namespace kpk::test
