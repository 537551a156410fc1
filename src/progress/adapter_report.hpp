#pragma once

#include <kpack/kpack.h>

#include <optional>
#include <string>
#include <vector>

#include "base/quantity.hpp"

namespace kpk {

/// What the adapter has done for a process, and what it has not.
struct AdapterReport {
  struct Note {
    std::string name;
    std::string reason;
    bool operator==(const Note&) const = default;
  };

  uint64_t served = 0;           ///< Modules that kpack compiles.
  uint64_t served_whole = 0;     ///< Those of them that are not split.
  uint64_t with_sass = 0;        ///< Modules that need no compiler.
  std::vector<Note> left;        ///< Modules that the driver compiles.
  std::vector<Note> unreached;   ///< Libraries whose modules never come through the adapter.
  uint64_t shells = 0;           ///< Modules that a CUDA 11 runtime has been given shells for.
  uint64_t deferred = 0;         ///< Kernels that the program has been given deferred handles for.
  uint64_t nvrtc_served = 0;     ///< Compiles of NVRTC programs that kpack has answered,
  uint64_t nvrtc_passed_on = 0;  ///< and those that it has left to the program.
  uint64_t unknown_names = 0;
  uint64_t awaited_names = 0;
  Seconds waited{};  ///< By the program's threads, added up.

  /// One line, or nothing if nothing needed a compiler.
  std::optional<std::string> summary(const kpk_progress& progress) const;
  /// A line for each library that was not reached, and for each reason for leaving modules.
  std::vector<std::string> shortfalls() const;
};

}  // namespace kpk
