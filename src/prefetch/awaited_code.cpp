#include "prefetch/awaited_code.hpp"

#include <algorithm>
#include <utility>

#include "os/thread.hpp"
#include "prefetch/module_source.hpp"

namespace kpk {
namespace {

constexpr std::chrono::seconds kLongestStart{120};
// A program's start is taken to be over once it has used next to no CPU for this many looks.
constexpr std::chrono::seconds kLookInterval{1};
constexpr unsigned kIdleLooks = 5;
constexpr Seconds kIdleCpuTime{0.05};

}  // namespace

AwaitedCode::AwaitedCode(Engine& engine, const Profile& profile, std::optional<std::chrono::seconds> timeout)
    : engine_(engine), timeout_(timeout) {
  const Lock lock(mutex_);
  for (const Selector& line : profile) {
    unknown_.insert(line.text());
    const bool is_awaited = timeout ? timeout->count() > 0 : source_named_by(line) != kInMemory;
    if (is_awaited) awaited_.insert(line.text());
  }
  update_hold();
}

void AwaitedCode::update_hold() {
  constexpr size_t kLongestExample = 200;
  if (awaited_.empty()) {
    hold_ = nullptr;
    timer_ = nullptr;
    return;
  }
  hold_ = engine_.hold_readiness(cat("no code loaded yet for ", count_of(awaited_.size(), "name"),
                                     " of the profile, such as ", printable(*awaited_.begin(), kLongestExample)));
}

void AwaitedCode::start_clock() {
  const Lock lock(mutex_);
  give_up_at_ = Clock::now() + timeout_.value_or(kLongestStart);
  if (!awaited_.empty()) set_timer();
}

void AwaitedCode::set_timer() {
  cpu_time_ = process_cpu_time();
  timer_ = engine_.start_timer(timeout_.value_or(kLookInterval), [this] { on_timer(); });
}

void AwaitedCode::on_timer() {
  Lock lock(mutex_);
  if (awaited_.empty()) return;
  idle_looks_ = process_cpu_time() - cpu_time_ < kIdleCpuTime ? idle_looks_ + 1 : 0;
  if (!timeout_ && idle_looks_ < kIdleLooks && Clock::now() < give_up_at_) {
    set_timer();
    return;
  }
  lock.unlock();
  give_up();
}

void AwaitedCode::give_up() {
  Lock lock(mutex_);
  if (awaited_.empty()) return;
  const size_t given_up = std::exchange(awaited_, {}).size();
  // Whoever sees that the loader is ready can then read why.
  const Hold until_logged = std::move(hold_);
  lock.unlock();
  engine_.log().info("no longer waiting for the code of ", count_of(given_up, "name"), " in the profile");
}

void AwaitedCode::note_match(const Selector& line) {
  const Lock lock(mutex_);
  if (unknown_.empty()) return;
  unknown_.erase(line.text());
  if (awaited_.erase(line.text()) > 0) update_hold();
}

void AwaitedCode::note_search(const Selector& line) {
  // Only a line that names a library is stale for not being found there.
  if (!contains(line.module, "#") && !line.module.ends_with(".so")) return;
  const Lock lock(mutex_);
  if (awaited_.erase(line.text()) > 0) update_hold();
}

size_t AwaitedCode::unknown_count() const {
  const Lock lock(mutex_);
  return unknown_.size();
}

size_t AwaitedCode::awaited_count() const {
  const Lock lock(mutex_);
  return awaited_.size();
}

}  // namespace kpk
