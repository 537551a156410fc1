// Faults in choosing an image that users of other CUDA projects have met.

#include "arch/arch_list.hpp"
#include "arch/compatibility.hpp"
#include "helpers/helpers.hpp"
#include "helpers/routes.hpp"

namespace kpk::test {
namespace {

TEST(Selection, AnAImageMatchesOnlyItsOwnGpu) {
  EXPECT_EQ(chosen(module_with("compute_90a"), {{90}}), "ptx compute_90a");
  EXPECT_EQ(chosen(module_with("sm_90a compute_90a"), {{100}}), "none");
  EXPECT_EQ(chosen(module_with("sm_120a compute_120a"), {{121}}), "none");
}

TEST(Selection, AFamilyImageServesItsFamilyAndNoOther) {
  EXPECT_EQ(chosen(module_with("sm_120f"), {{120}}), "exact-sass sm_120f");
  EXPECT_EQ(chosen(module_with("sm_120a sm_120f"), {{121}}), "compatible-sass sm_120f");
  EXPECT_EQ(chosen(module_with("compute_100f"), {{103}}), "ptx compute_100f");
  EXPECT_EQ(chosen(module_with("sm_100f compute_100f"), {{120}}), "none");
}

TEST(Selection, OrinSharesNoSassInEitherDirection) {
  EXPECT_EQ(chosen(module_with("sm_80 compute_80"), {{87}}), "ptx compute_80");
  EXPECT_EQ(chosen(module_with("sm_86 sm_87"), {{89}}), "compatible-sass sm_86");
}

TEST(Selection, ThorHasTwoNamesThatSharePtxButNoSass) {
  EXPECT_THAT(parse_device_list("sm_101, sm_110, Jetson AGX Thor"), ElementsAre(Arch{101}, Arch{110}));
  EXPECT_EQ(chosen(module_with("sm_101 sm_101a compute_101a"), {{110}}), "ptx compute_101a");
  EXPECT_EQ(chosen(module_with("sm_110 sm_100"), {{101}}), "none");
  EXPECT_EQ(chosen(module_with("compute_100 compute_103"), {{101}}), "driver compute_100");
  EXPECT_EQ(chosen(module_with("compute_100 compute_103"), {{110}}), "ptx compute_103");
}

TEST(Selection, NumbersThatDoNotExistYetFollowTheGeneralRules) {
  EXPECT_EQ(chosen(module_with("sm_120 sm_121a compute_80"), {{125}}), "compatible-sass sm_120");
  EXPECT_EQ(chosen(module_with("compute_120f compute_80"), {{125}}), "driver compute_120f");
  EXPECT_EQ(chosen(module_with("sm_120 compute_120f compute_80"), {{140}}), "driver compute_80");
}

TEST(Selection, TheDriverTakesWhatTheLinkedCompilerCannot) {
  Module module = module_with("compute_50");
  const auto why = [&](const Device& device, const Rules& rules = {.nvptx = 1300}) {
    EXPECT_EQ(choose_route(module, device, rules).route, Route::kDriver);
    return explain_choice(module, device, rules);
  };
  EXPECT_THAT(why({{130}}), HasSubstr("nvPTXCompiler 13.0 cannot target sm_130"));
  EXPECT_THAT(why({{70}}), HasSubstr("cannot target sm_70"));
  EXPECT_THAT(why({{90}, 1204}), HasSubstr("the driver for CUDA 12.4 cannot load"));
  EXPECT_THAT(why({{90}}, {.nvptx = 0}), HasSubstr("built without nvPTXCompiler"));
  module.images[0].version = 902;
  EXPECT_THAT(why({{90}, 1302}), HasSubstr("PTX 9.2 is too new for nvPTXCompiler 13.0"));
}

TEST(Selection, PtxTooNewForTheDriverIsCompiledInProcessOrElseAllThreeVersionsAreNamed) {
  Module module = module_with("compute_80");
  module.images[0].version = 902;
  EXPECT_EQ(choose_route(module, {{90}, 1300}, {.nvptx = 1302}).route, Route::kPtx);
  EXPECT_THAT(explain_no_route(module, {{90}, 1300}, {.nvptx = 1301}),
              AllOf(HasSubstr("PTX 9.2 is too new for nvPTXCompiler 13.1"),
                    HasSubstr("too new for the driver for CUDA 13.0"), HasSubstr("nvidia-cuda-nvcc>=13.2")));
}

TEST(Selection, APackageMaySetAMinimumForPtxOrForbidIt) {
  Module module = module_with("sm_80 compute_61 compute_90");
  module.minimum_ptx = 80;
  EXPECT_EQ(chosen(module, {{120}}), "ptx compute_90");
  EXPECT_THAT(explain_no_route(module, {{75}}, {}), HasSubstr("the package asks for compute_80 or later"));
  module.minimum_ptx = Module::kNoPtx;
  EXPECT_EQ(chosen(module, {{120}}), "none");
  EXPECT_EQ(chosen(module, {{86}}), "compatible-sass sm_80");
}

TEST(Selection, OnlyPtxAsNewAsTheSassIsAnUpgrade) {
  const auto upgrade = [](const char* images, uint32_t device) {
    return choose_upgrade(module_with(images), {{device}}, {Policy::kUpgrade}).route;
  };
  EXPECT_EQ(upgrade("sm_80 compute_80", 86), Route::kPtx);
  EXPECT_EQ(upgrade("sm_80 compute_75", 86), Route::kNone);
  EXPECT_EQ(upgrade("sm_80 compute_80", 80), Route::kNone);
}

TEST(Products, CommonNamesGiveTheirArchitectures) {
  for (const auto& [name, number] : std::map<std::string, uint32_t>{{"RTX A4000", 86},
                                                                    {"rtx-4000 ada generation", 89},
                                                                    {"Quadro RTX 4000", 75},
                                                                    {"NVIDIA H100 80GB HBM3", 90},
                                                                    {"GeForce RTX5090", 120},
                                                                    {"RTX 4070 Ti SUPER", 89},
                                                                    {"A10", 86},
                                                                    {"A100-SXM4-40GB", 80},
                                                                    {"L40S", 89},
                                                                    {"Tesla T4", 75},
                                                                    {"GTX 1080", 61},
                                                                    {"Jetson Orin Nano", 87},
                                                                    {"RTX PRO 6000 Blackwell", 120}}) {
    EXPECT_EQ(parse_device(name), Arch{number}) << name;
  }
  EXPECT_THAT(parse_device_list("A100 H100, GTX 980 8.6"), ElementsAre(Arch{80}, Arch{90}, Arch{52}, Arch{86}));
  EXPECT_THAT(error_of([] { parse_device("RTX 4000"); }), HasSubstr("'RTX 4000' is not a device"));
}

TEST(Products, ANameThatBreaksItsSeriesPatternIsRightOrUnknown) {
  const std::map<uint32_t, Names> names{
      {50, {"GeForce GTX 960M", "GTX 950M", "Quadro K620", "Quadro M2000M"}},
      {52, {"GTX 960", "GTX 970M", "Quadro M2000"}},
      {75, {"RTX 2060", "NVIDIA T600 Laptop GPU", "Quadro T2000", "GeForce MX450", "CMP 50HX"}},
      {80, {"NVIDIA PG509-210", "AX800"}},
      {86, {"GeForce RTX 2050", "RTX 3050 Laptop GPU", "RTX 3050Ti", "GeForce MX570 A", "RTX A400", "A10M"}},
      {89, {"GeForce RTX 3050 A Laptop GPU", "RTX 500 Ada Generation", "RTX 2000E Ada Generation", "NVIDIA L2"}},
      {110, {"Jetson T5000"}},
      {120, {"NVIDIA RTX 6000D", "RTX PRO 500 Blackwell Embedded GPU"}}};
  for (const auto& [number, some] : names) {
    for (const std::string& name : some) EXPECT_THAT(parse_device_list(name), ElementsAre(Arch{number})) << name;
  }
  for (const char* name : {"GPU-5f2c81de-b200-4c1e-9a77-03d5e6f1c2aa", "MIG-7a100f3e-0a10-5b2c-8d41-1e2f3a4b5c6d",
                           "00000000:A2:00.0", "GTX 780M", "DGX Display"}) {
    EXPECT_THAT(error_of([&] { parse_device_list(name); }), HasSubstr("is not a device that kpack knows"));
  }
}

TEST(RunTimeCompiler, GetsTheGpusSassOrElseTheNewestPtxThatReachesIt) {
  const std::vector supported{75, 90, 80, 120};
  EXPECT_EQ(best_target({90}, supported), "sm_90");
  EXPECT_EQ(best_target({103}, supported), "compute_90");
  EXPECT_EQ(best_target({130}, supported), "compute_120");
  EXPECT_THAT(error_of([&] { best_target({70}, supported); }), HasSubstr("older toolkit"));
}

}  // namespace
}  // namespace kpk::test
