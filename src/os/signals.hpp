#pragma once

namespace kpk {

/// Holds back the calling thread's signals, apart from those that a faulting instruction raises, until as many calls of
/// unblock_signals(). Only the outermost pair calls the system, and on a Thread none does.
void block_signals();
void unblock_signals();

class ScopedBlockedSignals {
 public:
  ScopedBlockedSignals() { block_signals(); }
  ~ScopedBlockedSignals() { unblock_signals(); }
  ScopedBlockedSignals(const ScopedBlockedSignals&) = delete;
  ScopedBlockedSignals& operator=(const ScopedBlockedSignals&) = delete;
};

}  // namespace kpk
