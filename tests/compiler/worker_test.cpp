#include "compiler/worker.hpp"

#include "helpers/helpers.hpp"
#include "helpers/scripted_compiler.hpp"
#include "os/memory.hpp"

namespace kpk::test {
namespace {

/// A page in the middle of 8 MiB that the calling thread has used and freed.
void* use_and_free_a_page() {
  std::string(16 * kMiB, 'x').clear();  // From now on glibc keeps blocks of this size in the heap.
  const auto page = static_cast<uintptr_t>(getpagesize());
  const std::string freed(8 * kMiB, 'x');
  return std::bit_cast<void*>((std::bit_cast<uintptr_t>(freed.data()) + 9 * kMiB / 2) / page * page);
}

class WorkerHeap : public testing::Test {
 protected:
  void SetUp() override {
#ifdef KPK_TEST_SANITIZED
    GTEST_SKIP() << "a sanitizer has its own heap";
#endif
  }

  /// The compile ends early, so that the compiler does not use the page again.
  void* compile(uint64_t bytes_to_keep) {
    void* page = nullptr;
    ScriptedCompiler compiler;
    compiler.before = [&] {
      page = use_and_free_a_page();
      fail(ErrorKind::kCancelled, "done");
    };
    WorkerProgram none;
    const Supervision supervision{.peak_bytes = 256 * kMiB, .bytes_to_keep = bytes_to_keep};
    EXPECT_EQ(error_of([&] { worker.compile(compiler, none, {"", {}}, supervision); }), "done");
    return page;
  }

  Worker worker;
};

TEST_F(WorkerHeap, ItIsKeptForTheNextCompileAndGivenBackWhenTheThreadEnds) {
  void* const page = compile(kGiB);
  EXPECT_TRUE(is_resident(page));
  worker.end_threads();
  EXPECT_FALSE(is_resident(page));
}

TEST_F(WorkerHeap, ItIsGivenBackAtOnceAfterALargeCompile) { EXPECT_FALSE(is_resident(compile(128 * kMiB))); }

TEST_F(WorkerHeap, WhatIsInUseStays) {
  const Thread thread("test", [] {
    const std::string kept(100'000, 'k');
    void* const page = use_and_free_a_page();
    EXPECT_TRUE(is_resident(page));
    release_thread_memory(256 * kMiB);
    EXPECT_FALSE(is_resident(page));
    EXPECT_EQ(kept, std::string(100'000, 'k'));
  });
}

}  // namespace
}  // namespace kpk::test
