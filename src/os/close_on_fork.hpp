#pragma once

namespace kpk {

/// Marks a descriptor that a forked copy of the host must not keep: it would hold the parent's lock, or keep a worker's
/// socket open. Destroy the mark before closing the descriptor.
class CloseOnFork {
 public:
  explicit CloseOnFork(int descriptor);
  ~CloseOnFork();
  CloseOnFork(const CloseOnFork&) = delete;
  CloseOnFork& operator=(const CloseOnFork&) = delete;

  /// For the child, in which the threads that own the marked descriptors do not exist.
  static void close_all();

 private:
  int descriptor_;
};

}  // namespace kpk
