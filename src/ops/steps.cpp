#include "ops/steps.hpp"

#include <atomic>

#include "os/thread.hpp"

namespace kpk::ops {

void Steps::run(std::string_view label, size_t count, unsigned threads, const std::function<void(size_t)>& body) const {
  const Clock::time_point start = Clock::now();
  std::atomic<size_t> done = 0;
  parallel_for(count, threads, [&](size_t i) {
    body(i);
    if (listener_ != nullptr) listener_->on_step({label, ++done, count, Clock::now() - start});
  });
  if (listener_ != nullptr) listener_->on_end();
}

}  // namespace kpk::ops
