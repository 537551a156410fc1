#include "adapter/modules/decide.hpp"

#include <gmock/gmock.h>

namespace kpk::adapter {
namespace {

using testing::HasSubstr;
using enum Decision::Kind;

constexpr uint64_t kLargePtx = 4 * kMiB;

Image ptx_for(uint32_t arch, uint64_t size = kLargePtx) {
  return {.kind = Image::Kind::kPtx, .arch = {arch}, .version = 800, .code = {.size = size}};
}

Image sass_for(uint32_t arch) { return {.kind = Image::Kind::kSass, .arch = {arch}}; }

class Decide : public testing::Test {
 protected:
  Decision of(std::vector<Image> images, Form form = Form::kWrapper, Api api = Api::kLibrary) {
    request.module.images = std::move(images);
    request.form = form;
    return decide(request, api, devices, settings, environment);
  }

  LoadRequest request;
  std::vector<Device> devices{{.arch = {90}}};
  Settings settings;
  ProcessEnvironment environment;
};

TEST_F(Decide, SassThatRunsIsPassedOnWhateverElseIsOdd) {
  request.reason = "it has an odd option";
  environment.unknown_function = "cuFuture";
  EXPECT_EQ(of({sass_for(90), ptx_for(80)}).kind, kPass);
}

TEST_F(Decide, AModuleThatNothingCanRunHasNoRoute) { EXPECT_EQ(of({sass_for(80), ptx_for(100)}).kind, kNoRoute); }

TEST_F(Decide, TheNewestPtxThatFitsIsSplit) {
  const Decision decision = of({ptx_for(75), ptx_for(80), ptx_for(100), sass_for(80)});
  EXPECT_EQ(decision.kind, kSplit);
  EXPECT_EQ(decision.shared.ptx, &request.module.images[1]);
}

TEST_F(Decide, AModuleIsLeftWithTheReason) {
  environment.is_jit_forced = true;
  EXPECT_THAT(of({sass_for(90), ptx_for(80)}).reason, HasSubstr("CUDA_FORCE_PTX_JIT"));
  environment.unknown_function = "cuFuture";
  EXPECT_THAT(of({ptx_for(80)}).reason, HasSubstr("cuFuture"));
  EXPECT_EQ(of({ptx_for(80)}).kind, kLeave);
}

TEST_F(Decide, WhatPrivateCallsCouldSearchIsServedWhole) {
  EXPECT_EQ(of({ptx_for(80)}, Form::kFatbin, Api::kModule).kind, kSplit);
  EXPECT_EQ(of({ptx_for(80, 1000)}, Form::kFatbin, Api::kModule).kind, kWhole);
  environment.has_private_access = true;
  EXPECT_EQ(of({ptx_for(80)}, Form::kFatbin).kind, kWhole);
  EXPECT_EQ(of({ptx_for(80, 1000)}, Form::kText).kind, kWhole);
  EXPECT_EQ(of({ptx_for(80)}, Form::kText).kind, kSplit);
  EXPECT_EQ(of({ptx_for(80, 1000)}, Form::kWrapper).kind, kSplit);
}

TEST_F(Decide, ALookUpThatMayGoPastTheAdapterRulesOutSplittingUnlessThatIsForced) {
  environment.bypass = [] { return Bypass::kAlways; };
  EXPECT_EQ(of({ptx_for(80)}).kind, kWhole);
  settings.splitting = Splitting::kAlways;
  EXPECT_EQ(of({ptx_for(80)}).kind, kSplit);
}

}  // namespace
}  // namespace kpk::adapter
