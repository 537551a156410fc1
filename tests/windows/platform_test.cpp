#include <windows.h>
// It needs <windows.h> before it.
#include <sddl.h>

#include <thread>

#include "cache/cache_fixture.hpp"
#include "loader/settings.hpp"
#include "os/child_process.hpp"
#include "os/lock_file.hpp"
#include "os/process.hpp"
#include "os/thread.hpp"
#include "os/windows/descriptor.hpp"
#include "os/windows/process_handle.hpp"

namespace kpk::test {
namespace {

/// Opens a file as a virus scanner might, with no sharing.
Descriptor hold(const std::string& path) { return Descriptor::require(path, {.rights = GENERIC_READ, .sharing = 0}); }

void while_held_for_a_moment(const std::string& path, const std::function<void()>& action) {
  Descriptor held = hold(path);
  const Thread scanner("scanner", [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    held.close();
  });
  action();
}

TEST(WindowsPaths, DrivesAndSharesAreRoots) {
  EXPECT_EQ(parent_path(R"(C:\a\b)"), R"(C:\a)");
  EXPECT_EQ(parent_path("C:/a"), "C:/");
  EXPECT_EQ(parent_path("C:/"), "C:/");
  EXPECT_EQ(parent_path(R"(\\server\share\a)"), R"(\\server\share)");
  EXPECT_EQ(parent_path("//server/share"), "//server/share");
  EXPECT_EQ(base_name(R"(C:\a/b\c.dll)"), "c.dll");
  for (const char* path : {"C:/a", R"(c:\)", R"(\\server\share)"}) EXPECT_TRUE(is_absolute(path)) << path;
  for (const char* path : {"C:a", "/a", "a", ""}) EXPECT_FALSE(is_absolute(path)) << path;
}

TEST(WindowsPaths, LongOnesGetThePrefixThatLiftsTheLimit) {
  const std::string name(250, 'x');
  EXPECT_EQ(to_system_path("C:/a/../b"), LR"(C:\b)");
  EXPECT_EQ(to_system_path("C:/" + name), LR"(\\?\C:\)" + widen(name));
  EXPECT_EQ(to_system_path("//server/share/" + name), LR"(\\?\UNC\server\share\)" + widen(name));
  for (const std::string& path : {"C:/" + name, "//server/share/" + name, std::string("C:/é 核 🙂")})
    EXPECT_EQ(absolute_path(path), path);
}

TEST(WindowsSettings, ListsAreSplitAtSemicolonsAndTheCacheIsInLocalAppData) {
  const ScopedVariable local("LOCALAPPDATA", R"(C:\Users\José\AppData\Local)");
  const ScopedVariable home("USERPROFILE", "C:/Users/José");
  const ScopedVariable seeds("KPACK_CACHE_SEED_DIRS", R"(C:\a;;D:\b;~/c)");
  EXPECT_EQ(read_settings().cache.directory, "C:/Users/José/AppData/Local/kpack");
  EXPECT_THAT(read_settings().cache.seed_directories, ElementsAre("C:/a", "D:/b", "C:/Users/José/c"));
}

TEST(WindowsProcesses, ArgumentsAreQuotedAsProgramsReadThem) {
  EXPECT_EQ(command_line({R"(C:\a b\)", "", R"(x\"y)", R"(a\b)"}), R"("C:\a b\\" "" "x\\\"y" a\b)");
}

TEST(WindowsProcesses, GiveOutputAndStatusOrSayWhyTheyCannotStart) {
  const ProcessResult result = run_process({"cmd", "/c", "echo", "out&exit", "3"});
  EXPECT_EQ(result.status, 3);
  EXPECT_EQ(trim(result.output), "out");
  EXPECT_THAT(error_of([] { run_process({"no-such-program"}); }), HasSubstr("cannot run no-such-program"));
}

TEST(WindowsThreads, HaveEndedOnceTheyAreJoined) {
  const DWORD slot = FlsAlloc([](void* /*value*/) { Sleep(50); });  // It runs after the thread's body.
  Handle opened;
  {
    const Thread slow_to_end("slow", [&] {
      opened = Handle(OpenThread(SYNCHRONIZE, FALSE, GetCurrentThreadId()));
      FlsSetValue(slot, &opened);
    });
  }
  EXPECT_EQ(WaitForSingleObject(opened.get(), 0), WAIT_OBJECT_0);
  FlsFree(slot);
}

TEST(WindowsLocks, DoNotKeepOthersFromReadingAndTheirEndIsFound) {
  const TemporaryDirectory folder;
  const std::string path = folder.path() + "/lock";
  const auto holder = LockFile::open(path, Access::kPrivate);
  ASSERT_EQ(holder->try_lock(0, 777), LockFile::Outcome::kLocked);
  holder->write("text");
  EXPECT_EQ(read_file(path), "text");
  EXPECT_EQ(LockFile::open_existing(path)->end_of_lock_in(5, 100000), 777U);
  EXPECT_FALSE(LockFile::open_existing(path)->end_of_lock_in(777, 100000));
}

TEST_F(DiskCache, AFileThatAScannerHoldsForAMomentIsStillReadReplacedAndRemoved) {
  store(1);
  while_held_for_a_moment(path(1), [&] { EXPECT_EQ(open().find(key(1)), entry(1)); });
  while_held_for_a_moment(path(1), [&] { store(1); });
  while_held_for_a_moment(path(1), [&] { EXPECT_TRUE(remove_file(path(1))); });
  EXPECT_THAT(warnings.all(), IsEmpty());
}

TEST_F(DiskCache, AFileThatIsHeldForGoodIsAMissAndAWarningAndLeavesNothingBehind) {
  store(1);
  const Descriptor held = hold(path(1));
  EXPECT_EQ(open().look_up(key(1)).miss, Miss::kUnreadable);
  store(1);
  EXPECT_THAT(warnings.all(), Contains(HasSubstr("Close any program that has it open")));
  EXPECT_THAT(entries_in(options.directory), ElementsAre(path(1)));
}

TEST_F(DiskCache, AFolderThatEveryoneCanWriteIsSkipped) {
  store(1);
  EXPECT_FALSE(file_status(options.directory).value().others_can_write);
  PSECURITY_DESCRIPTOR made = nullptr;
  ASSERT_TRUE(
      ConvertStringSecurityDescriptorToSecurityDescriptorW(L"D:P(A;;FA;;;WD)", SDDL_REVISION_1, &made, nullptr));
  const LocalMemory<void> descriptor(made);
  ASSERT_TRUE(SetFileSecurityW(to_system_path(options.directory).c_str(), DACL_SECURITY_INFORMATION, made));
  EXPECT_EQ(open().look_up(key(1)).miss, Miss::kUntrusted);
}

}  // namespace
}  // namespace kpk::test
