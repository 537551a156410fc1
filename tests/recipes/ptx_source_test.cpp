#include "recipes/ptx_source.hpp"

#include "binary/fatbin.hpp"
#include "helpers/helpers.hpp"
#include "package/link_set.hpp"

namespace kpk::test {
namespace {

TEST(PtxSource, ThePiecesOfALinkReachTheCompilerAsWholeFatbins) {
  const auto piece = [](const std::string& name) {
    return make_module(name, cat(kEmptyModule, ".visible .entry ", name, "()\n{\nret;\n}\n"));
  };
  Engine engine{{}};
  const Image link_set = make_link_sets({piece("a"), piece("b")}).at(0);
  const std::shared_ptr<PtxSource> source = PtxSources(engine).source_for(link_set);
  const ptx::Plan& plan = source->plan();
  EXPECT_THAT(split_fatbins(source->read_link(plan.link_hash, {}).view), SizeIs(2));
  EXPECT_THAT(split_fatbins(source->read_link(plan.units[1].hash, plan.units[1].slices).view), SizeIs(1));
  EXPECT_THAT(error_of([&] { source->read_link(plan.units[0].hash, plan.units[1].slices); }), HasSubstr("its plan"));
}

TEST(PtxSource, ADecodedModuleIsKeptWhileThereIsWorkAndFreedAfterIt) {
  Engine engine{{}};
  const std::shared_ptr<PtxSource> source =
      PtxSources(engine).source_for(make_module("m", module_ptx({"a"})).images[0]);
  const auto gate = std::make_shared<Gate>();
  engine.post({.run = [gate] { gate->pass(); }}, Priority::kNeeded);
  const std::weak_ptr<const std::string> text = source->text();
  EXPECT_FALSE(text.expired());
  gate->open();
  eventually([&] { return text.expired(); });
  engine.release(nullptr);
}

}  // namespace
}  // namespace kpk::test
