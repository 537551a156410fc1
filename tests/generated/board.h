// What the runner and the generated modules share.
#pragma once

enum { kSlots = 64 };

/// Lies in pinned host memory, so that the host can read it while a kernel runs.
struct Board {
  int started;  ///< A waiter sets it before it waits.
  int seen;     ///< A waiter sets it if it was released in time.
  int results[kSlots];
};
