#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>
#include <csignal>

#include "helpers/helpers.hpp"
#include "os/child_process.hpp"
#include "os/linux/proc.hpp"
#include "os/memory.hpp"
#include "os/process.hpp"
#include "os/thread.hpp"

namespace kpk::test {
namespace {

TEST(Memory, PrefaultingBringsPagesInAndKeepsWhatTheyHold) {
  auto* const pages =
      static_cast<char*>(mmap(nullptr, kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  madvise(pages, kMiB, MADV_NOHUGEPAGE);
  madvise(pages, 1, MADV_POPULATE_WRITE);
  if (!is_resident(pages)) GTEST_SKIP() << "this takes Linux 5.14, and no emulator";
  pages[kMiB / 4] = 'k';
  EXPECT_FALSE(is_resident(pages + kMiB / 2));
  prefault({pages + 1, kMiB - 1});
  EXPECT_TRUE(is_resident(pages + kMiB / 2));
  EXPECT_EQ(pages[kMiB / 4], 'k');
  munmap(pages, kMiB);
}

TEST(Files, FailedReplacementLeavesNothingBehind) {
  const TemporaryDirectory folder;
  write_text(folder.path() + "/taken/inside", "kept");
  EXPECT_THAT(error_of([&] { replace_file(folder.path() + "/taken", "new", Access::kPrivate); }),
              HasSubstr("/taken: Is a directory"));
  EXPECT_THAT(files_in(folder.path()), ElementsAre(folder.path() + "/taken/inside"));
}

TEST(Files, PublicAccessOverridesTheUmask) {
  const TemporaryDirectory folder;
  const mode_t saved = umask(077);
  make_directories(folder.path() + "/a/b", Access::kPublic);
  replace_file(folder.path() + "/a/b/é 核", "x", Access::kPublic);
  umask(saved);
  struct stat status{};
  ASSERT_EQ(stat((folder.path() + "/a").c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0755U);
  ASSERT_EQ(stat((folder.path() + "/a/b/é 核").c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0644U);
}

TEST(Resources, Version2GroupsAreLimitedByTheirAncestors) {
  const TemporaryDirectory root;
  write_text(root.path() + "/proc/self/cgroup", "0::/pod/container\n");
  write_text(root.path() + "/sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  write_text(root.path() + "/sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
  write_text(root.path() + "/sys/fs/cgroup/pod/memory.max", "max\n");
  write_text(root.path() + "/sys/fs/cgroup/pod/container/memory.max", "2147483648\n");
  EXPECT_EQ(cgroup_limits(root.path()).cpus, 2U);
  EXPECT_EQ(cgroup_limits(root.path()).memory, 2 * kGiB);
}

TEST(Resources, FreeMemoryIsTheLeastThatAnyGroupHasLeftBesideItsFileCache) {
  const TemporaryDirectory root;
  write_text(root.path() + "/proc/self/cgroup", "0::/pod/container\n");
  write_text(root.path() + "/sys/fs/cgroup/pod/container/memory.max", "5000\n");
  write_text(root.path() + "/sys/fs/cgroup/pod/container/memory.current", "3000\n");
  write_text(root.path() + "/sys/fs/cgroup/pod/container/memory.stat",
             "anon 2700\nactive_file 100\ninactive_file 200\n");
  EXPECT_EQ(free_memory_in_cgroups(root.path()), 2300U);
  write_text(root.path() + "/sys/fs/cgroup/pod/memory.max", "8000\n");
  write_text(root.path() + "/sys/fs/cgroup/pod/memory.current", "7000\n");
  EXPECT_EQ(free_memory_in_cgroups(root.path()), 1000U);
}

TEST(Resources, Version1GroupsAreFoundAtTheMountInAContainer) {
  const TemporaryDirectory root;
  write_text(root.path() + "/proc/self/cgroup",
             "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n2:pids:/docker/abc\n");
  write_text(root.path() + "/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  write_text(root.path() + "/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write_text(root.path() + "/sys/fs/cgroup/memory/memory.limit_in_bytes", "1073741824\n");
  EXPECT_EQ(cgroup_limits(root.path()).cpus, 3U);
  EXPECT_EQ(cgroup_limits(root.path()).memory, kGiB);
}

TEST(Resources, TheThrottlingLimitAndEitherOrderOfControllersCount) {
  const TemporaryDirectory root;
  write_text(root.path() + "/proc/self/cgroup", "4:cpuacct,cpu:/\n0::/\n");
  write_text(root.path() + "/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  write_text(root.path() + "/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write_text(root.path() + "/sys/fs/cgroup/memory.high", "1073741824\n");
  EXPECT_EQ(cgroup_limits(root.path()).cpus, 3U);
  EXPECT_EQ(cgroup_limits(root.path()).memory, kGiB);
}

TEST(Thread, ReadsTheEnvironmentAsItWasAtItsStart) {
  set_environment_variable("KPK_TEST_VARIABLE", "before");
  std::atomic<bool> is_changed = false;
  std::optional<std::string> seen;
  {
    const Thread thread("test", [&] {
      is_changed.wait(false);
      seen = environment_variable("KPK_TEST_VARIABLE");
    });
    set_environment_variable("KPK_TEST_VARIABLE", "after");
    is_changed = true;
    is_changed.notify_one();
  }
  EXPECT_EQ(seen, "before");
}

TEST(Thread, HasTheProcesssCpusAndNotThoseOfThePinnedThreadThatStartsIt) {
  cpu_set_t inherited;
  {
    const Thread pinned("test", [&] {
      cpu_set_t one;
      CPU_ZERO(&one);
      CPU_SET(allowed_cpus()[0], &one);
      sched_setaffinity(0, sizeof one, &one);
      const Thread thread("test", [&] { sched_getaffinity(0, sizeof inherited, &inherited); });
    });
  }
  EXPECT_EQ(static_cast<size_t>(CPU_COUNT(&inherited)), allowed_cpus().size());
}

TEST(Thread, TakesNoneOfTheHostsSignals) {
  sigset_t mask;
  sigemptyset(&mask);
  {
    const Thread thread("test", [&] { pthread_sigmask(SIG_BLOCK, nullptr, &mask); });
  }
  EXPECT_EQ(sigismember(&mask, SIGTERM), 1);
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  EXPECT_EQ(sigismember(&mask, SIGTERM), 0);
}

TEST(Process, GivesOutputAndStatusOrSaysWhyItCannotStart) {
  const ProcessResult result = run_process({"sh", "-c", "echo out; echo err >&2; exit 3"});
  EXPECT_EQ(result.status, 3);
  EXPECT_EQ(result.output, "out\nerr\n");
  EXPECT_THAT(error_of([] { run_process({"/no/such/program"}); }), HasSubstr("No such file"));
}

}  // namespace
}  // namespace kpk::test
