#include <atomic>
#include <filesystem>

#include "cache/cache_fixture.hpp"
#include "os/thread.hpp"

namespace kpk::test {
namespace {

constexpr int64_t kDay = 86400;

void make_older(const std::string& path, int64_t seconds) {
  std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now() - std::chrono::seconds(seconds));
}

TEST_F(DiskCache, AnEntryIsCompressedAndComesBackWhole) {
  const std::string contents(100000, 'x');
  const std::string stored = encode_entry(key(1), contents, Seconds(1));
  EXPECT_LT(stored.size(), 200U);
  EXPECT_FALSE(entry_fault(stored, key(1)));
  EXPECT_EQ(decode_entry(stored), contents);
}

TEST(CacheEntry, KeysKeepTheirPartsApart) { EXPECT_NE(CacheKey::of({"ab", "c"}), CacheKey::of({"a", "bc"})); }

TEST_F(DiskCache, AnEntryOutlivesItsProcess) {
  EXPECT_FALSE(open().find(key(1)));
  EXPECT_FALSE(file_status(options.directory)) << "a miss must create nothing";
  store(1);
  EXPECT_EQ(open().find(key(1)), entry(1));
  EXPECT_THAT(entries_in(options.directory), ElementsAre(path(1)));
  EXPECT_THAT(warnings.all(), IsEmpty());
}

TEST_F(DiskCache, AnyDamageIsAMissAndIsReplaced) {
  Names damaged{"", entry(1).substr(0, 500), entry(1) + "x", entry(2)};
  for (size_t at = 0; at < entry(1).size(); at += 7) damaged.emplace_back(entry(1))[at] ^= 1;
  for (const std::string& bytes : damaged) {
    write_text(path(1), bytes);
    EXPECT_FALSE(open().find(key(1)));
  }
  std::filesystem::resize_file(path(1), uint64_t{3} << 30);
  EXPECT_FALSE(open().find(key(1)));
  EXPECT_THAT(warnings.all(), AllOf(SizeIs(damaged.size() + 1), Each(HasSubstr(path(1)))));
  store(1);
  EXPECT_EQ(open().find(key(1)), entry(1));
}

TEST_F(DiskCache, AReaderNeverSeesAHalfWrittenEntry) {
  store(1);
  Cache cache = open();
  std::atomic<int> hits = 0;
  parallel_for(2000, 4, [&](size_t i) {
    if (i % 2 == 0) cache.store(key(1), entry(1));
    if (cache.find(key(1))) ++hits;
  });
  EXPECT_EQ(hits, 2000);
  EXPECT_THAT(entries_in(options.directory), SizeIs(1));
}

TEST_F(DiskCache, TheLeastRecentlyUsedEntriesGoWhenItIsFull) {
  options.max_size = 4 * entry(0).size() + 100;
  for (int number = 1; number <= 4; ++number) {
    store(number);
    make_older(path(number), (10 - number) * kDay);
  }
  ASSERT_TRUE(open().find(key(1)));
  store(5);
  EXPECT_THAT(entries_in(options.directory), UnorderedElementsAre(path(1), path(4), path(5)));
}

TEST_F(DiskCache, WhatTookLongToCompileOutlastsWhatWasUsedLater) {
  options.max_size = 3 * entry(0).size() - 100;
  open().store(key(1), entry(1, Seconds(60)));
  make_older(path(1), kDay);
  open().store(key(2), entry(2, Seconds(0.02)));
  store(3);
  EXPECT_THAT(entries_in(options.directory), UnorderedElementsAre(path(1), path(3)));
}

TEST_F(DiskCache, ALargeCacheIsSampledWhileItIsInOrderAndCutThroughoutWhenItIsNot) {
  Cache filler = open();
  for (int number = 0; number < 5000; ++number) filler.store(key(number), entry(number));
  for (int number = 0; number < 5000; number += 50) make_older(path(number), 100 * kDay);
  store(5000);
  const size_t expired = 5001 - entries_in(options.directory).size();
  EXPECT_GT(expired, 0U);
  EXPECT_LT(expired, 50U);
  options.max_size = 2000 * entry(0).size();
  store(5001);
  EXPECT_THAT(entries_in(options.directory), SizeIs(AllOf(testing::Gt(1700U), testing::Le(2000U))));
}

TEST_F(DiskCache, OldEntriesAndAbandonedFilesGoButNothingOfAnybodyElses) {
  options.max_age = 30 * kDay;
  store(1);
  store(2);
  const Names others{parent_path(path(1)) + "/notes.txt",
                     options.directory + "/v1/mine/" + std::string(32, 'a') + ".kpe"};
  const std::string abandoned = parent_path(path(1)) + "/.kpack-tmp-0";
  for (const std::string& file : {others[0], others[1], abandoned}) write_text(file, "x");
  for (const std::string& file : {others[0], others[1], abandoned, path(1)}) make_older(file, 31 * kDay);
  make_older(path(2), 29 * kDay);
  store(3);
  EXPECT_THAT(entries_in(options.directory), UnorderedElementsAre(others[0], others[1], path(2), path(3)));
}

TEST_F(DiskCache, ALimitBelowWhatTheRunUsesIsReportedOnce) {
  options.max_size = 1500;
  Cache cache = open();
  for (int number = 0; number < 4; ++number) cache.store(key(number), entry(number));
  EXPECT_THAT(warnings.all(), ElementsAre(AllOf(HasSubstr("at least 2.1 KiB"), HasSubstr("KPACK_CACHE_MAX_SIZE"))));
}

TEST_F(DiskCache, ASeedIsReadButNeverWritten) {
  options.make_seed = true;
  store(1);
  const std::string seed = options.directory;
  options = {folder.path() + "/own", {folder.path() + "/absent", seed}};
  EXPECT_EQ(open().find(key(1)), entry(1));
  store(2);
  EXPECT_THAT(entries_in(seed), SizeIs(1));
}

TEST_F(DiskCache, ReadingAnEntryOftenDoesNotMakeTheCacheSeemTooSmall) {
  options.max_size = 10 * entry(0).size();
  Cache cache = open();
  cache.store(key(0), entry(0));
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(cache.find(key(0)));
  cache.store(key(1), entry(1));
  EXPECT_THAT(warnings.all(), IsEmpty());
  for (int i = 2; i < 12; ++i) cache.store(key(i), entry(i));
  EXPECT_THAT(warnings.all(), ElementsAre(HasSubstr("KPACK_CACHE_MAX_SIZE")));
}

}  // namespace
}  // namespace kpk::test
