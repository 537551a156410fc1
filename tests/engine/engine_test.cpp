#include "engine/engine.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <thread>

#include "engine/activity.hpp"
#include "engine/chore.hpp"
#include "helpers/helpers.hpp"
#include "helpers/scripted_compiler.hpp"

namespace kpk::test {
namespace {

std::string thread_niceness() { return cat(getpriority(PRIO_PROCESS, 0)); }

/// The first compile is held up at the gate.
class Requests : public testing::Test {
 protected:
  using State = UnitStatus::State;

  Requests() {
    compiler.before = [this] {
      if (++attempts == 1) gate.pass();
      if (failures-- > 0) throw Error(failure);
      compile_nicenesses.add(thread_niceness());
    };
  }
  ~Requests() override {
    gate.open();
    engine.release(nullptr);
  }

  SharedRecipe make_recipe(const std::string& kernel) {
    const auto read_text = [this, kernel] {
      executor_nicenesses.add(thread_niceness());
      return SharedBytes::own(module_ptx({kernel}));
    };
    return std::make_shared<Recipe>(Recipe{CacheKey::of({kernel}), &compiler, {{90}, {}, {kernel}}, read_text, "m"});
  }

  /// Returns once its compile is at the gate.
  Ticket start(Priority priority) {
    Ticket ticket = engine.request(recipe, priority, Intent::kSomeday);
    eventually([&] { return gate.arrivals() == 1; });
    return ticket;
  }

  Code wait_for(const SharedRecipe& wanted) { return *engine.request(wanted, Priority::kDemand).wait(); }
  State state_of(const SharedRecipe& wanted) { return engine.inspect(*wanted).state; }
  bool is_ready() { return engine.status().progress.ready != 0; }

