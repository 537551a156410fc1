#include "engine/admission.hpp"

#include "helpers/helpers.hpp"

namespace kpk::test {
namespace {

constexpr Budget kFourJobs{.jobs = 4, .memory = 1000, .cpus = 8};

Grant admit_beside(const Demand& candidate, const std::vector<Demand>& running, const Budget& budget = kFourJobs) {
  std::vector<const Demand*> pointers;
  for (const Demand& each : running) pointers.push_back(&each);
  return admit(candidate, pointers, candidate.cost, budget);
}

TEST(Admission, OnlyWorkOfEqualOrHigherPriorityTakesACore) {
  const Demand needed{.priority = Priority::kNeeded};
  EXPECT_EQ(admit_beside(needed, {{.priority = Priority::kBackground, .threads = 4}}), Grant{1});
  EXPECT_EQ(admit_beside(needed, {{.priority = Priority::kDemand, .threads = 4}}), Grant{});
}

TEST(Admission, AnEarlierLineOfAProfileTakesTheCoreOfALaterOne) {
  const auto line = [](uint32_t rank, unsigned threads) {
    return Demand{.priority = Priority::kNeeded, .threads = threads, .rank = rank};
  };
  EXPECT_EQ(admit_beside(line(1, 0), {line(2, 3)}), Grant{1});
  EXPECT_EQ(admit_beside(line(1, 0), {line(2, 4)}), (Grant{.threads = 1, .displaces = true}));
  EXPECT_EQ(admit_beside(line(3, 0), {line(2, 4)}), Grant{});
  EXPECT_EQ(admit_beside(line(1, 0), {line(3, 4), line(2, 4)}), Grant{});
}

TEST(Admission, ALargeUnitEarlyInAProfileGetsThreadsHoweverMuchFollows) {
  Demand large{.priority = Priority::kNeeded, .cost = 1, .max_threads = 8};
  EXPECT_EQ(admit(large, {}, 1000, kFourJobs).threads, 1U);
  large.rank = 1;
  EXPECT_EQ(admit(large, {}, 1000, kFourJobs).threads, 4U);
}

TEST(Admission, OnlyTheLastInLinePausesAndOnlyWhileEveryCoreIsTaken) {
  const Demand demand{.priority = Priority::kDemand, .threads = 3};
  const Demand first{.priority = Priority::kNeeded, .threads = 1, .rank = 1};
  const Demand second{.priority = Priority::kNeeded, .threads = 1, .rank = 2};
  const std::vector<const Demand*> all{&demand, &first, &second};
  EXPECT_TRUE(is_displaced(second, all, kFourJobs));
  EXPECT_FALSE(is_displaced(first, all, kFourJobs));
  EXPECT_FALSE(is_displaced(second, std::span(all).subspan(1), kFourJobs));
}

TEST(Admission, TheDefaultBudgetShrinksWithTheFreeMemory) {
  EXPECT_EQ(within_free_memory({.memory = 1000, .follows_free_memory = true}, 400).memory, 300U);
  EXPECT_EQ(within_free_memory({.memory = 1000, .follows_free_memory = true}, 4000).memory, 1000U);
  EXPECT_EQ(within_free_memory({.memory = 1000}, 400).memory, 1000U);
}

TEST(Admission, TheLastQuarterOfTheMemoryIsForDemand) {
  const std::vector<Demand> running{{.priority = Priority::kDemand, .memory = 700, .threads = 1}};
  EXPECT_EQ(admit_beside({.priority = Priority::kNeeded, .memory = 50}, running), Grant{1});
  EXPECT_EQ(admit_beside({.priority = Priority::kNeeded, .memory = 51}, running), Grant{});
  EXPECT_EQ(admit_beside({.priority = Priority::kDemand, .memory = 300}, running), Grant{1});
  EXPECT_EQ(admit_beside({.priority = Priority::kDemand, .memory = 301}, running), Grant{});
}

TEST(Admission, WhatCanNeverFitRunsAloneButDemandDoesNotWaitForLesserWork) {
  const std::vector<Demand> background{{.memory = 1, .threads = 1}};
  EXPECT_EQ(admit_beside({.priority = Priority::kNeeded, .memory = 5000}, {}), Grant{1});
  EXPECT_EQ(admit_beside({.priority = Priority::kNeeded, .memory = 5000}, background), Grant{});
  EXPECT_EQ(admit_beside({.priority = Priority::kDemand, .memory = 5000}, background), Grant{1});
}

TEST(Admission, ALargeUnitsThreadsCountUnlessTheBudgetHasEveryCpu) {
  const Demand large{.priority = Priority::kNeeded, .cost = 10, .max_threads = 3};
  EXPECT_EQ(admit_beside(large, {}), Grant{3});
  EXPECT_EQ(admit_beside(large, {}, {.jobs = 4, .cpus = 4}), (Grant{1, 2}));
  EXPECT_EQ(admit_beside({.cost = 10, .max_threads = 3}, {}), Grant{1});
}

}  // namespace
}  // namespace kpk::test
