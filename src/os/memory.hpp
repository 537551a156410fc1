// Moves the heap's pages between the process and the system.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace kpk {

/// For memory that is about to be filled: one call costs less than a fault for each page. Only a hint.
void prefault(std::span<char> memory);

/// `size` zeros, prefaulted where that is worth a system call.
inline std::string make_buffer(size_t size) {
  constexpr size_t kWorthPrefaulting = 1 << 20;
  std::string buffer;
  buffer.reserve(size);
  if (size >= kWorthPrefaulting) prefault({buffer.data(), size});
  buffer.resize(size);
  return buffer;
}

/// Hands freed heap back to the system.
void release_free_memory();
/// The same for up to `bytes` of the calling thread's heap, whose end the other never reaches. Delays no other thread.
void release_thread_memory(uint64_t bytes);

}  // namespace kpk
