#include <algorithm>

#include "binary/archive.hpp"
#include "binary/cubin.hpp"
#include "binary/fatbin.hpp"
#include "compiler/nvptx_compiler.hpp"
#include "helpers/helpers.hpp"
#include "os/child_process.hpp"
#include "package/import.hpp"
#include "package/pack.hpp"
#include "package/spelling.hpp"

namespace kpk::test {
namespace {

/// The number before `label` in the part of ptxas's report that is about `kernel`; 0 if there is none.
uint64_t reported(std::string_view report, const std::string& kernel, std::string_view label) {
  report.remove_prefix(report.find("Function properties for " + kernel + "\n"));
  report = report.substr(0, report.find("Compil"));
  const size_t at = report.find(label);
  return at == std::string_view::npos ? 0 : parse_number(split(report.substr(0, at), " \n").back()).value();
}

TEST(Cubin, ResourcesAreWhatPtxasReports) {
  const TemporaryDirectory folder;
  const std::string ptx = folder.path() + "/sample.ptx";
  const std::string output = folder.path() + "/sample.cubin";
  write_text(ptx, packed_modules("sample.fatbin").at(0).images.back().read_ptx());
  const std::string release = run_process({KPK_TEST_PTXAS, "--version"}).output;
  for (const std::string arch : {"sm_80", "sm_90", "sm_90a", "sm_100"}) {
    const ProcessResult ptxas = run_process({KPK_TEST_PTXAS, "-v", "-arch", arch, "-o", output, ptx});
    const Cubin cubin = read_cubin(read_file(output));
    EXPECT_EQ(cubin.arch.sm_name(), arch);
    EXPECT_EQ(cubin.virtual_arch, 75U);
    EXPECT_THAT(release, HasSubstr(cat("release ", cubin.toolkit / 100, '.')));
    EXPECT_THAT(cubin.kernels, SizeIs(15));
    for (const auto& [name, used] : cubin.kernels) {
      SCOPED_TRACE(cat(arch, ' ', name));
      EXPECT_EQ(used.registers, reported(ptxas.output, name, " registers"));
      EXPECT_EQ(used.shared_bytes, reported(ptxas.output, name, " bytes smem"));
      EXPECT_EQ(used.stack_bytes, reported(ptxas.output, name, " bytes stack frame"));
      // Each instruction moves 4 to 16 bytes.
      const uint64_t spilled =
          reported(ptxas.output, name, " bytes spill stores") + reported(ptxas.output, name, " bytes spill loads");
      EXPECT_THAT(used.spills.value(), AllOf(testing::Le(spilled / 4), testing::Ge(spilled / 16)));
      if (short_name(name) == "spill" && arch == "sm_90") {
        EXPECT_GT(spilled, 0U);
      }
    }
    EXPECT_THAT(cubin.find_kernel("_Z4pickPi5Larges")->resources.parameter_sizes, ElementsAre(8, 12000, 2));
    EXPECT_THAT(cubin.find_kernel("_Z5scaleIiLi2EEvPT_S0_")->resources.parameter_sizes, ElementsAre(8, 4));
    EXPECT_THAT(cubin.variables, testing::IsSupersetOf({"counter", "weights", "balance", "untouched"}));
  }
}

TEST(Cubin, EveryTruncationIsRefused) {
  const std::string cubin = compile_ptx(module_ptx({"k"}), {{90}});
  for (size_t size = 0; size < cubin.size(); ++size) EXPECT_THROW(read_cubin(cubin.substr(0, size)), Error) << size;
}

TEST(Fatbin, RawLz4AndZstdGiveTheSameCode) {
  const std::vector<std::pair<const char*, Encoding>> files{{"saxpy-none.fatbin", Encoding::kRaw},
                                                            {"saxpy-speed.fatbin", Encoding::kLz4Block},
                                                            {"saxpy-size.fatbin", Encoding::kZstd}};
  Names packages;
  for (const auto& [file, encoding] : files) {
    const std::string bytes = read_file(built(file));
    const Fatbin fatbin = read_fatbins(bytes).at(0);
    EXPECT_THAT(fatbin, AllOf(SizeIs(3), Each(testing::Field(&FatbinEntry::encoding, encoding)))) << file;
    Module module = packed_modules(file).at(0);
    module.name = "saxpy";
    Names images;
    for (const Image& image : module.images) images.push_back(image.name());
    EXPECT_THAT(images, ElementsAre("sm_90a", "sm_100f", "compute_80"));
    packages.push_back(package_bytes({module}));
  }
  EXPECT_THAT(packages, Each(packages[0]));
}

TEST(Fatbin, KeepsPtxasOptionsAndTheSourcesName) {
  EXPECT_THAT(packed_modules("cases/register_limit_and_no_fmad").at(0).images.at(0).options,
              AllOf(HasSubstr("--fmad false"), HasSubstr("-maxrregcount=32")));
  EXPECT_EQ(packed_modules("cases/lineinfo_build").at(0).name, "lineinfo_build.cu");
}

TEST(Import, DamageAnywhereGivesAnErrorOrAModuleAndNeverACrash) {
  for (const char* file : {"saxpy-none.fatbin", "saxpy-speed.fatbin", "saxpy-size.fatbin"}) {
    const std::string intact = read_file(built(file));
    size_t refused = 0;
    for (size_t at = 0; at < intact.size(); at += 3) {
      std::string damaged = intact;
      damaged[at] = static_cast<char>(damaged[at] ^ 0x09);
      try {
        for (Module& module : import_file({damaged, nullptr}, "x").modules) index_module(module, plan_of);
      } catch (const Error&) {
        ++refused;
      }
      EXPECT_THROW(import_file({std::string_view(intact).substr(0, at), nullptr}, "x"), Error) << at;
    }
    EXPECT_GT(refused, 0U);
  }
}

TEST(Import, BlankedImagesAreLeftOutWithAWarning) {
  std::string bytes = read_file(built("saxpy-size.fatbin"));
  const Fatbin fatbin = read_fatbins(bytes).at(0);
  for (const FatbinEntry& entry : fatbin) {
    if (entry.kind == FatbinEntry::Kind::kSass)
      std::fill_n(const_cast<char*>(entry.stored.data()), entry.stored.size(), '\0');
  }
  const Import found = import_file({bytes, nullptr}, "lib.so");
  EXPECT_THAT(found.modules.at(0).images, SizeIs(1));
  EXPECT_THAT(found.warnings, ElementsAre("lib.so holds 2 images overwritten with zeros"));
}

TEST(Archive, AThinOrDamagedOneIsExplained) {
  EXPECT_THAT(error_of([] { read_archive("!<thin>\n"); }), HasSubstr("give the objects themselves"));
  EXPECT_THAT(error_of([] { read_archive("!<arch>\n" + std::string(60, 'x')); }), HasSubstr("damaged"));
}

}  // namespace
}  // namespace kpk::test
