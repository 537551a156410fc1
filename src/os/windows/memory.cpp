#include "os/memory.hpp"

#include <malloc.h>

namespace kpk {

// The call for this on Windows reads files ahead, and does nothing for fresh memory.
void prefault(std::span<char> /*memory*/) {}

void release_free_memory() { _heapmin(); }

// Threads have no heaps of their own.
void release_thread_memory(uint64_t /*bytes*/) {}

}  // namespace kpk
