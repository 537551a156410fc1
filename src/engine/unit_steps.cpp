// The part of a Unit that runs on an executor: each step is done without the lock, and then reported under it.

#include <utility>

#include "binary/fatbin.hpp"
#include "engine/core.hpp"

namespace kpk {
namespace {

// With waits that double from a tenth of a second, these last about 13 s.
constexpr unsigned kMostShortages = 7;

SharedBytes join_cubins(const std::vector<Entry>& entries, Arch target) {
  std::string fatbins;
  for (const Entry& entry : entries) fatbins += wrap_cubin(decode_entry(*entry), target);
  return SharedBytes::own(std::move(fatbins));
}

}  // namespace

void Unit::run(Attempt& attempt, Worker& worker) {
  Lock lock(schedule_mutex);
  attempt.is_compiling = false;  // In a forked child, this may be its second run.
  if (current_ == &attempt) apply(life::Event::kStart);
  lock.unlock();

  Report report;
  try {
    if (!attempt.cancelled) report = take_step(attempt, worker);
  } catch (...) {
    // A result of the driver's is dropped, since it is not about the call that the application has made.
    const Error cause = current_error();
    report.error = Error(cause.kind(), cat("cannot compile ", recipe_.describe(), ": ", cause.what()),
                         {.blames_image = cause.blames_image(), .is_shortage = cause.is_shortage()});
  }

  lock.lock();
  const bool had_code = entry_ != nullptr;
  const bool was_elsewhere = status_->is_elsewhere;
  hear(attempt, report);
  const bool is_first_hit = !had_code && phase_ == life::Phase::kCached;
  lock.unlock();
  if (is_first_hit && recipe_.is_counted()) core_.store.cache().count_hit(*report.entry);
  if (report.is_leased_elsewhere && !was_elsewhere) core_.log.info("another process is compiling ", recipe_.describe());
}

Unit::Report Unit::take_step(Attempt& attempt, Worker& worker) {
  switch (attempt.step) {
    case life::Step::kLocal:
      return {.entry = read_local()};
    case life::Step::kRemote:
      return {.entry = core_.store.get(recipe_.key, Store::Tier::kRemote)};
    case life::Step::kListPieces:
      return {.pieces = recipe_.list_pieces()};
    case life::Step::kCompile:
      break;
  }
  return compile(attempt, worker);
}

void Unit::hear(Attempt& attempt, Report& report) {
  std::erase(attempts_, &attempt);
  const bool is_current = current_ == &attempt;
  if (is_current) current_ = nullptr;

  if (report.is_compiled) {
    take_code(life::Event::kCompile, report.entry);
  } else if (!accept_hit(report.entry) && is_current) {
    hear_of_no_code(attempt, report);
  }
  show();
}

void Unit::hear_of_no_code(const Attempt& attempt, Report& report) {
  // Exit has stopped it. A static destructor may still wait for the unit, and then takes the step again.
  if (attempt.cancelled) {
    apply(life::Event::kMiss);
    return;
  }
  if (report.error) {
    // Nobody is there to ask again for a profile's unit, and without it the loader would never be ready.
    const bool is_to_retry =
        report.error->is_shortage() && priority_ != Priority::kDemand && shortages_ < kMostShortages;
    shortages_ = is_to_retry ? shortages_ + 1 : 0;
    if (is_to_retry) {
      apply(life::Event::kMiss);
    } else {
      take_error(*report.error);
    }
    return;
  }
  if (report.pieces) adopt_pieces(*report.pieces);
  if (report.is_leased_elsewhere) status_->is_elsewhere = true;
  shortages_ = 0;
  last_miss_ = Clock::now();
  move_past(attempt.step);
  apply(life::Event::kMiss);
}

/// False for a miss, and for an entry that may be the one which the driver has refused.
bool Unit::accept_hit(const Entry& entry) {
  if (!entry || !trusts_cache_) return false;
  take_code(life::Event::kHit, entry);
  return true;
}

Entry Unit::read_local() const {
  if (!trusts_cache_) return nullptr;
  Entry entry = core_.store.get(recipe_.key);
  for (size_t i = 0; !entry && i < recipe_.other_keys.size(); ++i) entry = core_.store.get(recipe_.other_keys[i]);
  return entry;
}

bool Unit::read_local_here() {
  const Entry entry = read_local();
  Lock lock(schedule_mutex);
  const bool was_over = is_over();
  if (!accept_hit(entry)) {
    move_past(life::Step::kLocal);
    return false;
  }
  lock.unlock();
  if (!was_over && recipe_.is_counted()) core_.store.cache().count_hit(*entry);
  return true;
}

void Unit::adopt_pieces(std::vector<Recipe>& recipes) {
  if (!pieces_.empty()) return;
  try {
    Units pieces;
    for (Recipe& recipe : recipes) {
      recipe.owner = recipe_.owner;
      recipe.ordinal = recipe_.ordinal;
      recipe.has_fallback = true;  // The link reports a failure for it.
      pieces.push_back(std::make_shared<Unit>(core_, std::move(recipe)));
      pieces.back()->is_prepared_ = true;
    }
    pieces_ = std::move(pieces);
  } catch (const std::bad_alloc&) {
    take_error(current_error());
  }
}

Unit::Report Unit::compile(Attempt& attempt, Worker& worker) {
  Lock lock(schedule_mutex);
  if (attempt.cancelled) return {};
  const Demand demand = attempt;
  LeaseWait lease_wait = lease_wait_;
  std::vector<Entry> pieces;
  for (const std::shared_ptr<Unit>& piece : pieces_) pieces.push_back(piece->entry_);
  lock.unlock();

  const auto priority = [&]() -> std::optional<Priority> {
    const Lock held(schedule_mutex);
    return !attempt.cancelled && priority_ ? std::optional(attempt.priority) : std::nullopt;
  };
  const auto on_start = [&] {
    const Lock held(schedule_mutex);
    attempt.is_compiling = true;
    status_->is_elsewhere = false;
    show();
    return attempt.priority == Priority::kBackground;
  };
  const auto must_pause = [&] {
    const Lock held(schedule_mutex);
    return core_.scheduler.compute().is_displaced(attempt);
  };
  std::optional<Recipe> link;
  if (recipe_.list_pieces)
    link.emplace(recipe_).read_text = [&] { return join_cubins(pieces, recipe_.options.target); };
  const CompileTurn turn{worker,        demand,     attempt.budget,    attempt.grant,
                         trusts_cache_, lease_wait, attempt.cancelled, attempt.worker_id,
                         priority,      on_start,   must_pause};
  const Produced produced = core_.producer.compile(link ? *link : recipe_, turn);

  lock.lock();
  lease_wait_ = lease_wait;
  return {.entry = produced.entry,
          .is_compiled = produced.outcome == Produced::Outcome::kCompiled,
          .is_leased_elsewhere = produced.outcome == Produced::Outcome::kLeasedElsewhere};
}

}  // namespace kpk
