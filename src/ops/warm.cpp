#include "ops/warm.hpp"

#include <algorithm>
#include <atomic>
#include <list>

#include "loader/package.hpp"
#include "os/files.hpp"
#include "os/thread.hpp"
#include "prefetch/module_source.hpp"
#include "prefetch/template_copies.hpp"

namespace kpk::ops {
namespace {

Request request_for(const WarmOptions& options, const Package& package) {
  Request request{.profile = read_profiles(options.profiles)};
  for (const std::string& text : options.kernels) request.kernels.push_back(Selector::parse(text));
  if (!options.kernels.empty() || !options.profiles.empty()) return request;
  return {.profile = package.usual_profile(), .rest = Priority::kNeeded};
}

/// A profile may name kernels of other libraries, or of code in memory. Any other name that matches nothing is stale.
size_t count_stale(const Profile& profile, const Package& package, const Survey& survey) {
  const auto is_elsewhere = [&](const Selector& line) {
    const std::string owner = source_named_by(line);
    return (owner == kInMemory || owner.ends_with(".so")) &&
           std::ranges::none_of(survey.files,
                                [&](const Survey::File& file) { return glob_matches(owner, stem_of(file.name)); });
  };
  size_t unknown = 0;
  size_t stale = 0;
  for (const Selector& line : profile) {
    if (!package.kernels().match_line(line).empty()) continue;
    ++unknown;
    stale += is_elsewhere(line) ? 0 : 1;
  }
  return unknown == profile.size() ? unknown : stale;
}

/// Also with the units that this machine had already.
void fill_remote(Store& store, const Selection& selection, const Warmup& warmup, bool is_working_set,
                 std::vector<Error>& errors) {
  for (size_t i = 0; is_working_set && i < selection.orders.size(); ++i) {
    const Recipe& recipe = *selection.orders[i].recipe;
    store.note_use(recipe.key, recipe.options.target.number);
  }
  store.remote()->fill(warmup.entries());
  if (!store.remote()->store().has_failed()) return;
  errors.emplace_back(ErrorKind::kIo, "the remote cache is not filled; see the warning, or run 'kpack doctor'");
}

Survey indexed_survey(const WarmOptions& options, Loader& loader, const Steps& steps) {
  const std::vector<Device> devices = assumed_devices(options.device);
  Survey survey = survey_paths(options.paths, loader.log());
  index_modules(survey.contents.modules, loader, steps, devices);
  return survey;
}

/// The units that the options mean, on all of their GPUs.
struct WarmPlan {
  WarmPlan(const WarmOptions& options, const Settings& settings, const Steps& steps)
      : loader(std::make_shared<Loader>(settings)),
        survey(indexed_survey(options, *loader, steps)),
        package(loader, survey.contents),
        request(request_for(options, package)) {
    for (const Device& device : given_or_local_devices(options.device)) add(device);
    if (selection.unknown_names > 0) {
      loader->log().warn("no kernel matches ", selection.unknown_names, " of the profile's ",
                         count_of(request.profile.size(), "name"));
    }
  }

  void add(const Device& device) {
    const Rules& rules = loader->settings().rules;
    Package& own = by_device.emplace_back(loader, survey.contents_for(device, rules));
    Request widened = request;
    if (!request.rest)
      widened.profile = with_template_copies(request.profile, own.contents().modules, own.kernels(), device, rules);
    Selection one = own.select(widened, device);
    std::ranges::move(one.orders, std::back_inserter(selection.orders));
    selection.unknown_names = one.unknown_names;
  }

  std::shared_ptr<Loader> loader;
  Survey survey;
  Package package;  ///< Of all the modules.
  Request request;
  std::list<Package> by_device;  ///< Each without the modules that are for other GPUs.
  Selection selection;
};

}  // namespace

WarmResult warm(const WarmOptions& options, Settings settings, const Steps& steps) {
  if (!options.seed.empty()) {
    // A seed must be complete by itself, so no other cache is read and nothing is evicted.
    settings.cache_disabled = false;
    settings.cache = {absolute_path(options.seed), {}, kUnlimited, kUnlimited, settings.cache.shared, true};
  } else if (settings.is_cache_disabled_by_cuda && settings.remote.url.empty()) {
    fail(ErrorKind::kInvalidArgument, "there is no cache to fill, because CUDA_CACHE_DISABLE is set. Unset it, set ",
         "KPACK_CACHE_DIR, or give --seed.");
  }
  WarmPlan plan(options, settings, steps);
  Engine& engine = plan.loader->engine();
  const auto warmup = plan.package.warm_up(plan.selection);
  warmup->wait(Goal::kDone);
  engine.end_reporting();

  const Progress progress = warmup->progress();
  WarmResult result{.counts = all_work(progress),
                    .unknown_names = plan.selection.unknown_names,
                    .is_stored = engine.store().cache().kept_everything(),
                    .seconds = progress.elapsed_seconds,
                    .errors = warmup->errors(Goal::kDone),
                    .omissions = plan.survey.omissions};
  if (!result.is_stored && !options.seed.empty())
    result.errors.emplace_back(ErrorKind::kIo, cat("the seed in ", options.seed, " is incomplete"));
  if (engine.store().remote() != nullptr)
    fill_remote(engine.store(), plan.selection, *warmup, !options.profiles.empty(), result.errors);
  return result;
}

WarmCheck check_warm(const WarmOptions& options, Settings settings, const Steps& steps) {
  if (!options.seed.empty()) {
    settings.cache_disabled = false;
    settings.cache = {.seed_directories = {absolute_path(options.seed)}, .shared = settings.cache.shared};
  }
  const WarmPlan plan(options, settings, steps);
  const Engine& engine = plan.loader->engine();
  std::atomic<uint64_t> units = 0;
  std::atomic<uint64_t> missing = 0;
  parallel_for(plan.selection.orders.size(), engine.budget().jobs, [&](size_t i) {
    const Recipe& recipe = *plan.selection.orders[i].recipe;
    if (!recipe.is_counted()) return;
    ++units;
    if (!engine.has_code(recipe, Engine::Check::kIsSound)) ++missing;
  });
  return {.units = units,
          .missing = missing,
          .unknown_names = plan.selection.unknown_names,
          .stale_names = options.profiles.empty() ? 0 : count_stale(plan.request.profile, plan.package, plan.survey),
          .omissions = plan.survey.omissions};
}

}  // namespace kpk::ops
