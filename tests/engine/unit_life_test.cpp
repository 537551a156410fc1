// Holds life::next() to the table in docs/dev/architecture.md. No thread or clock is involved.

#include "engine/unit_life.hpp"

#include <map>

#include "helpers/helpers.hpp"

namespace kpk::test {
namespace {

using life::Step;
using Table = std::map<std::pair<life::Phase, life::Event>, life::Transition>;

// In the order of the enumerators.
const Names kPhaseNames{"Idle",   "Queued",   "Blocked",  "Running", "Finishing",
                        "Cached", "Compiled", "Faltered", "Failed",  "Closed"};
const Names kEventNames{"Request", "Want", "Unwant",  "Stop",   "Block", "Unblock", "Start", "Starve",
                        "Miss",    "Hit",  "Compile", "Falter", "Fail",  "Reject",  "Close"};
const Names kActionNames{"Rewind", "Queue", "Withdraw", "Raise", "Forward", "Cancel", "Discard"};

template <class Enum>
std::vector<Enum> read_cell(std::string_view cell, const Names& names) {
  std::vector<Enum> values;
  for (const std::string_view word : split(cell, ", ")) {
    const auto found = std::ranges::find(names, word);
    EXPECT_NE(found, names.end()) << word;
    values.push_back(static_cast<Enum>(found - names.begin()));
  }
  return values;
}

Table documented_transitions() {
  const std::string page = read_file(KPK_TEST_ARCHITECTURE_PAGE);
  const size_t start = page.find("| Phase | Event |");
  const std::vector<std::string_view> lines =
      split(std::string_view(page).substr(start, page.find("\n\n", start) - start), "\n");
  Table table;
  for (const std::string_view line : std::span(lines).subspan(2)) {
    const std::vector<std::string_view> cells = split(line, "|");
    const life::Event event = read_cell<life::Event>(cells.at(1), kEventNames).at(0);
    const life::Transition transition{read_cell<life::Phase>(cells.at(2), kPhaseNames).at(0),
                                      read_cell<life::Action>(cells.at(3), kActionNames)};
    for (const life::Phase phase : read_cell<life::Phase>(cells.at(0), kPhaseNames))
      EXPECT_TRUE(table.try_emplace({phase, event}, transition).second) << "twice: " << line;
  }
  return table;
}

TEST(UnitLife, EveryRowOfTheDocumentedTableHoldsAndNoOtherEventChangesAnything) {
  ASSERT_EQ(kPhaseNames.size(), static_cast<size_t>(life::Phase::kClosed) + 1);
  ASSERT_EQ(kEventNames.size(), static_cast<size_t>(life::Event::kClose) + 1);
  const Table table = documented_transitions();
  for (size_t p = 0; p < kPhaseNames.size(); ++p) {
    for (size_t e = 0; e < kEventNames.size(); ++e) {
      const std::pair key(static_cast<life::Phase>(p), static_cast<life::Event>(e));
      const life::Transition expected = table.contains(key) ? table.at(key) : life::Transition{key.first};
      EXPECT_TRUE(life::next(key.first, key.second) == expected) << kPhaseNames[p] << " and " << kEventNames[e];
    }
  }
}

TEST(UnitLife, TheStepsAreTheCachesThatThereAreThenAnyPiecesAndThenTheCompile) {
  const auto steps = [](bool has_remote, bool is_link) {
    std::vector all{Step::kLocal};
    while (all.back() != Step::kCompile) all.push_back(life::step_after(all.back(), has_remote, is_link));
    return all;
  };
  EXPECT_THAT(steps(false, false), ElementsAre(Step::kLocal, Step::kCompile));
  EXPECT_THAT(steps(true, false), ElementsAre(Step::kLocal, Step::kRemote, Step::kCompile));
  EXPECT_THAT(steps(false, true), ElementsAre(Step::kLocal, Step::kListPieces, Step::kCompile));
  EXPECT_THAT(steps(true, true), ElementsAre(Step::kLocal, Step::kRemote, Step::kListPieces, Step::kCompile));
  EXPECT_EQ(life::step_after(Step::kCompile, true, true), Step::kCompile);
}

}  // namespace
}  // namespace kpk::test
