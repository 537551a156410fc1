#include "os/memory.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <vector>

namespace kpk {
namespace {

/// Applies to the whole pages inside `memory`.
void advise(std::span<char> memory, int advice) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* start = memory.data();
  size_t size = memory.size();
  if (std::align(page, page, start, size) != nullptr) madvise(start, size / page * page, advice);
}

}  // namespace

void prefault(std::span<char> memory) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which headers and kernels before Linux 5.14 lack.
  advise(memory, kPopulateWrite);
}

void release_free_memory() { malloc_trim(0); }

// Free memory is taken, emptied while it is ours, and freed again. The alternative, mallopt(), would change how
// the whole program allocates.
void release_thread_memory(uint64_t bytes) {
  constexpr size_t kBlock = 1 << 20;
  try {
    std::vector<std::unique_ptr<std::array<char, kBlock>>> blocks(bytes / kBlock);
    for (auto& block : blocks) {
      block = std::make_unique_for_overwrite<std::array<char, kBlock>>();
      advise(*block, MADV_DONTNEED);
    }
  } catch (const std::bad_alloc&) {
    return;  // Then it has taken all that was free.
  }
}

}  // namespace kpk
