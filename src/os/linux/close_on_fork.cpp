#include "os/close_on_fork.hpp"

#include <unistd.h>

#include <array>
#include <atomic>

namespace kpk {
namespace {

/// Lock-free, so that a fork finds it usable. 0 is a free place, since kpack keeps off the standard streams.
std::array<std::atomic<int>, 8192> marked{};

void replace_mark(int from, int to) {
  for (std::atomic<int>& place : marked) {
    if (int expected = from; place.compare_exchange_strong(expected, to)) return;
  }
}

}  // namespace

CloseOnFork::CloseOnFork(int descriptor) : descriptor_(descriptor) { replace_mark(0, descriptor); }

CloseOnFork::~CloseOnFork() { replace_mark(descriptor_, 0); }

void CloseOnFork::close_all() {
  for (std::atomic<int>& place : marked) {
    if (place != 0) close(place.exchange(0));
  }
}

}  // namespace kpk
