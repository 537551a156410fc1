#include "binary/cubin_edit.hpp"

#include "binary/elf.hpp"
#include "compiler/nvptx_compiler.hpp"
#include "helpers/helpers.hpp"

namespace kpk::test {
namespace {

std::string cubin_with_two_variables(uint32_t arch, const std::vector<std::string>& options = {}) {
  const std::string body = "ld.global.u32 %r1, [one];\nst.global.u32 [two], %r1;\n";
  return compile_ptx(cat(kPtxHeader, ".global .u32 one = 1;\n.global .u32 two[4];\n", kernel_ptx("k", body)),
                     {{arch}, options});
}

TEST(CubinEdit, ABoundVariableHasItsAddressInTheTableAndNoRelocation) {
  constexpr uint64_t kAddress = 0x7F1234567800;
  for (const auto& [arch, relocations] : {std::pair(80U, ".rel.nv.constant4"), std::pair(90U, ".rela.nv.constant4")}) {
    const std::string cubin = cubin_with_two_variables(arch);
    const std::string bound = bind_variables(cubin, {{"two", kAddress}});
    const ElfFile before(cubin);
    const ElfFile after(bound);
    const std::string_view kept = after.find_section(relocations)->data;
    ASSERT_EQ(kept.size(), before.find_section(relocations)->size / 2);
    EXPECT_EQ(after.symbols().at(read_at<uint32_t>(kept, 12)).name, "one");
    const auto slot_of_one = read_at<uint64_t>(kept, 0);
    EXPECT_EQ(read_at<uint64_t>(after.find_section(".nv.constant4")->data, 8 - slot_of_one), kAddress);
    EXPECT_EQ(after.find_section(".text.k")->data, before.find_section(".text.k")->data);
  }
}

TEST(CubinEdit, AnAddressInsideAnInstructionIsWrittenInItsTwoHalves) {
  for (const uint32_t arch : {80U, 89U, 90U}) {
    const std::string cubin = cubin_with_two_variables(arch, {"--compile-only"});
    const std::string bound = bind_variables(cubin, {{"one", 0x7F1234567800}});
    const std::string_view before = ElfFile(cubin).find_section(".text.k")->data;
    const std::string_view after = ElfFile(bound).find_section(".text.k")->data;
    std::vector<uint32_t> changed;
    for (size_t at = 0; at < after.size(); at += sizeof(uint32_t)) {
      if (read_at<uint32_t>(after, at) != read_at<uint32_t>(before, at))
        changed.push_back(read_at<uint32_t>(after, at));
    }
    EXPECT_THAT(changed, testing::UnorderedElementsAre(0x7F12U, 0x34567800U)) << arch;
  }
}

TEST(CubinEdit, AVariableShrinksAndNeverGrows) {
  const std::string cubin = shrink_variables(cubin_with_two_variables(120), {{"one", 100}, {"two", 3}});
  std::map<std::string_view, uint64_t> sizes;
  for (const ElfFile::Symbol& symbol : ElfFile(cubin).symbols()) sizes[symbol.name] = symbol.size;
  EXPECT_EQ(sizes["one"], 4U);
  EXPECT_EQ(sizes["two"], 3U);
}

}  // namespace
}  // namespace kpk::test
