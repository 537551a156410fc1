// Whether the loops of one function may wait for a change to memory.
#pragma once

#include <functional>

#include "ptx/statement.hpp"
#include "ptx/waiting.hpp"

namespace kpk::ptx {

/// How code takes part in exchanging values through global memory while it runs.
struct GlobalAccess {
  bool reads = false;   ///< By a volatile, relaxed, acquiring, uncached or atomic access.
  bool writes = false;  ///< Likewise.
  bool fences = false;  ///< After a fence or a sleep, a plain load may see a new value too.

  /// Returns whether anything has changed.
  bool add(GlobalAccess other);
};

/// A call counts as nothing here.
GlobalAccess access_of(const Statement& statement);

/// The function that a `call` names, or the register of an indirect call.
std::string_view callee_of(const Statement& call);

/// `body` is clean text. Only a kernel can be found to wait for others, since a device function's pointers may be
/// anybody's. The loops of callees are not looked at.
Waiting waiting_in_loops(std::string_view body, bool is_kernel,
                         const std::function<GlobalAccess(std::string_view callee)>& access_of_callee);

}  // namespace kpk::ptx
