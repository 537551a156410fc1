// What each program of the sweep prints: a line with a name and a hash for every result.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <string_view>

/// Ends the program unless a call of the runtime or of a library has returned 0.
#define REQUIRE(call)                                           \
  if (const int status = (call)) {                              \
    std::fprintf(stderr, "%s failed with %d\n", #call, status); \
    std::exit(1);                                               \
  }

inline void print_digest(const std::string& name, const void* on_device, size_t size) {
  std::string bytes(size, '\0');
  REQUIRE(cudaMemcpy(bytes.data(), on_device, size, cudaMemcpyDeviceToHost));
  std::printf("%s %zx\n", name.c_str(), std::hash<std::string_view>()(bytes));
}
