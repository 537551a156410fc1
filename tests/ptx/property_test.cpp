// What must hold for any module, tried on generated ones. Each seed gives the same module everywhere.

#include <random>
#include <set>

#include "helpers/helpers.hpp"
#include "helpers/sample_ptx.hpp"
#include "package/format.hpp"
#include "package/pack.hpp"
#include "ptx/clean.hpp"
#include "ptx/split.hpp"
#include "store/export.hpp"

namespace kpk::test {
namespace {

/// Kernels that reach variables directly, through calls and through initialisers.
struct Generated {
  explicit Generated(unsigned seed) : random(seed) {
    for (size_t v = 0; v < 6; ++v) {
      const bool points = v > 0 && pick(4) == 0;
      const size_t target = points ? pick(v) : 0;
      text += cat(".global .align 8 .u64 v", v, points ? cat(" = generic(v", target, ')') : "", ";\n");
      if (points) links.emplace_back(cat('v', v), cat('v', target));
    }
    for (size_t f = 0; f < 4; ++f) {
      text += cat(".func f", f, "()\n{\n.reg .b32 %r<4>;\n", body(f, reached_by_function[f]), "ret;\n}\n");
    }
    for (size_t k = 0, count = 2 + pick(6); k < count; ++k) {
      std::set<size_t> reached;
      text += kernel_ptx(kernels.emplace_back(cat('k', k)), body(4, reached));
      for (const size_t v : reached) links.emplace_back(kernels.back(), cat('v', v));
    }
  }

  size_t pick(size_t count) { return random() % count; }

  std::string body(size_t functions, std::set<size_t>& reached) {
    std::string code = cat("$L__BB", labels++, "_1:\n");
    if (pick(3) == 0)
      code += cat("atom.global.add.u32 %r1, [v", *reached.insert(pick(6)).first, "], ", pick(99), ";\n");
    if (functions > 0 && pick(3) == 0) {
      const size_t callee = pick(functions);
      code += cat("call.uni f", callee, ", ();\n");
      reached.insert(reached_by_function[callee].begin(), reached_by_function[callee].end());
    }
    return code;
  }

  /// Worked out from the links, with no look at the text.
  std::set<std::set<std::string>> expected_units() const {
    std::set<std::set<std::string>> units;
    for (const std::string& kernel : kernels) {
      std::set<std::string> group{kernel};
      for (size_t round = 0; round < links.size(); ++round) {
        for (const auto& [a, b] : links) {
          if (group.contains(a) || group.contains(b)) group.insert({a, b});
        }
      }
      std::erase_if(group, [](const std::string& name) { return name[0] != 'k'; });
      units.insert(group);
    }
    return units;
  }

  std::mt19937 random;
  std::string text = kPtxHeader;
  Names kernels;
  std::vector<std::pair<std::string, std::string>> links;
  std::array<std::set<size_t>, 4> reached_by_function;
  size_t labels = 0;
};

TEST(Property, UnitsAreExactlyTheKernelsThatShareStateAndNoVariableIsCopied) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    const Generated module(seed);
    std::set<std::set<std::string>> units;
    Names variables;
    for (const ptx::Unit& unit : ptx::split_module(ptx::clean(module.text)).units) {
      if (!unit.kernels.empty()) units.emplace(unit.kernels.begin(), unit.kernels.end());
      variables.insert(variables.end(), unit.variables.begin(), unit.variables.end());
    }
    ASSERT_EQ(units, module.expected_units()) << module.text;
    ASSERT_THAT(variables, UnorderedElementsAre("v0", "v1", "v2", "v3", "v4", "v5")) << module.text;
  }
}

TEST(Property, ANewKernelAndAnotherWayOfSavingChangeNoOtherHash) {
  const auto hashes = [](const std::string& text) {
    std::set<Hash128> all;
    for (const ptx::Unit& unit : ptx::split_module(ptx::clean(text)).units) all.insert(unit.hash);
    return all;
  };
  for (unsigned seed = 0; seed < 200; ++seed) {
    const std::string text = Generated(seed).text;
    const std::string grown =
        replace_all(replace_all(text, "$L__BB", "$L__BB7"), kPtxHeader, kPtxHeader + kernel_ptx("fresh"));
    const std::string saved = "\xEF\xBB\xBF" + replace_all(replace_all(grown, " ", " \t"), "\n", " // note\r\n\r\n");
    ASSERT_THAT(hashes(saved), AllOf(testing::IsSupersetOf(hashes(text)), SizeIs(hashes(text).size() + 1))) << text;
    ASSERT_EQ(ptx::clean(ptx::clean(saved)), ptx::clean(grown));
  }
}

TEST(Property, PackagesPlansEntriesAndExportsComeBackAsTheyWent) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    const std::string text = ptx::clean(Generated(seed).text);
    const std::string bytes = package_bytes({make_module(cat("m", seed), text)}, cat('k', seed, '\n'));
    const Contents contents = read_package({bytes});
    ASSERT_EQ(contents.modules.at(0).images.at(0).read_ptx(), text);
    ASSERT_EQ(plan_of(contents.modules[0].images[0]), ptx::split_module(text));
    ASSERT_EQ(package_bytes(contents.modules, contents.profile), bytes);

    std::string exported;
    ExportWriter writer([&](std::string_view piece) { exported += piece; });
    for (unsigned i = 0; i < seed % 4; ++i)
      writer.add(encode_entry(CacheKey::of({cat(i)}), bytes.substr(0, i * seed), {}));
    writer.finish();
    const std::vector<std::string_view> entries = read_export(exported);
    ASSERT_THAT(entries, SizeIs(seed % 4));
    for (unsigned i = 0; i < seed % 4; ++i) ASSERT_EQ(decode_entry(entries[i]), bytes.substr(0, i * seed));
  }
}

}  // namespace
}  // namespace kpk::test
