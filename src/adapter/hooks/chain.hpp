// How a call enters a hook, and where it goes from there.
#pragma once

#include <cuda.h>

#include <atomic>

#include "base/scoped_value.hpp"
#include "driver/interposers.hpp"

namespace kpk::adapter {

/// The functions behind one hook.
struct Chain {
  std::atomic<void*> driver = nullptr;
  /// An interposer behind the adapter, or the driver.
  std::atomic<void*> usual = nullptr;
  /// A library of the program's own that defines the symbol too, as TensorFlow does. Only the calls that would have
  /// bound to it go there.
  std::atomic<void*> library = nullptr;
};

template <auto Hook>
class Hooked;

template <class... Arguments, CUresult (*Hook)(Arguments...)>
class Hooked<Hook> {
 public:
  static inline Chain chain;

  /// What the program is given in place of the function in chain.*Onward.
  template <std::atomic<void*> Chain::* Onward>
  static CUresult enter(Arguments... arguments) {
    // Whoever is behind the adapter may have been given this very hook as the driver's function.
    if (current.is_passing_on || is_own_call()) return call(chain.driver, arguments...);
    const ScopedValue<Call> entered(current, {chain.*Onward, __builtin_return_address(0)});
    return Hook(arguments...);
  }

  /// From inside the hook: where its call came from.
  static const void* caller() { return current.caller; }

  static CUresult pass(Arguments... arguments) {
    const ScopedValue<bool> passing(current.is_passing_on, true);
    return call(current.next, arguments...);
  }

 private:
  struct Call {
    void* next;
    const void* caller;
    bool is_passing_on;
  };

  static CUresult call(void* function, Arguments... arguments) {
    return reinterpret_cast<decltype(Hook)>(function)(arguments...);
  }

  static inline thread_local Call current{};
};

/// From inside `Hook`, calls the function that it stands in front of.
template <auto Hook, class... Arguments>
CUresult pass(Arguments... arguments) {
  return Hooked<Hook>::pass(arguments...);
}

}  // namespace kpk::adapter
