// The worker process's side of an NVRTC program: it compiles, and works out the conditions of the outcome.
//
// A place is pinned unless it is shown not to reach the code. It does reach it if an output has its text. But a compile
// may also fold a path into a number, as sizeof(__FILE__) does. So where a macro could have told a path, its place
// stays pinned unless a second compile, with all places under other names, has the same answers.
#pragma once

#include "compiler/compiler.hpp"
#include "nvrtc/call.hpp"
#include "os/file_stamp.hpp"

namespace kpk::nvrtc {

enum class Effort : uint8_t {
  kQuick,     ///< Somebody may be waiting.
  kThorough,  ///< The outcome is for other machines, and so worth that second compile.
};

/// The text of a recipe.
std::string encode_request(const Call& call, const FileStamp& library, Effort effort);

/// Turns such a text into an encoded Outcome. It is for a worker process only.
const Compiler& compiler_in_worker();

}  // namespace kpk::nvrtc
