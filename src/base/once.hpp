#pragma once

#include <atomic>
#include <memory>

namespace kpk {

/// As the next function, for a value that its caller keeps and deletes.
template <class Value, class Make>
const Value& make_once(std::atomic<const Value*>& kept, const Make& make) {
  const Value* first = kept;
  if (first != nullptr) return *first;
  std::unique_ptr<const Value> made(new Value(make()));
  return kept.compare_exchange_strong(first, made.get()) ? *made.release() : *first;
}

/// A value that is made at its first use, for a `make` that calls the dynamic linker. A function-local static would
/// make other threads wait meanwhile, and one of them may be inside dlopen, holding the lock that `make` needs. Here
/// each such thread calls `make`, and the first result is kept. It is never destroyed, so static destructors may use
/// it. There is one value for each lambda expression.
template <class Make>
const auto& make_once(const Make& make) {
  static std::atomic<const decltype(make())*> kept = nullptr;
  return make_once(kept, make);
}

}  // namespace kpk
