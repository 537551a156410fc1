#include "select/route.hpp"

#include "helpers/helpers.hpp"
#include "helpers/routes.hpp"

namespace kpk::test {
namespace {

TEST(Route, ExactSassThenTheNearestCompatibleThenTheHighestPtx) {
  const Module module = module_with("compute_75 sm_80 sm_86 sm_90 sm_90a compute_80 compute_90a compute_120");
  EXPECT_EQ(chosen(module, {{86}}), "exact-sass sm_86");
  EXPECT_EQ(chosen(module, {{90}}), "exact-sass sm_90a");
  EXPECT_EQ(chosen(module, {{89}}), "compatible-sass sm_86");
  EXPECT_EQ(chosen(module, {{87}}), "ptx compute_80");
  EXPECT_EQ(chosen(module, {{100}}), "ptx compute_80");
  EXPECT_EQ(chosen(module, {{70}}), "none");
}

TEST(Route, APolicyChangesTheOrder) {
  const Module module = module_with("sm_80 compute_80");
  EXPECT_EQ(chosen(module, {{86}}, Policy::kExact), "ptx compute_80");
  EXPECT_EQ(chosen(module, {{80}}, Policy::kExact), "exact-sass sm_80");
  EXPECT_EQ(chosen(module_with("sm_80"), {{86}}, Policy::kExact), "compatible-sass sm_80");
  EXPECT_EQ(chosen(module, {{80}}, Policy::kPtx), "ptx compute_80");
  EXPECT_THAT(explain_no_route(module_with("sm_80"), {{80}}, {Policy::kPtx}), HasSubstr("Unset KPACK_POLICY"));
}

TEST(Route, ADriverOfAnOlderMajorVersionGetsNoNewerCode) {
  Module module = module_with("sm_90 compute_80");
  module.images[0].version = 1302;
  module.images[1].version = 900;
  EXPECT_EQ(chosen(module, {{90}, 1300}), "exact-sass sm_90");
  EXPECT_THAT(explain_no_route(module, {{90}, 1204}, {}),
              AllOf(HasSubstr("built with CUDA 13, and the driver supports only 12.4"),
                    HasSubstr("upgrade the driver to one for CUDA 13")));
}

TEST(Route, AnImageThatCannotBeUsedIsPassedOver) {
  Module module = module_with("sm_90 compute_90 compute_80");
  module.images[0].code.encoding = static_cast<Encoding>(77);
  module.images[1].options = "--options-file=x";
  EXPECT_EQ(chosen(module, {{90}}), "driver compute_90");
  EXPECT_EQ(choose_route(module, {{90}}, offline_ptx_rules({})).image->name(), "compute_80");
}

TEST(Route, ARefusalNamesTheDeviceEachImageAndTheRemedy) {
  EXPECT_EQ(explain_no_route(module_with("sm_80 compute_90a"), {{120}, 1300, 0, "NVIDIA GeForce RTX 5090"}, {}),
            "attention.cu cannot run on device 0 (NVIDIA GeForce RTX 5090, sm_120)\n"
            "  sm_80        built for another GPU generation\n"
            "  compute_90a  'a' code runs on sm_90 only\n"
            "Add sm_120, or plain PTX such as compute_120, to --arch and rebuild the package.");
}

}  // namespace
}  // namespace kpk::test
