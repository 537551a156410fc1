#include "store/remote_lease.hpp"

#include <algorithm>

namespace kpk {

void RemoteWait::note_taken(Lease::Urgency holder, Clock::time_point now) {
  // A unit that nobody wanted for a while has not looked, and the lease may have changed hands since.
  const Seconds since_last_look = std::min<Seconds>(now - last_look_, kSilenceLimit);
  if (last_holder_ == holder) (holder == Lease::Urgency::kUrgent ? urgent_ : background_) += since_last_look;
  last_holder_ = holder;
  last_look_ = now;
}

unsigned RemoteWait::round(Lease::Urgency holder, Seconds predicted) const {
  constexpr Seconds kLeastLimit{8};
  constexpr double kTimesPredicted = 5;
  // A low-priority worker is slow on a busy machine, and a second one elsewhere would be no faster.
  constexpr double kBackgroundFactor = 10;
  const Seconds limit = kLeastLimit + kTimesPredicted * predicted;
  return static_cast<unsigned>(behind(holder) /
                               (holder == Lease::Urgency::kUrgent ? limit : kBackgroundFactor * limit));
}

RemoteLease::RemoteLease(RemoteStore* store, CacheKey key, Lease::Urgency urgency, Seconds predicted, RemoteWait& wait)
    : store_(store) {
  using enum Lease::Urgency;
  constexpr unsigned kRounds = 2;
  if (store == nullptr || !store->has_leases()) return;
  // As with a Lease, background work waits for both kinds, and urgent work only for an urgent lease.
  for (const Lease::Urgency kind : {kUrgent, kBackground}) {
    const bool is_own = kind == urgency;
    const unsigned round = wait.round(kind, predicted);
    if (round > 0) wasted_wait_ += wait.behind(kind);
    if (round < kRounds) {
      const std::string name =
          cat(key.hash.hex(), ":lease", round > 0 ? "-again" : "", kind == kBackground ? "-background" : "");
      // With no duration, the store only says whether the lease is free.
      is_held_elsewhere_ = !store->lease(name, is_own ? kSilenceLimit : std::chrono::seconds());
      if (is_held_elsewhere_) wait.note_taken(kind, Clock::now());
      if (is_own && !is_held_elsewhere_) name_ = name;
    }
    if (is_own || is_held_elsewhere_) break;
  }
  // The entry is read after the lease: a holder uploads before its lease ends, so no finished entry is missed.
  if (store->has_leases()) entry_ = to_entry(store->get_again(key));
}

RemoteLease::~RemoteLease() {
  if (!name_.empty()) store_->renew(name_, {});
}

void RemoteLease::heartbeat() const {
  if (!name_.empty()) store_->renew(name_, kSilenceLimit);
}

}  // namespace kpk
