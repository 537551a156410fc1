// Each of the library's file calls fails in turn.

#include <atomic>
#include <cerrno>

#include "api/api_fixture.hpp"
#include "faults/injection.hpp"
#include "store/entry.hpp"

namespace kpk::test {
namespace {

struct Faults {
  std::atomic<int> calls = 0;
  std::atomic<int> first = -1;
  std::atomic<int> last = -1;
  std::atomic<int> code = 0;
  std::atomic<bool> writes_only = false;
} faults;

int fail_in_turn(std::string_view function) {
  const bool takes_room = function == "write" || function == "pwrite" || function == "mkdir" || function == "rename" ||
                          function == "close" || function == "open";
  if (faults.writes_only && !takes_room) return 0;
  const int call = faults.calls++;
  return call < faults.first || call > faults.last ? 0 : faults.code.load();
}

class FileFaults : public ApiTest, public testing::WithParamInterface<int> {
 protected:
  /// A cold start and a warm one, with the calls from `first` to `last` failing. Returns how many there were.
  int start_twice(int first, int last) {
    const TemporaryDirectory folder;
    options.cache_dir = folder.path() + "/cache";
    int calls = 0;
    for (int start = 0; start < 2; ++start) {
      {
        const kpack::Package package = open({module});
        faults.calls = calls;
        faults.first = first;
        faults.last = last;
        EXPECT_EQ(package.kernel("a").info().parameter_count, 1U);
      }
      faults.last = -1;
      calls = faults.calls;
    }
    for (const std::string& file : entries_in(folder.path())) {
      // Only a file system that goes on failing can keep kpack from clearing up.
      if (is_temporary_name(base_name(file)) && first != last && !faults.writes_only) continue;
      const std::string entry = read_file(file);
      EXPECT_TRUE(file.ends_with(".kpe") && !entry_fault(entry, entry_key(entry))) << file;
    }
    return calls;
  }

  const Module module = make_module("m.cu", module_ptx({"a"}));
};

TEST_P(FileFaults, TheKernelArrivesWhicheverCallFailsOnceOrFromThenOn) {
  kpack::device_info();
  static const auto* const in_turn = new Injection{fail_in_turn};
  inject(in_turn);
  faults.code = GetParam();
  faults.writes_only = GetParam() == ENOSPC || GetParam() == EDQUOT;
  const int calls = start_twice(-1, -1);
  ASSERT_GT(calls, 15);
  ASSERT_THAT(compiled.all(), SizeIs(1));
  for (int call = GetParam() % KPK_TEST_STRIDE; call < calls; call += KPK_TEST_STRIDE) {
    SCOPED_TRACE(call);
    start_twice(call, call);
    start_twice(call, INT32_MAX);
  }
  EXPECT_THAT(warnings.all(), Contains(HasSubstr(std::generic_category().message(GetParam()))));
}

INSTANTIATE_TEST_SUITE_P(Errors, FileFaults, testing::Values(ESTALE, EBUSY, ENOENT, ENOLCK, ENOSYS, ENOSPC, EDQUOT));

}  // namespace
}  // namespace kpk::test
