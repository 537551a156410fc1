// The tool's operations, by the values that they return.

#include "binary/fatbin.hpp"
#include "helpers/helpers.hpp"
#include "ops/build.hpp"
#include "ops/cache.hpp"
#include "ops/check.hpp"
#include "ops/doctor.hpp"
#include "ops/explain.hpp"
#include "ops/header.hpp"
#include "ops/inspect.hpp"
#include "ops/retarget.hpp"
#include "ops/status_files.hpp"
#include "ops/verify.hpp"
#include "ops/warm.hpp"
#include "os/process.hpp"

namespace kpk::test {
namespace {

using VerdictKind = ops::Outlook::Kind;

class Operations : public testing::Test {
 protected:
  Operations() {
    settings.cache.directory = path("cache");
    settings.ptxas = "none";
    settings.log_level = LogLevel::kWarn;
    settings.log_sink = [this](LogLevel /*level*/, const std::string& line) { warnings.add(line); };
  }

  std::string path(std::string_view name) const { return cat(folder.path(), '/', name); }

  std::string write(std::string_view name, std::string_view bytes) const {
    write_text(path(name), bytes);
    return path(name);
  }

  /// With the kernels a and b as PTX, and SASS for sm_86.
  std::string package() const {
    return write("k.kpk", package_bytes({make_module("m.cu", module_ptx({"a", "b"}), {{86}})}));
  }

  std::string fatbin(std::string_view name) const {
    const std::string ptx = module_ptx({"a"}) + '\0';
    const FatbinEntry entry{.kind = FatbinEntry::Kind::kPtx, .arch = {75}, .isa = 800, .stored = ptx};
    return write(name, write_fatbin({entry}));
  }

  ops::Verdict verdict_on(const std::vector<std::string>& paths, const std::string& device) const {
    return ops::explain({{paths}, {device}}, settings, steps).verdicts.at(0);
  }

  std::optional<std::string> cure_on(const std::vector<std::string>& paths, const std::string& device) const {
    return ops::explain({{paths}, {device}}, settings, steps).cure.command;
  }

