// The linker sends each of the library's file calls through here, where any one can be made to fail.

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <set>

#include "api/api_fixture.hpp"
#include "cache/entry.hpp"

namespace {

struct Faults {
  std::atomic<int> calls = 0;
  std::atomic<int> first = -1;
  std::atomic<int> last = -1;
  std::atomic<int> code = 0;
  std::atomic<bool> writes_only = false;
} faults;

bool is_to_fail(std::string_view function) {
  const bool takes_room = function == "write" || function == "pwrite" || function == "mkdir" || function == "rename" ||
                          function == "close" || function == "open";
  if (faults.writes_only && !takes_room) return false;
  const int call = faults.calls++;
  if (call < faults.first || call > faults.last) return false;
  errno = faults.code;
  return true;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,bugprone-macro-parentheses)
#define WRAP(name, Result, failure, parameters, arguments) \
  extern "C" Result __real_##name parameters;              \
  extern "C" Result __wrap_##name parameters { return is_to_fail(#name) ? failure : __real_##name arguments; }
WRAP(open, int, -1, (const char* path, int flags, mode_t mode), (path, flags, mode))
WRAP(read, ssize_t, -1, (int fd, void* bytes, size_t size), (fd, bytes, size))
WRAP(pread, ssize_t, -1, (int fd, void* bytes, size_t size, off_t at), (fd, bytes, size, at))
WRAP(write, ssize_t, -1, (int fd, const void* bytes, size_t size), (fd, bytes, size))
WRAP(pwrite, ssize_t, -1, (int fd, const void* bytes, size_t size, off_t at), (fd, bytes, size, at))
WRAP(ftruncate, int, -1, (int fd, off_t size), (fd, size))
WRAP(fcntl, int, -1, (int fd, int command, void* argument), (fd, command, argument))
WRAP(stat, int, -1, (const char* path, struct stat* status), (path, status))
WRAP(fstat, int, -1, (int fd, struct stat* status), (fd, status))
WRAP(mkdir, int, -1, (const char* path, mode_t mode), (path, mode))
WRAP(rename, int, -1, (const char* from, const char* to), (from, to))
WRAP(unlink, int, -1, (const char* path), (path))
WRAP(fchmod, int, -1, (int fd, mode_t mode), (fd, mode))
WRAP(chmod, int, -1, (const char* path, mode_t mode), (path, mode))
WRAP(futimens, int, -1, (int fd, const timespec* times), (fd, times))
WRAP(utimensat, int, -1, (int folder, const char* path, const timespec* times, int flags), (folder, path, times, flags))
WRAP(opendir, DIR*, nullptr, (const char* path), (path))
WRAP(readdir, dirent*, nullptr, (DIR * folder), (folder))

extern "C" int __real_close(int fd);
extern "C" int __wrap_close(int fd) { return __real_close(fd) != 0 || is_to_fail("close") ? -1 : 0; }
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,bugprone-macro-parentheses)

namespace kpk::test {
namespace {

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
