#include "engine/producer.hpp"

#include <thread>

#include "os/fork_gate.hpp"
#include "store/crash_note.hpp"

namespace kpk {

Producer::Producer(Store& store, std::string worker_path, const Log& log)
    : log_(log),
      store_(store),
      worker_program_(std::move(worker_path), log),
      program_for_any_host_(WorkerProgram::installed_path(), log) {}

Produced Producer::compile(const Recipe& recipe, const CompileTurn& turn) {
  using enum Produced::Outcome;
  constexpr std::chrono::milliseconds kSlotRetry{10};
  const std::string lock_folder = store_.cache().lock_folder();

  Demand demand = turn.demand;
  HostSlots::Slot slot;
  for (;;) {
    const std::optional<Priority> priority = turn.priority();
    if (!priority) return {kUnwanted};
    demand.priority = *priority;
    slot = slots_.try_take(lock_folder, store_.cache().access(), demand, turn.budget, turn.grant.displaces);
    if (slot.threads > 0) break;
    // The process that holds the slots may be compiling this very unit.
    if (const Entry entry = turn.trusts_cache ? store_.get(recipe.key) : nullptr) return {kCached, entry};
    allow_fork([&] { std::this_thread::sleep_for(kSlotRetry); });
  }

  const auto urgency = demand.priority == Priority::kBackground ? Lease::Urgency::kBackground : Lease::Urgency::kUrgent;
  const auto describe = [&] { return recipe.describe(); };
  Claim claim = store_.lease(recipe.key, {urgency, Seconds(demand.cost), turn.trusts_cache, describe}, turn.lease_wait);
  if (claim.outcome == Claim::Outcome::kElsewhere) return {kLeasedElsewhere};
  if (claim.outcome == Claim::Outcome::kCached) return {kCached, claim.entry};
  return {kCompiled, run_compiler(recipe, turn, slot, claim)};
}

Entry Producer::run_compiler(const Recipe& recipe, const CompileTurn& turn, const HostSlots::Slot& slot, Claim& claim) {
  Cache& cache = store_.cache();
  Miss miss = claim.miss;
  const bool is_source = recipe.compiler->facts().takes_source;
  if (is_source) miss = cache.count_miss(miss, "");
  if (!recipe.options.kernels.empty())
    miss = cache.count_miss(miss, recipe.compiler->identity(), recipe.other_compilers);
  if (!recipe.may_compile) {
    require_free_descriptor();  // Without one, the cache could not be read.
    fail(ErrorKind::kNoImage, "it is in no cache, and KPACK_POLICY=no-compile. Run 'kpack warm' without that first.");
  }
  const Span span(log_.trace(), "compile", [&] { return recipe.describe(); });
  Clock::time_point last_heartbeat = Clock::now();  // The leases age while the text is read, too.
  const SharedBytes text = recipe.read_text();

  const Clock::time_point start = Clock::now();
  const auto on_tick = [&] {
    if (Clock::now() - last_heartbeat < kHeartbeatInterval) return;
    claim.heartbeat();
    if (slot.locks) slot.locks->heartbeat();
    last_heartbeat = Clock::now();
  };
  CrashNote note(cache.lock_folder(), cache.access(), recipe.key);
  if (note.is_left_over()) log_.info("a process has died while it was compiling ", recipe.describe());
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
                                .must_pause = turn.must_pause,
                                .before_compile_in_host = before_compile_in_host,
                                .allow_fork = allow_fork};
  const std::string cubin = turn.worker.compile(
      *recipe.compiler, note.is_left_over() || is_source ? program_for_any_host_ : worker_program_,
      {text.view, recipe.options, slot.threads + turn.grant.spare_threads, &turn.cancelled}, supervision);
  const Seconds took = Clock::now() - start;
  note.clear();

  const bool has_code = !recipe.options.kernels.empty() || recipe.instructions > 0 || is_source;
  Entry entry = store_.put(recipe.key, cubin, took, has_code ? Cache::Cost::kCompile : Cache::Cost::kSlight, &claim);
  log_.info("compiled ", recipe.describe(), " for ", recipe.options.target.sm_name(), " in ", format_duration(took),
            " (cache: ", miss_name(miss), ')');
  return entry;
}

}  // namespace kpk
