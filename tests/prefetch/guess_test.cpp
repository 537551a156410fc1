#include "prefetch/guess.hpp"

#include <list>
#include <map>

#include "helpers/helpers.hpp"

namespace kpk::test {
namespace {

/// name<size, check>, mangled.
std::string sized(const std::string& name, int size, bool check) {
  return cat("_Z", name.size(), name, "ILi", size, "ELb", check ? 1 : 0, "EEvv");
}

/// The program has used the first kernel of the first module.
std::map<std::string, Odds> odds_after_first(const std::vector<Names>& modules) {
  std::list<Instance> instances;
  std::vector<Candidate> candidates;
  Names names;
  for (size_t module = 0; module < modules.size(); ++module) {
    for (const std::string& name : modules[module]) {
      candidates.push_back({&instances.emplace_back(name), module, module == 0});
      names.push_back(name);
    }
  }
  const std::vector<Odds> odds = estimate_odds(candidates, std::vector{instances.front()});
  std::map<std::string, Odds> by_name;
  for (size_t i = 0; i < names.size(); ++i) by_name[names[i]] = odds[i];
  return by_name;
}

void expect_falling(const std::map<std::string, Odds>& odds, const Names& names) {
  for (size_t i = 1; i < names.size(); ++i) EXPECT_GT(odds.at(names[i - 1]).chance, odds.at(names[i]).chance) << i;
}

TEST(Guess, TheOtherValueOfASwitchComesFirstAndThenTheNearestNumbers) {
  const Names order{sized("gemm", 8, true), sized("gemm", 16, false), sized("gemm", 512, false),
                    sized("gemm", 512, true)};
  expect_falling(odds_after_first({{sized("gemm", 8, false)}, order}), order);
}

TEST(Guess, EnumeratorsThatAreDeclaredTogetherAreNear) {
  const auto typed = [](int type) { return cat("_Z4gemmIL4type", type, "EEvv"); };
  expect_falling(odds_after_first({{typed(12)}, {typed(2), typed(11), typed(7)}}), {typed(11), typed(7), typed(2)});
}

TEST(Guess, ATypeThatNestedTemplatesRepeatIsOneChange) {
  // From map<float, float, float> to three doubles, and to three different types.
  const Names order{"_Z3mapIdddEvv", "_Z3mapIijlEvv"};
  const auto odds = odds_after_first({{"_Z3mapIfffEvv", "_Z3mapIdffEvv"}, order});
  EXPECT_DOUBLE_EQ(odds.at(order[0]).chance, odds.at("_Z3mapIdffEvv").chance);
  expect_falling(odds, order);
}

TEST(Guess, AHelperWithTheSameArgumentsIsRelatedAndItsOtherInstancesAreNot) {
  const auto odds = odds_after_first({{sized("gemm", 8, false)}, {sized("fix", 8, false), sized("fix", 16, false)}});
  EXPECT_TRUE(odds.at(sized("fix", 8, false)).is_related);
  EXPECT_FALSE(odds.at(sized("fix", 16, false)).is_related);
  expect_falling(odds, {sized("fix", 8, false), sized("fix", 16, false)});
}

TEST(Guess, AnArgumentInUseMakesTheInstancesOfOtherTemplatesLikelier) {
  const Names order{"_Z5scaleIfLi2EEvv", "_Z5scaleIdLi2EEvv"};
  expect_falling(odds_after_first({{"_Z3addIfEvv"}, order}), order);
}

TEST(Guess, AKernelOfAModuleInUseIsLikelierThanOneElsewhere) {
  const auto odds = odds_after_first({{"used", "near"}, {"far"}});
  expect_falling(odds, {"near", "far"});
  EXPECT_GT(odds.at("far").chance, 0);
  EXPECT_FALSE(odds.at("near").is_related);
}

}  // namespace
}  // namespace kpk::test
