#include "ops/warm.hpp"

#include <algorithm>
#include <atomic>

#include "ops/warm_plan.hpp"
#include "os/files.hpp"
#include "os/thread.hpp"

namespace kpk::ops {
namespace {

/// Gives `answer` each of the plan's NVRTC calls as it must be made, on all cores, and adds what follows from the
/// answers. Returns the errors.
std::vector<Error> answer_calls(WarmPlan& plan,
                                const std::function<std::optional<nvrtc::Answers>(const nvrtc::Call&)>& answer) {
  Mutex mutex;
  std::vector<Error> errors;
  parallel_for(plan.calls().size(), plan.loader().settings().budget.jobs, [&](size_t i) {
    const WarmPlan::NvrtcWork& work = plan.calls()[i];
    try {
      const std::optional<nvrtc::Call> older = nvrtc::for_older_library(work.call);
      const std::optional<nvrtc::Answers> answers = answer(older.value_or(work.call));
      const Lock lock(mutex);
      if (answers) plan.add_sequel(work, *answers, older.has_value());
    } catch (const Error& error) {
      const Lock lock(mutex);
      errors.push_back(
          error.with_message(cat("NVRTC will compile ", nvrtc::label_of(work.call), " at each start: ", error.what())));
    }
  });
  return errors;
}

/// Also with the units that this machine had already.
void fill_remote(Store& store, const WarmPlan& plan, const std::vector<Entry>& entries, bool is_working_set,
                 std::vector<Error>& errors) {
  for (size_t i = 0; is_working_set && i < plan.orders().size(); ++i) {
    const Recipe& recipe = *plan.orders()[i].recipe;
    store.note_use(recipe.key, recipe.options.target.number);
  }
  store.remote()->fill(entries);
  if (!store.remote()->store().has_failed()) return;
  errors.emplace_back(ErrorKind::kIo, "the remote cache is not filled; see the warning, or run 'kpack doctor'");
}

/// A seed must be complete by itself, so nothing is evicted, and no other cache is read unless it is copied from.
CacheOptions seed_options(const WarmOptions& options, const CacheOptions& usual) {
  CacheOptions seed{absolute_path(options.seed), {}, kUnlimited, kUnlimited, usual.shared, true, options.from_cache};
  if (!options.from_cache) return seed;
  seed.seed_directories = usual.seed_directories;
  if (!usual.directory.empty()) seed.seed_directories.push_back(usual.directory);
  return seed;
}

}  // namespace

WarmResult warm(const WarmOptions& options, Settings settings, const Steps& steps) {
  if (!options.seed.empty()) {
    settings.cache_disabled = false;
    settings.cache = seed_options(options, settings.cache);
  } else if (settings.is_cache_disabled_by_cuda && settings.remote.url.empty()) {
    fail(ErrorKind::kInvalidArgument, "there is no cache to fill, because CUDA_CACHE_DISABLE is set. Unset it, set ",
         "KPACK_CACHE_DIR, or give --seed.");
  }
  const Clock::time_point start = Clock::now();
  WarmPlan plan(options, settings, steps, WarmPlan::Gpus::kNamedOrLocal);
  Engine& engine = plan.loader().engine();
  Store& store = engine.store();
  for (const Error& error : plan.blind_spots) plan.loader().log().warn(error.what());

  Mutex mutex;
  std::vector<Entry> entries;
  uint64_t cached_calls = 0;
  if (!plan.calls().empty()) engine.start_reporting();
  const std::vector<Error> failed_calls = answer_calls(plan, [&](const nvrtc::Call& call) {
    nvrtc::Programs::Served served = plan.programs().serve(call, nvrtc::Effort::kThorough);
    const Lock lock(mutex);
    cached_calls += served.was_cached ? 1 : 0;
    for (const CacheKey key : served.keys) entries.push_back(store.get(key));
    return std::move(served.answers);
  });
  Warmup warmup(engine, plan.orders());
  warmup.wait(Goal::kDone);
  engine.end_reporting();
  std::set<std::string> makers;
  for (const Order& order : plan.orders()) {
    if (options.from_cache && !order.recipe->options.kernels.empty()) makers.insert(order.recipe->compiler->identity());
  }
  for (const std::string& maker : makers) store.cache().note_maker(maker);

  const kpk_counts units = all_work(warmup.progress());
  WarmResult result{.counts = {units.total + plan.calls().size(), units.done + plan.calls().size(),
                               units.cached + cached_calls, units.failed + failed_calls.size()},
                    .unknown_names = plan.unknown_names,
                    .is_stored = store.cache().kept_everything(),
                    .seconds = Seconds(Clock::now() - start).count(),
                    .errors = warmup.errors(Goal::kDone),
                    .omissions = plan.survey().omissions};
  result.errors.insert(result.errors.end(), failed_calls.begin(), failed_calls.end());
  if (!result.is_stored && !options.seed.empty())
    result.errors.emplace_back(ErrorKind::kIo, cat("the seed in ", options.seed, " is incomplete"));
  std::erase(entries, nullptr);
  std::ranges::move(warmup.entries(), std::back_inserter(entries));
  if (store.remote() != nullptr) fill_remote(store, plan, entries, !options.profiles.empty(), result.errors);
  return result;
}

WarmCheck check_warm(const WarmOptions& options, Settings settings, const Steps& steps) {
  if (!options.seed.empty()) {
    settings.cache_disabled = false;
    settings.cache = {.seed_directories = {absolute_path(options.seed)}, .shared = settings.cache.shared};
  }
  WarmPlan plan(options, settings, steps, WarmPlan::Gpus::kNamedOrLocal);
  const Engine& engine = plan.loader().engine();
  std::atomic<uint64_t> units = plan.calls().size();
  std::atomic<uint64_t> missing = 0;
  std::vector<Error> errors = answer_calls(plan, [&](const nvrtc::Call& call) {
    std::optional<nvrtc::Answers> answers = plan.programs().cached_answers(call);
    if (!answers) ++missing;
    return answers;
  });
  parallel_for(plan.orders().size(), engine.budget().jobs, [&](size_t i) {
    const Recipe& recipe = *plan.orders()[i].recipe;
    if (!recipe.is_counted()) return;
    ++units;
    if (!engine.has_code(recipe, Engine::Check::kIsSound)) ++missing;
  });
  errors.insert(errors.end(), plan.blind_spots.begin(), plan.blind_spots.end());
  return {units, missing, plan.unknown_names, plan.stale_names, std::move(errors), plan.survey().omissions};
}

}  // namespace kpk::ops
