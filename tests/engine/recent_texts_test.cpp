#include "engine/recent_texts.hpp"

#include "helpers/helpers.hpp"

namespace kpk::test {
namespace {

TEST(RecentTexts, TheOneThatWasUsedLongestAgoGoesFirstAndOneThatCanNeverFitDisplacesNone) {
  const auto text = [](size_t size) { return std::make_shared<const std::string>(size, ' '); };
  const RecentTexts::Text a = text(40);
  const RecentTexts::Text b = text(40);
  RecentTexts recent;
  for (const RecentTexts::Text& each : {a, b, a, text(101)}) EXPECT_THAT(recent.use(each, 100), IsEmpty());
  EXPECT_THAT(recent.use(text(40), 100), ElementsAre(b));
  EXPECT_EQ(a.use_count(), 2);
}

}  // namespace
}  // namespace kpk::test
