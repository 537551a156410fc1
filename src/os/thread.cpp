#include "os/thread.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <list>
#include <vector>

#include "base/error.hpp"

namespace kpk {

void parallel_for(size_t count, unsigned threads, const std::function<void(size_t)>& body) {
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> failures(count);
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) {
      try {
        body(i);
      } catch (...) {
        failures[i] = std::current_exception();
        next = count;
      }
    }
  };
  {
    std::list<Thread> helpers;
    try {
      for (size_t i = 1; i < std::min<size_t>(threads, count); ++i) helpers.emplace_back("kpack-helper", work);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work.
    }
    work();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace kpk