  TemporaryDirectory folder;
  Lines warnings;
  Settings settings = read_settings();
  ops::Steps steps;
};

TEST_F(Operations, BuildCountsWhatItHasWrittenAndTellsItsSteps) {
  struct Listener : ops::Steps::Listener {
    void on_step(const ops::Steps::Report& report) override {
      steps.add(cat(report.label, ' ', report.done, '/', report.count));
    }
    void on_end() override {}
    Lines steps;
  } listener;
  const ops::BuildOptions options{
      .output = path("k.kpk"), .archs = "90-real", .inputs = {write("k.ptx", module_ptx({"a", "b"}))}};
  const ops::BuildResult result = ops::build(options, settings, ops::Steps(&listener));
  EXPECT_EQ(result.modules, 1U);
  EXPECT_EQ(result.kernels, 2U);
  EXPECT_EQ(result.bytes, read_file(options.output).size());
  EXPECT_THAT(listener.steps.all(), ElementsAre("reading and compiling 1/1", "assembling 1/1", "packing 1/1"));
  EXPECT_EQ(verdict_on({options.output}, "sm_90").kind, VerdictKind::kRunsAtOnce);
}

TEST_F(Operations, ASurveyWithNoCodeTellsUnreadFilesFromNone) {
  write("notes.txt", "text");
  EXPECT_THROW(ops::survey_paths({{folder.path()}}, Log()), ops::NoCode);
  write("a.kpk", "damaged");
  write("b.kpk", "damaged");
  EXPECT_THAT([&] { ops::survey_paths({{folder.path()}}, Log()); },
              testing::Throws<ops::NothingRead>(testing::Field(&ops::NothingRead::others, SizeIs(1))));
  package();
  const ops::Survey survey = ops::survey_paths({{folder.path()}}, Log());
  EXPECT_THAT(survey.contents.modules, SizeIs(1));
  EXPECT_THAT(survey.omissions.unread, SizeIs(2));
  EXPECT_EQ(verdict_on({folder.path()}, "sm_86").kind, VerdictKind::kUnknown);
}

TEST_F(Operations, TheCureOfAStallSuitsHowTheCodeIsStored) {
  EXPECT_EQ(cure_on({package()}, "sm_90"), cat("kpack warm ", path("k.kpk"), " --device sm_90"));
  EXPECT_FALSE(verdict_on({package()}, "sm_90").driver_stall);
  remove_file(path("k.kpk"));

  const std::string one = fatbin("one.fatbin");
  const std::string two = fatbin("two.fatbin");
  EXPECT_EQ(cure_on({one}, "sm_90"), cat("kpack retarget ", one, " --device sm_90 -o fixed/"));
  EXPECT_GT(verdict_on({one}, "sm_90").driver_stall.value_or(ops::Stall()).likely, 0);
  EXPECT_EQ(cure_on({one, two}, "sm_90"), cat("kpack retarget ", one, ' ', two, " --device sm_90 --in-place"));
  EXPECT_EQ(cure_on({folder.path()}, "sm_90@580,A100"),
            cat("kpack retarget ", folder.path(), " --device sm_90@580,sm_80 --in-place"));
}

TEST_F(Operations, CodeThatIsTooNewForAGpuCannotRunAndHasNoCure) {
  const ops::Verdict verdict = verdict_on({package()}, "sm_60");
  EXPECT_EQ(verdict.kind, VerdictKind::kCannotRun);
  EXPECT_FALSE(cure_on({package()}, "sm_60"));
}

TEST_F(Operations, CheckHasAGapForEachGpuThatLacksWhatIsRequired) {
  ops::CheckOptions options{{{package()}}, {"sm_86,sm_90"}};
  EXPECT_TRUE(ops::check(options, settings, steps).is_ok);
  options.require = "sass";
  const ops::CheckResult result = ops::check(options, settings, steps);
  EXPECT_FALSE(result.is_ok);
  EXPECT_FALSE(result.coverage.at(0).at(0).gap);
  EXPECT_THAT(result.coverage.at(0).at(1).gap.value_or(""), HasSubstr("has no SASS for sm_90"));
}

TEST_F(Operations, RetargetAddsSassAndWritesNothingWhileAGapRemains) {
  ops::RetargetOptions options{{{fatbin("one.fatbin")}}, path("copy.fatbin"), {"sm_90"}};
  const ops::RetargetResult result = ops::retarget(options, settings, steps);
  EXPECT_EQ(result.output, real_path(options.output));
  EXPECT_EQ(result.files.at(0).added, 1U);
  EXPECT_EQ(verdict_on({options.output}, "sm_90").kind, VerdictKind::kRunsAtOnce);

  options = {{{package()}}, path("copy.kpk"), {"sm_90"}};
  const ops::RetargetResult refused = ops::retarget(options, settings, steps);
  EXPECT_FALSE(refused.output);
  EXPECT_THAT(refused.gaps, SizeIs(1));
  EXPECT_FALSE(file_status(options.output));
}

TEST_F(Operations, WhatWarmHasCompiledItsCheckNoLongerMisses) {
  const ops::WarmOptions options{
      .paths = {{package()}}, .device = {"sm_90"}, .profiles = {write("p", "a\ngone\n")}, .seed = path("seed")};
  EXPECT_EQ(ops::warm(options, settings, steps).counts.done, 1U);
  const ops::WarmCheck profiled = ops::check_warm(options, settings, steps);
  EXPECT_EQ(profiled.missing, 0U);
  EXPECT_EQ(profiled.stale_names, 1U);
  EXPECT_THAT(warnings.all(), Contains(HasSubstr("no kernel matches 1 of the profile's 2 names")));
  EXPECT_EQ(ops::check_warm({.paths = options.paths, .device = options.device, .seed = options.seed}, settings, steps)
                .missing,
            1U);
}

TEST_F(Operations, VerifyAssemblesPtxEvenWhereThereIsSass) {
  const ops::VerifyResult result = ops::verify({{{package()}}, {"sm_86"}}, settings, steps);
  EXPECT_EQ(result.images, 2U);
  EXPECT_EQ(result.units, 2U);
  EXPECT_THAT(result.errors, IsEmpty());
  const std::string bad = write("bad.ptx", kPtxHeader + kernel_ptx("bad", "no.such %r1;\n"));
  EXPECT_THAT(ops::verify({{{bad}}, {"sm_86"}}, settings, steps).errors, SizeIs(1));
}

TEST_F(Operations, InspectGivesEachKernelItsUnitAndResources) {
  const ops::Inspection inspection = ops::inspect({{{package()}}, {"sm_86"}, true}, settings, steps);
  EXPECT_EQ(inspection.kernel_count, 2U);
  const ops::ModuleReport& module = inspection.modules.at(0);
  EXPECT_EQ(module.route, Route::kExactSass);
  EXPECT_EQ(module.kernels.at("b").unit, 2U);
  EXPECT_GT(module.kernels.at("b").resources.at(0).second.registers, 0U);
}

TEST_F(Operations, AHeaderHasTheChosenLaunchersAndReplacesNoOtherFile) {
  ops::HeaderOptions options{.file = package(), .output = path("k.hpp"), .name = "k", .kernels = {"b"}};
  ops::write_header(options, settings, steps);
  EXPECT_THAT(read_file(options.output), AllOf(HasSubstr("inline void b("), Not(HasSubstr("inline void a("))));
  options.output = write("mine.hpp", "mine");
  EXPECT_THAT(error_of([&] { ops::write_header(options, settings, steps); }), HasSubstr("kpack did not make it"));
}

TEST_F(Operations, AnExportLeavesOutWhatIsDamaged) {
  ops::warm({.paths = {{package()}}, .device = {"sm_90"}}, settings, steps);
  DiskStore store({settings.cache.directory}, Log());
  const std::string damaged = store.list_all().at(0).path;
  write_text(damaged, "damaged");
  const ops::Exported exported = ops::export_entries(store, path("all.kpx"));
  EXPECT_EQ(exported.skipped, 1U);
  EXPECT_EQ(ops::remove_damaged_entries(store).at(0).path, damaged);
  DiskStore other({path("other")}, Log());
  EXPECT_EQ(ops::import_entries(other, path("all.kpx")), exported.entries);
  EXPECT_THAT(other.list_all(), SizeIs(store.list_all().size()));
}

TEST_F(Operations, OnlyTheStatusOfALiveProcessCounts) {
  const auto status = [](uint64_t start) {
    return cat(R"({"ready":true,"needed":{},"background":{},"pid":)", process_id(), R"(,"process_start":)", start, '}');
  };
  write("s1.json", status(process_start(process_id()).value_or(0)));
  write("s2.json", status(1));
  EXPECT_TRUE(ops::read_readiness(path("s%p.json"), 1).is_ready);
  EXPECT_FALSE(ops::read_readiness(path("s%p.json"), 2).is_ready);
}

TEST_F(Operations, ADiagnosisHasEachNamedGpuAndEachBadSetting) {
  settings.warnings = {"ignoring KPACK_JOBS"};
  const ops::Diagnosis diagnosis = ops::diagnose({"sm_90"}, settings);
  EXPECT_EQ(diagnosis.gpus.at(0).ptx_route, Route::kPtx);
  EXPECT_THAT(diagnosis.problems, Contains("ignoring KPACK_JOBS"));
}

}  // namespace
}  // namespace kpk::test
