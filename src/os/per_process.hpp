#pragma once

#include <atomic>
#include <memory>

#include "os/process.hpp"

namespace kpk {

/// A value that a forked child does not inherit: the child gets a new one at its first use. The parent's is never
/// touched there, not even to destroy it, since a thread that the child lacks may have been changing it. Thread-safe.
template <class Value>
class PerProcess {
 public:
  PerProcess() = default;
  ~PerProcess() {
    if (const Owned* const kept = kept_; kept != nullptr && kept->process == process_id()) delete kept;
  }
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;

  Value& get() {
    for (Owned* known = kept_;;) {
      if (known != nullptr && known->process == process_id()) return known->value;
      auto own = std::make_unique<Owned>();
      if (kept_.compare_exchange_strong(known, own.get())) return own.release()->value;
    }
  }

 private:
  struct Owned {
    const int process = process_id();
    Value value;
  };

  std::atomic<Owned*> kept_ = nullptr;
};

}  // namespace kpk
