// The programs in tests/cases, as nvcc compiles them.
#include <algorithm>
#include <map>

#include "compile/compiler.hpp"
#include "compile/ptxas_options.hpp"
#include "helpers/equivalence.hpp"
#include "helpers/helpers.hpp"
#include "package/pack.hpp"
#include "package/spelling.hpp"
#include "ptx/split.hpp"

namespace kpk::test {
namespace {

Image ptx_of(const std::string& file) { return packed_modules(file).at(0).images.back(); }

/// Each unit as its kernels' names, sorted.
Names partition_of(const std::string& program) {
  Names units;
  for (const ptx::Unit& unit : plan_of(ptx_of("cases/" + program)).units) {
    Names kernels;
    for (const std::string& name : unit.kernels) {
      const std::string full = short_name(name);
      // CUB's template arguments and namespace change with each release.
      const std::string_view plain = parts_of(full).template_name;
      kernels.emplace_back(full.starts_with("cub::") ? plain.substr(plain.rfind(':') + 1) : full);
    }
    std::ranges::sort(kernels);
    if (!kernels.empty()) units.push_back(join(kernels, " + "));
  }
  return units;
}

const std::map<std::string, Names>& expected_partitions() {
  static const std::map<std::string, Names> partitions{
      {"concurrent_first_launch", {"advance<1>", "advance<2>", "advance<3>", "advance<4>", "unrelated"}},
      {"const_lookup_table", {"backwards + forwards + product", "unrelated"}},
      {"constant_by_offset", {"publish + with_none + with_own_constant", "unrelated"}},
      {"constant_set_between_launches", {"scale + total", "unrelated"}},
      {"cooperative_grid_sync", {"rotate", "unrelated"}},
      {"device_printf_and_assert", {"announce", "checked_divide", "unrelated"}},
      {"device_reset", {"count", "never_launched", "unrelated"}},
      {"extended_temporary", {"get + put", "unrelated"}},
      {"graph_node_function", {"hidden", "sibling"}},
      {"heap_across_kernels", {"take", "give_back", "unrelated"}},
      {"kernel_identity", {"anonymous", "unrelated"}},
      {"launch_outside_main", {"early", "late", "unrelated"}},
      {"first_launch_in_stream_capture", {"add", "multiply", "unrelated"}},
      {"function_pointer_across_kernels", {"apply + choose + unrelated"}},
      {"large_dynamic_shared_memory", {"sum_tile<1>", "sum_tile<3>", "unrelated"}},
      {"lineinfo_build", {"inlined_calls", "real_call", "unrelated"}},
      {"literal_identity", {"get + put", "unrelated"}},
      {"managed_variable", {"deposit + report", "unrelated"}},
      {"recursive_noinline_callee", {"direct", "mutual", "unrelated"}},
      {"register_limit_and_no_fmad", {"hungry", "multiply_add", "multiply_add_in_ptx", "unrelated"}},
      {"shared_device_counter", {"add_per_thread + double_and_report", "unrelated"}},
      {"template_and_anonymous_kernels",
       {"scale<int, 2>", "scale<int, 22>", "scale<double, 2>", "apply<AddOffset>", "mark", "mark", "inner::mark",
        "unrelated"}},
      {"thrust_sort_cub_reduce",
       {"DeviceRadixSortSingleTileKernel", "DeviceRadixSortHistogramKernel", "DeviceRadixSortExclusiveSumKernel",
        "DeviceRadixSortOnesweepKernel", "DeviceReduceKernel", "DeviceReduceSingleTileKernel",
        "DeviceReduceSingleTileKernel", "EmptyKernel", "unrelated"}},
      {"write_through_symbol_address", {"write_through", "read_by_name", "unrelated"}},
  };
  return partitions;
}

void expect_same_machine_code(const Image& image, Arch target) {
  const Comparison result = compare_with_units(image.read_ptx(), translate_ptxas_options(image.options), target, 2);
  EXPECT_THAT(result.differences, IsEmpty()) << target.sm_name();
  EXPECT_GT(result.kernels, 1U);
}

class Case : public testing::TestWithParam<std::string_view> {};

TEST_P(Case, HasExactlyTheExpectedUnits) {
  const std::string program(GetParam());
  EXPECT_THAT(partition_of(program), testing::UnorderedElementsAreArray(expected_partitions().at(program)));
}

TEST_P(Case, UnitsHaveTheModulesMachineCode) { expect_same_machine_code(ptx_of(cat("cases/", GetParam())), {90}); }

INSTANTIATE_TEST_SUITE_P(Cases, Case, testing::ValuesIn(split(KPK_TEST_CASES, ",")),
                         [](const auto& info) { return std::string(info.param); });

TEST(MachineCode, IsTheModulesOnEachGenerationWhereAddressesMove) {
  for (const uint32_t target : {80, 90, 120}) {
    for (const char* file : {"tables.fatbin", "sample.fatbin"}) expect_same_machine_code(ptx_of(file), {target});
  }
}

TEST(MachineCode, IsTheModulesForTheExamplesKernelsWithLineInformation) {
  expect_same_machine_code(ptx_of("attention.fatbin"), {90});
}

/// Compares the module with the unit that has `kernel`, after an edit to the unit's text.
Names differences_after_edit(const char* file, std::string_view kernel, std::string_view from, std::string_view to) {
  const std::string text = ptx_of(file).read_ptx();
  const ptx::Plan plan = ptx::split_module(text);
  Comparison result;
  for (const ptx::Unit& unit : plan.units) {
    if (unit.kernels.empty() || short_name(unit.kernels[0]) != kernel) continue;
    const std::string edited = replace_all(ptx::unit_text(text, plan, unit), from, to);
    compare_cubins(compile_ptx(text, {{90}}), compile_ptx(edited, {{90}}), plan, result);
  }
  return result.differences;
}

TEST(MachineCode, KeepsTheBaseOfDynamicSharedMemoryThatANeighbourAligns) {
  expect_same_machine_code(ptx_of("aligned_shared.fatbin"), {90});
  EXPECT_THAT(
      differences_after_edit("aligned_shared.fatbin", "use_loose", ".extern .shared .align 512 .b8 strict[];", ""),
      Not(IsEmpty()));
}

TEST(MachineCode, TheComparisonSeesAnAddressThatResolvesElsewhere) {
  // Each edit leaves every instruction's bits as they were.
  EXPECT_THAT(differences_after_edit("tables.fatbin", "use_first", "first_total", "other_total"), SizeIs(1));
  EXPECT_THAT(differences_after_edit("tables.fatbin", "use_first", "{102, 105,", "{102, 106,"), SizeIs(1));
  EXPECT_THAT(differences_after_edit("tables.fatbin", "use_second", "factor", "other"), SizeIs(1));
}

}  // namespace
}  // namespace kpk::test
