// What the fake driver needs of the system and of NVIDIA's tools. linux.cpp and windows.cpp each have their own way.
#pragma once

#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

namespace fake {

template <class Value>
Value field(const char* start, size_t offset) {
  Value value;
  std::memcpy(&value, start + offset, sizeof value);
  return value;
}

/// Empty for a variable that is not set, or set to nothing.
std::optional<std::string> variable(const char* name);

/// A function of the fake driver itself, by way of the dynamic linker. Null if there is none.
void* find_own_function(const std::string& name);

/// A function of the toolkit's nvJitLink, which is opened at the first call.
void* find_linker_function(const char* name);

/// Compiles PTX with ptxas's own arguments. Returns the cubin, or nothing and the reason in `log`.
std::optional<std::string> assemble(const std::string& ptx, const std::vector<std::string>& arguments,
                                    std::string& log);

}  // namespace fake
