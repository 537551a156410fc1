#include "engine/producer.hpp"

#include <thread>

#include "package/spelling.hpp"
#include "store/crash_note.hpp"

namespace kpk {

std::string UnitSpec::describe() const {
  if (!label.empty()) return cat(label, " in ", printable(module));
  const std::vector<std::string>& kernels = options.kernels;
  const std::string what = kernels.empty() ? "the variables" : printable(short_name(kernels[0]), 200);
  return cat(what, kernels.size() > 1 ? cat(" and ", kernels.size() - 1, " more") : "", " in ", printable(module));
}

Producer::Producer(const CacheOptions& cache, const RemoteOptions& remote, std::string worker_path, const Log& log)
    : log_(log),
      cache_(cache, log),
      worker_program_(std::move(worker_path), log),
      program_after_crash_(WorkerProgram::installed_path(), log) {
  if (!remote.url.empty()) remote_.emplace(remote, log);
  if (remote_ && !remote.program.empty()) working_set_.emplace(*remote_, cache_, remote.program);
}

Entry Producer::read_local(CacheKey key) {
  Span span(log_.trace(), "cache", [&] { return "read " + key.hash.hex(); });
  std::optional<std::string> found = cache_.find(key);
  span.set_outcome(found ? "hit" : "miss");
  return to_entry(std::move(found));
}

Entry Producer::read_remote(CacheKey key) {
  const Entry entry = keep_locally(key, remote_->fetch(key, cache_));
  return entry || !working_set_ ? entry : read_local(key);  // It may have been fetched ahead since the local miss.
}

Entry Producer::keep_locally(CacheKey key, Entry entry, Cache::Cost cost) {
  if (!entry) return entry;
  const Span span(log_.trace(), "cache", [&] { return "write " + key.hash.hex(); });
  cache_.store(key, *entry, cost);
  return entry;
}

Produced Producer::compile(const UnitSpec& unit, const CompileTurn& turn) {
  using enum Produced::Outcome;
  constexpr std::chrono::milliseconds kSlotRetry{10};
  const std::string lock_folder = cache_.lock_folder();

  Demand demand = turn.demand;
  HostSlots::Slot slot;
  for (;;) {
    const std::optional<Priority> priority = turn.priority();
    if (!priority) return {kUnwanted};
    demand.priority = *priority;
    slot = slots_.try_take(lock_folder, cache_.access(), demand, turn.budget);
    if (slot.threads > 0) break;
    // The process that holds the slots may be compiling this very unit.
    if (const Entry entry = turn.trusts_cache ? read_local(unit.key) : nullptr) return {kCached, entry};
    turn.allow_fork([&] { std::this_thread::sleep_for(kSlotRetry); });
  }

  const auto urgency = demand.priority == Priority::kBackground ? Lease::Urgency::kBackground : Lease::Urgency::kUrgent;
  const Lease lease(lock_folder, cache_.access(), unit.key, urgency, turn.lease_wait.local_holder);
  if (lease.state() == Lease::State::kTaken) return {kLeasedElsewhere};
  // The cache is read again after the lease: a holder stores its result before it releases, so none is missed.
  Lookup found = turn.trusts_cache ? cache_.look_up(unit.key) : Lookup{.miss = Miss::kRejected};
  if (found.entry) return {kCached, to_entry(std::move(found.entry))};

  RemoteStore* const store = remote_ ? remote_->store() : nullptr;
  RemoteLease remote_lease(store, unit.key, urgency, Seconds(demand.cost), turn.lease_wait.remote);
  if (turn.trusts_cache && remote_lease.entry()) return {kCached, keep_locally(unit.key, remote_lease.entry())};
  if (turn.trusts_cache && remote_lease.is_held_elsewhere()) return {kLeasedElsewhere};
  if (remote_lease.wasted_wait() > Seconds() && !has_warned_of_lease_.exchange(true)) {
    log_.warn("waited ", format_duration(remote_lease.wasted_wait()),
              " for a replica that holds a lease in the remote cache, so this one compiles ", unit.describe());
  }
  if (lease.state() == Lease::State::kSilent) {
    log_.warn("waited ", format_duration(kSilenceLimit), " for a process that has stopped, so this one compiles ",
              unit.describe());
  }

  const Entry entry = run_compiler(unit, turn, slot.threads + turn.spare_threads, found.miss, [&] {
    lease.heartbeat();
    if (slot.locks) slot.locks->heartbeat();
    remote_lease.heartbeat();
  });
  if (store != nullptr && store->can_write()) {
    remote_->queue_upload(entry);
    remote_lease.keep_until_expiry();
  }
  return {kCompiled, entry};
}

Entry Producer::run_compiler(const UnitSpec& unit, const CompileTurn& turn, unsigned threads, Miss miss,
                             const std::function<void()>& heartbeat) {
  if (!unit.options.kernels.empty()) miss = cache_.count_miss(miss, unit.compiler->identity(), unit.other_compilers);
  if (!unit.may_compile)
    fail(ErrorKind::kNoImage, "it is in no cache, and KPACK_POLICY=no-compile. Run 'kpack warm' without that first.");
  const Span span(log_.trace(), "compile", [&] { return unit.describe(); });
  Clock::time_point last_heartbeat = Clock::now();  // The leases age while the text is read, too.
  const SharedBytes text = unit.read_text();

  const Clock::time_point start = Clock::now();
  const auto on_tick = [&] {
    if (Clock::now() - last_heartbeat < kHeartbeatInterval) return;
    heartbeat();
    last_heartbeat = Clock::now();
  };
  CrashNote note(cache_.lock_folder(), cache_.access(), unit.key);
  if (note.is_left_over()) log_.info("a process has died while it was compiling ", unit.describe());
  const auto before_compile_in_host = [&] {
    if (note.is_left_over() && turn.priority() >= Priority::kBackground) {
      // As after any other death of a compiler, the next request tries again.
      fail(ErrorKind::kOutOfMemory, "a process has died while compiling it, and no worker process can take it. It is ",
           "compiled only once it is needed.");
    }
    note.write();
  };
  const Supervision supervision{.is_low_priority = turn.on_start(),
                                .worker_id = &turn.worker_id,
                                .peak_bytes = std::min(turn.demand.memory, turn.budget.memory),
                                // Together, the threads' heaps may keep an eighth of the budget.
                                .bytes_to_keep = turn.budget.memory / 8 / turn.budget.jobs,
                                .on_tick = on_tick,
                                .before_compile_in_host = before_compile_in_host,
                                .allow_fork = turn.allow_fork};
  const std::string cubin =
      turn.worker.compile(*unit.compiler, note.is_left_over() ? program_after_crash_ : worker_program_,
                          {text.view, unit.options, threads, &turn.cancelled}, supervision);
  const Seconds took = Clock::now() - start;
  note.clear();

  const bool has_code = !unit.options.kernels.empty() || unit.instructions > 0;
  Entry entry = keep_locally(unit.key, std::make_shared<const std::string>(encode_entry(unit.key, cubin, took)),
                             has_code ? Cache::Cost::kCompile : Cache::Cost::kSlight);
  log_.info("compiled ", unit.describe(), " for ", unit.options.target.sm_name(), " in ", format_duration(took),
            " (cache: ", miss_name(miss), ')');
  return entry;
}

bool Producer::needs_upkeep() {
  return cache_.is_eviction_due() || (remote_ && remote_->has_queued_uploads()) ||
         (working_set_ && working_set_->has_work());
}

void Producer::do_upkeep() {
  if (remote_) remote_->upload_queued();
  if (working_set_) working_set_->work();
  cache_.evict_if_due();
}

}  // namespace kpk
