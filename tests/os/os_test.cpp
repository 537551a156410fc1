#include <atomic>
#include <thread>

#include "base/hash.hpp"
#include "binary/compression.hpp"
#include "helpers/helpers.hpp"
#include "os/file_tree.hpp"
#include "os/thread.hpp"

namespace kpk::test {
namespace {

TEST(Text, FindingAgreesWithTheStandardLibraryAtEveryOffset) {
  for (const std::string part : {"_", "_b", "_INTERNAL_"}) {
    for (size_t at = 0; at < 200; ++at) {
      const std::string text = std::string(at, at % 2 == 0 ? '_' : 'R') + part + std::string(at * 7 % 90, 'x');
      for (const size_t start : {size_t{0}, at, at + 1, text.size() + 1}) {
        ASSERT_EQ(find_text(text, part, start), text.find(part, start)) << text;
      }
    }
  }
}

TEST(Errors, ACopyMayOutliveTheOriginalOnAnotherThread) {
  auto original = std::make_unique<Error>(ErrorKind::kIo, "the disk is full");
  std::atomic<bool> is_gone = false;  // Relaxed, so that only the error itself orders the two threads.
  const Thread other("other", [&is_gone, copy = std::make_shared<Error>(*original)]() mutable {
    while (!is_gone.load(std::memory_order_relaxed)) std::this_thread::yield();
    EXPECT_STREQ(copy->what(), "the disk is full");
    copy.reset();
  });
  EXPECT_EQ(std::string(original->what()), "the disk is full");
  original.reset();
  is_gone.store(true, std::memory_order_relaxed);
}

TEST(Quantity, SizesAreReadAsPeopleWriteThem) {
  EXPECT_EQ(parse_size("500M"), 500'000'000U);
  EXPECT_EQ(parse_size(" 10 gb "), 10'000'000'000U);
  EXPECT_EQ(parse_size("1.5GiB"), 3 * kGiB / 2);
  EXPECT_EQ(parse_size("2Gi"), 2 * kGiB);
  EXPECT_EQ(parse_size("0"), 0U);
  EXPECT_EQ(parse_size("Unlimited"), kUnlimited);
  EXPECT_EQ(parse_size("99999999999999999999999 TB"), kUnlimited);
  for (const char* junk : {"", "-1", "lots", "1,5G", "1e9", "5 parsecs", "nan", "5-"})
    EXPECT_FALSE(parse_size(junk)) << junk;
}

TEST(Quantity, AgesAreReadAsPeopleWriteThem) {
  EXPECT_EQ(parse_age("90d"), 90U * 86400);
  EXPECT_EQ(parse_age("90"), 90U * 86400);
  EXPECT_EQ(parse_age("1.5 Hours"), 5400U);
  EXPECT_EQ(parse_age("30m"), 1800U);
  EXPECT_FALSE(parse_age("soon"));
}

TEST(Hash, IsXxh3) {
  // The values that xxHash publishes for empty input. Stored keys depend on them.
  EXPECT_EQ(hash128("").hex(), "99aa06d3014798d86001c324468d497f");
  EXPECT_EQ(checksum(""), 0x2d06800538d394c2U);
}

TEST(Compression, WrongOrAbsurdSizesAreRefused) {
  const std::string stored = zstd_compress("hello", 1);
  EXPECT_EQ(decode(Encoding::kZstd, stored, 5), "hello");
  EXPECT_THAT(error_of([&] { decode(Encoding::kZstd, stored, 6); }), HasSubstr("damaged"));
  EXPECT_THAT(error_of([&] { decode(Encoding::kLz4Block, stored, 5); }), HasSubstr("damaged"));
  EXPECT_THAT(error_of([&] { decode(Encoding::kZstd, stored, uint64_t{1} << 50); }), HasSubstr("limit"));
}

TEST(Text, NamesFromFilesCannotSteerATerminal) { EXPECT_EQ(printable("a\x1b[2Jb\n"), "a?[2Jb?"); }

TEST(Text, GlobsMeanTheSameOnEverySystem) {
  for (const char* pattern : {"*", "a*c", "*b*", "?bc", "[a-c]bc", "[!x]b[]c]", "a\\bc", "**c", "abc*"})
    EXPECT_TRUE(glob_matches(pattern, "abc")) << pattern;
  for (const char* pattern : {"", "ABC", "ab", "*b", "abc?", "[!a]bc", "[b-z]*", "a\\?c", "[abc"})
    EXPECT_FALSE(glob_matches(pattern, "abc")) << pattern;
  EXPECT_TRUE(glob_matches("*[/!]lib?.so", "a.whl!liba.so"));
  EXPECT_TRUE(glob_matches("f[", "f["));
}

TEST(Paths, NamesInsideFilesKnowOnlyTheSlash) {
  EXPECT_EQ(last_part("src/a\\b.cu"), "a\\b.cu");
  EXPECT_EQ(plain_name("./a//b/../c/"), "a/c");
  EXPECT_EQ(plain_name("a/../../b"), "../b");
}

TEST(Files, ATreeIsCopiedMovedAndRemoved) {
  const TemporaryDirectory folder;
  const std::string root = real_path(folder.path());
  write_text(root + "/from/é 核", "text");
  copy_entry(root + "/from/é 核", root + "/from/copy");
  EXPECT_FALSE(is_same_file(root + "/from/é 核", root + "/from/copy"));
  EXPECT_TRUE(is_same_file(root + "/from/copy", root + "/from/../from/copy"));
  EXPECT_EQ(resolve_path(root + "/from/./new/../newer/"), root + "/from/newer");
  make_directories(root + "/to", Access::kDefault);
  move_file(root + "/from", root + "/to");
  EXPECT_THAT(list_directory(root + "/to"), UnorderedElementsAre("é 核", "copy"));
  EXPECT_EQ(read_file(root + "/to/copy"), "text");
  EXPECT_TRUE(remove_tree(root + "/to"));
  EXPECT_THAT(read_folder(root), IsEmpty());
  EXPECT_THAT(error_of([&] { read_folder(root + "/to"); }), HasSubstr("cannot read"));
}

TEST(Thread, ParallelForVisitsEachIndexOnceAndPassesOnAFailure) {
  std::atomic<size_t> sum = 0;
  parallel_for(100, 4, [&](size_t i) { sum += i; });
  EXPECT_EQ(sum, 4950U);
  EXPECT_EQ(error_of([] { parallel_for(100, 4, [](size_t i) { fail(ErrorKind::kIo, i); }); }), "0");
}

}  // namespace
}  // namespace kpk::test
