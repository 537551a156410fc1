#include "engine/ticket.hpp"

#include <utility>

#include "engine/core.hpp"

namespace kpk {

Ticket& Ticket::operator=(Ticket&& other) noexcept {
  if (this == &other) return *this;
  end(false);
  unit_ = std::move(other.unit_);
  want_ = other.want_;
  return *this;
}

void Ticket::end(bool stops) noexcept {
  const std::shared_ptr<Unit> unit = std::move(unit_);  // It may be freed, and that outside the lock.
  if (!unit) return;
  const Lock lock(schedule_mutex);
  unit->remove_want(want_, stops);
}

void Ticket::detach() {
  const std::shared_ptr<Unit> unit = std::move(unit_);
  const Lock lock(schedule_mutex);
  unit->keep();
}

/// Says whether waiting is over. Throws if it never will be.
bool Ticket::await(Deadline deadline, const std::function<void()>& on_compiling) {
  Core& core = unit_->core();
  const Recipe& recipe = unit_->recipe();
  const auto is_over = [&]() KPK_REQUIRES(schedule_mutex) { return unit_->is_over(); };
  const auto is_compiling = [&]() KPK_REQUIRES(schedule_mutex) {
    return unit_->status()->state == UnitStatus::State::kCompiling;
  };
  const bool is_poll = deadline && Clock::now() >= *deadline;
  const Span span(is_poll ? nullptr : core.log.trace(), "wait", [&] { return "for " + recipe.describe(); });

  Lock lock(schedule_mutex);
  if (!unit_->is_prepared()) {
    lock.unlock();
    core.prepare(*unit_);
    lock.lock();
  }
  if (on_compiling) {
    core.scheduler.wait([&]() KPK_REQUIRES(schedule_mutex) { return is_over() || is_compiling(); }, deadline);
    if (is_compiling()) {
      lock.unlock();
      on_compiling();
      lock.lock();
    }
  }
  if (core.scheduler.wait(is_over, deadline)) return true;
  if (!deadline || Clock::now() < *deadline)
    fail(ErrorKind::kCancelled, "cannot compile ", recipe.describe(), ": the process is exiting");
  if (is_poll && !core.scheduler.start_threads()) {
    fail(ErrorKind::kOutOfMemory, "cannot start a thread to compile ", recipe.describe(),
         ". A look-up that waits needs none.");
  }
  return false;
}

bool Ticket::wait_until_over(Deadline deadline) {
  Lock lock(schedule_mutex);
  if (unit_->is_over()) return true;
  lock.unlock();
  return await(deadline, {});
}

std::optional<Code> Ticket::wait(Deadline deadline, const std::function<void()>& on_compiling) {
  const Recipe& recipe = unit_->recipe();
  for (;;) {
    Lock lock(schedule_mutex);
    const bool is_over = unit_->is_over();
    const std::optional<Error> error = unit_->status()->error;
    const Entry entry = unit_->entry();
    Code code{.from_cache = unit_->status()->state == UnitStatus::State::kCached};
    lock.unlock();
    if (!is_over) {
      if (!await(deadline, on_compiling)) return std::nullopt;
      continue;
    }
    if (error) throw Error(*error);
    if (!entry) fail(ErrorKind::kCancelled, "cannot compile ", recipe.describe(), ": its module has been closed");
    unit_->core().store.note_use(recipe.key, recipe.options.target.number);
    try {
      code.bytes = decode_entry(*entry);
      // The driver is given no length, so the cubin is checked here.
      if (!recipe.compiler->facts().takes_source) code.cubin = read_cubin(code.bytes);
      return code;
    } catch (const Error& damage) {
      if (!code.from_cache || damage.is_transient()) throw;
      reject_cached();
    }
  }
}

void Ticket::reject_cached() {
  unit_->core().prepare(*unit_);
  const Lock lock(schedule_mutex);
  unit_->reject();
}

}  // namespace kpk
