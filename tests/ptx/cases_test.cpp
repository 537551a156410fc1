// The programs in tests/cases, as nvcc compiles them.
#include <algorithm>
#include <map>

#include "helpers/helpers.hpp"
#include "package/pack.hpp"
#include "package/spelling.hpp"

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
      {"graph_node_parameters", {"add_step", "twice"}},
      {"several_contexts", {"count", "never_launched"}},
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

class Case : public testing::TestWithParam<std::string_view> {};

TEST_P(Case, HasExactlyTheExpectedUnits) {
  const std::string program(GetParam());
  EXPECT_THAT(partition_of(program), testing::UnorderedElementsAreArray(expected_partitions().at(program)));
}

INSTANTIATE_TEST_SUITE_P(Cases, Case, testing::ValuesIn(split(KPK_TEST_CASES, ",")),
                         [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace kpk::test
