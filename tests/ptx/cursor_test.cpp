#include "ptx/cursor.hpp"

#include <random>

#include "helpers/helpers.hpp"

namespace kpk::test {
namespace {

TEST(Words, AreFoundAtEveryOffsetButNotInsideNamesRegistersOrStrings) {
  constexpr ptx::CharSet kInitials("a$\"");
  const std::vector<std::pair<std::string, bool>> pieces{{"a", true},
                                                         {"$a_1", true},
                                                         {std::string(150, 'a'), true},
                                                         {"\" a $ \"", true},
                                                         {cat("\" ", std::string(70, 'a'), " a\""), true},
                                                         {"%a", false},
                                                         {"b.a", false},
                                                         {"_a", false},
                                                         {"9$", false}};
  std::mt19937 random(1);
  for (size_t count = 0; count < 200; ++count) {
    std::string text = " ";
    std::vector<size_t> expected;
    for (size_t i = 0; i < count; ++i) {
      const auto& [piece, is_wanted] = pieces[random() % pieces.size()];
      if (is_wanted) expected.push_back(text.size());
      text += piece + " ,[\n"[random() % 4];
    }
    std::vector<size_t> found;
    ptx::visit_words(text, kInitials, [&](size_t at) {
      found.push_back(at);
      return text[at] == '"' ? ptx::string_end(text, at) : ptx::word_end(text, at);
    });
    ASSERT_EQ(found, expected) << text;
  }
}

}  // namespace
}  // namespace kpk::test
