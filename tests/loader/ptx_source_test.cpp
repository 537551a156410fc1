#include "binary/fatbin.hpp"
#include "helpers/helpers.hpp"
#include "loader/engine.hpp"
#include "package/link_set.hpp"

namespace kpk::test {
namespace {

TEST(PtxSource, ThePiecesOfALinkReachTheCompilerAsWholeFatbins) {
  const auto piece = [](const std::string& name) {
    return make_module(name, cat(kEmptyModule, ".visible .entry ", name, "()\n{\nret;\n}\n"));
  };
  Engine engine{{}};
  const Image link_set = make_link_sets({piece("a"), piece("b")}).at(0);
  EXPECT_THAT(split_fatbins(engine.source_for(link_set)->read(0).view), SizeIs(2));
}

}  // namespace
}  // namespace kpk::test