  Gate gate;
  Lines compile_nicenesses;
  Lines executor_nicenesses;
  std::atomic<int> attempts = 0;
  std::atomic<int> failures = 0;  ///< How many of the next compiles throw `failure`.
  Error failure{ErrorKind::kOutOfMemory, "out of memory"};
  ScriptedCompiler compiler;
  TemporaryDirectory folder;
  Engine engine{{.cache = {folder.path()}, .budget = {.jobs = 4, .jobs_beside_program = 1}}};
  SharedRecipe recipe = make_recipe("k");
};

TEST_F(Requests, OnlyTheCompilerRunsAtLowPriority) {
  gate.open();
  const Ticket ticket = start(Priority::kBackground);
  eventually([&] { return state_of(recipe) == State::kCompiled; });
  wait_for(make_recipe("next"));
  EXPECT_THAT(compile_nicenesses.all(), ElementsAre("19", thread_niceness()));
  EXPECT_THAT(executor_nicenesses.all(), ElementsAre(thread_niceness(), thread_niceness()));
}

TEST_F(Requests, WhoeverWaitsIsNotLeftBehindALowPriorityWorker) {
  const Ticket background = start(Priority::kBackground);
  Ticket demand = engine.request(recipe, Priority::kDemand);
  // With the privilege the worker is promoted. Without, there is a second attempt, which needs no gate.
  if (geteuid() == 0) gate.open();
  demand.wait();
  EXPECT_THAT(compile_nicenesses.all(), Contains(thread_niceness()));
}

TEST_F(Requests, WithoutPrivilegeTheWaiterGetsAnAttemptOfItsOwn) {
  const uid_t user = geteuid();
  constexpr uid_t kNobody = 65534;
  ASSERT_TRUE(user != 0 || seteuid(kNobody) == 0);
  const Ticket background = start(Priority::kBackground);
  wait_for(recipe);
  EXPECT_EQ(attempts, 2);
  EXPECT_THAT(compile_nicenesses.all(), ElementsAre(thread_niceness()));
  ASSERT_EQ(seteuid(user), 0);
}

TEST_F(Requests, AUnitForSomedayYieldsAndOneThatIsExpectedDoesNot) {
  const Ticket awaited = start(Priority::kDemand);
  const SharedRecipe expected = make_recipe("expected");
  const Ticket soon = engine.request(expected, Priority::kBackground, Intent::kAhead);
  eventually([&] { return state_of(expected) == State::kCompiled; });

  const SharedRecipe unexpected = make_recipe("unexpected");
  const Ticket later = engine.request(unexpected, Priority::kBackground, Intent::kSomeday);
  std::this_thread::sleep_for(3 * Activity::kPeriod);
  EXPECT_EQ(state_of(unexpected), State::kQueued);
  gate.open();
  eventually([&] { return state_of(unexpected) == State::kCompiled; });
}

TEST_F(Requests, ACompileThatWasStoppedIsStartedAgainWhenWanted) {
  start(Priority::kBackground).cancel();
  EXPECT_EQ(state_of(recipe), State::kIdle);
  gate.open();
  EXPECT_NE(wait_for(recipe).cubin.find_kernel("k"), nullptr);
}

TEST_F(Requests, ACompileWhoseTicketHasEndedIsLeftToFinish) {
  start(Priority::kNeeded);
  gate.open();
  eventually([&] { return state_of(recipe) == State::kCompiled; });
  EXPECT_FALSE(wait_for(recipe).from_cache);
  EXPECT_EQ(attempts, 1);
}

TEST_F(Requests, AWaitThatHasTimedOutCanBeTakenUpAgain) {
  Ticket ticket = start(Priority::kDemand);
  EXPECT_FALSE(ticket.wait(Clock::now() + std::chrono::milliseconds(1)));
  EXPECT_FALSE(ticket.wait(Clock::now()));
  gate.open();
  EXPECT_TRUE(ticket.wait());
  EXPECT_EQ(attempts, 1);
}

TEST_F(Requests, ATransientFailureIsNotRememberedAndTheLoaderBecomesReady) {
  gate.open();
  for (const ErrorKind kind : {ErrorKind::kOutOfMemory, ErrorKind::kIo, ErrorKind::kDriver}) {
    const SharedRecipe own = make_recipe(cat("k", static_cast<int>(kind)));
    failure = Error(kind, "not now");
    failures = 1;
    EXPECT_THAT(error_of([&] { wait_for(own); }), testing::EndsWith(" in m: not now"));
    EXPECT_THAT(engine.status().held_by, ElementsAre("1 needed unit failed"));
    wait_for(own);
    EXPECT_TRUE(is_ready());
  }
}

TEST_F(Requests, ARefusalOfTheCodeIsRemembered) {
  gate.open();
  failure = Error(ErrorKind::kCompile, "refused", {.blames_image = true});
  failures = 1;
  for (int i = 0; i < 2; ++i) EXPECT_EQ(error_of([&] { wait_for(recipe); }), "cannot compile k in m: refused");
  EXPECT_EQ(attempts, 1);
}

TEST_F(Requests, NeededWorkWaitsOutAShortageThoughNobodyAsksAgain) {
  gate.open();
  failure = Error(ErrorKind::kIo, "too many open files", {.is_shortage = true});
  failures = 2;
  const Ticket ticket = engine.request(recipe, Priority::kNeeded, Intent::kAhead);
  eventually([&] { return engine.inspect(*recipe).is_over; });
  EXPECT_EQ(state_of(recipe), State::kCompiled);
  EXPECT_EQ(attempts, 3);
}

TEST_F(Requests, AUnitThatMayNotBeCompiledIsFoundOnceACacheHasIt) {
  gate.open();
  Recipe strict = *recipe;
  strict.may_compile = false;
  strict.owner = this;
  const auto forbidden = std::make_shared<Recipe>(strict);
  EXPECT_THAT(error_of([&] { wait_for(forbidden); }), HasSubstr("no-compile"));
  wait_for(recipe);
  EXPECT_TRUE(wait_for(forbidden).from_cache);
  engine.release(this);
}

TEST_F(Requests, CodeThatTheDriverRefusesIsCompiledAfresh) {
  gate.open();
  wait_for(recipe);
  engine.release(nullptr);
  Ticket ticket = engine.request(recipe, Priority::kDemand);
  EXPECT_TRUE(ticket.wait()->from_cache);
  ticket.reject_cached();
  EXPECT_FALSE(ticket.wait()->from_cache);
  EXPECT_EQ(attempts, 2);
}

TEST_F(Requests, OnlyTheApplicationsThreadPreparesAndOnlyAfterAMiss) {
  gate.open();
  wait_for(recipe);
  engine.release(nullptr);
  compiler.needs_preparing = true;
  compiler.prepared_on = 0;
  EXPECT_TRUE(wait_for(recipe).from_cache);
  EXPECT_EQ(compiler.prepared_on, 0);

  const SharedRecipe found = make_recipe("found_by_a_scan");
  std::atomic<bool> is_requested = false;
  const auto scan = [&] {
    engine.request(found, Priority::kNeeded).detach();
    is_requested = true;
  };
  engine.post({.run = scan}, Priority::kNeeded);
  engine.wait_for_work([&] { return is_requested.load(); });
  bool is_pending = false;
  eventually([&] {
    engine.prepare_pending([&] {
      is_pending = true;
      return false;
    });
    return is_pending;
  });
  EXPECT_EQ(compiler.prepared_on, 0);
  EXPECT_FALSE(is_ready());

  engine.prepare_pending([] { return true; });
  EXPECT_EQ(compiler.prepared_on, thread_id());
  eventually([&] { return state_of(found) == State::kCompiled; });
}

TEST_F(Requests, AUnitIsKeptForAsLongAsARecipeThatItWasRequestedBy) {
  gate.open();
  wait_for(recipe);
  engine.forget_unused();
  EXPECT_EQ(state_of(recipe), State::kCompiled);
  recipe = make_recipe("k");
  eventually([&] {
    engine.forget_unused();
    return state_of(recipe) == State::kIdle;
  });
  EXPECT_EQ(engine.status().progress.needed.done, 1U);
}

TEST_F(Requests, AHoldSaysWhyTheLoaderIsNotReady) {
  Hold hold = engine.hold_readiness("the reason");
  const Status status = engine.status();
  EXPECT_THAT(status.held_by, ElementsAre("the reason"));
  EXPECT_FALSE(status.progress.ready);
  EXPECT_TRUE(status.progress.done);
  hold = nullptr;
  EXPECT_TRUE(is_ready());
}

TEST(Chores, TriggersDuringARunMakeOneMore) {
  Gate gate;
  Chore chore({.must_finish = true}, Log(), [&] { gate.pass(); });
  chore.trigger();
  eventually([&] { return gate.arrivals() == 1; });
  for (int i = 0; i < 3; ++i) chore.trigger();
  gate.open();
  chore.finish();
  EXPECT_EQ(gate.arrivals(), 2);
}

TEST(Chores, OneThatIsDelayedRunsAtItsFinishOnlyIfItMust) {
  for (const bool must_finish : {true, false}) {
    std::atomic<bool> has_run = false;
    Chore chore({.delay = std::chrono::hours(1), .must_finish = must_finish}, Log(), [&] { has_run = true; });
    chore.trigger();
    chore.finish();
    EXPECT_EQ(has_run, must_finish);
  }
}

}  // namespace
}  // namespace kpk::test
