// The operations are what the tool's commands do: each takes values and returns one, or throws. None prints. Warnings
// go to the log of the settings that it is given, and the progress of its long loops to a Steps.
#pragma once

#include <functional>
#include <string_view>

#include "base/quantity.hpp"

namespace kpk::ops {

/// Runs an operation's long loops, and tells a listener how they are getting on.
class Steps {
 public:
  struct Report {
    std::string_view label;  ///< As in "scanning".
    size_t done = 0;
    size_t count = 0;
    Seconds elapsed{};
  };

  class Listener {
   public:
    virtual ~Listener() = default;
    /// After each step, from any thread.
    virtual void on_step(const Report& report) = 0;
    /// After a loop's last step.
    virtual void on_end() = 0;
  };

  /// The listener may be null.
  explicit Steps(Listener* listener = nullptr) : listener_(listener) {}

  /// As parallel_for().
  void run(std::string_view label, size_t count, unsigned threads, const std::function<void(size_t)>& body) const;

 private:
  Listener* listener_;
};

}  // namespace kpk::ops
