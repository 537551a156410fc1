#pragma once

#include <utility>

namespace kpk {

/// Gives a variable another value until the end of the scope.
template <class Value>
class ScopedValue {
 public:
  ScopedValue(Value& variable, Value value) : variable_(variable), before_(std::exchange(variable, value)) {}
  ~ScopedValue() { variable_ = before_; }
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;

 private:
  Value& variable_;
  Value before_;
};

}  // namespace kpk
