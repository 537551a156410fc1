// What users have stored must open in every later release, on every host. tests/released has a sample of each
// format version. Its files are never changed or removed.

#include <gmock/gmock.h>

#include "binary/cubin.hpp"
#include "package/format.hpp"
#include "package/pack.hpp"
#include "package/profile.hpp"
#include "store/disk_store.hpp"
#include "store/export.hpp"

namespace kpk::test {
namespace {

std::string released(std::string_view name) { return cat(KPK_TEST_RELEASED, '/', name); }

TEST(Released, AVersion1PackageOpensWhole) {
  const Contents contents = read_package(map_file(released("v1/sample.kpk")));
  ASSERT_EQ(contents.modules.size(), 1U);
  const Module& module = contents.modules[0];
  EXPECT_THAT(module.kernels, testing::ElementsAre("bump", "seven"));
  EXPECT_THAT(module.variables, testing::ElementsAre("counter"));
  EXPECT_EQ(module.minimum_ptx, 75U);
  EXPECT_THAT(parse_profile(contents.profile), testing::ElementsAre(Selector{"seven", ""}));
  ASSERT_EQ(module.images.size(), 3U);
  EXPECT_EQ(module.images[1].code.encoding, Encoding::kZstdDelta);
  EXPECT_EQ(read_cubin(module.images[0].code.read()).arch, Arch{80});
  EXPECT_EQ(read_cubin(module.images[1].code.read()).arch, Arch{86});
  EXPECT_EQ(module.images[2].read_ptx(), read_file(released("v1/sample.ptx")));
  EXPECT_EQ(plan_of(module.images[2]), make_plan(module.images[2], module.images[2].read_ptx()));
}

TEST(Released, APackageWithADeviceLinkAndVersion2PlansOpensWhole) {
  const Contents contents = read_package(map_file(released("v2/link.kpk")));
  ASSERT_EQ(contents.modules.size(), 1U);
  const Module& module = contents.modules[0];
  EXPECT_THAT(module.kernels, testing::ElementsAre("near"));
  EXPECT_THAT(module.variables, testing::ElementsAre("vfar"));
  EXPECT_THAT(plan_of(module.images.at(0)).units.at(0).kernels, testing::ElementsAre("near"));
}

TEST(Released, Version1EntriesAndExportsOpenWhole) {
  DiskStore store({released("v1/cache"), true, Sharing::kEveryone}, Log());
  const std::string file = read_file(released("v1/sample.kpx"));
  std::vector<std::string> kernels;
  for (const std::string_view entry : read_export(file)) {
    EXPECT_EQ(store.find(entry_key(entry)).entry, entry);
    kernels.push_back(read_cubin(decode_entry(entry)).kernels.at(0).name);
  }
  EXPECT_THAT(kernels, testing::UnorderedElementsAre("bump", "seven"));
}

}  // namespace
}  // namespace kpk::test
