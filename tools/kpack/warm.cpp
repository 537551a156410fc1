#include <algorithm>
#include <atomic>
#include <list>

#include "loader/package.hpp"
#include "ops/survey.hpp"
#include "os/files.hpp"
#include "os/thread.hpp"
#include "output.hpp"
#include "prefetch/template_copies.hpp"

namespace kpk::tool {
namespace {

Settings settings_for(const WarmCommand& command) {
  Settings settings = read_settings(Settings::talkative());
  if (command.seed.empty() && !command.check && settings.is_cache_disabled_by_cuda && settings.remote.url.empty()) {
    fail(ErrorKind::kInvalidArgument, "there is no cache to fill, because CUDA_CACHE_DISABLE is set. Unset it, set ",
         "KPACK_CACHE_DIR, or give --seed.");
  }
  if (command.seed.empty()) return settings;
  // A seed must be complete by itself, so no other cache is read and nothing is evicted.
  settings.cache_disabled = false;
  settings.cache = {.shared = settings.cache.shared};
  if (command.check) {
    settings.cache.seed_directories = {absolute_path(command.seed)};
  } else {
    settings.cache = {absolute_path(command.seed), {}, kUnlimited, kUnlimited, settings.cache.shared, true};
  }
  return settings;
}

Request request_for(const WarmCommand& command, const Package& package) {
  Request request{.profile = read_profiles(command.profiles)};
  for (const std::string& text : command.kernels) request.kernels.push_back(Selector::parse(text));
  if (!command.kernels.empty() || !command.profiles.empty()) return request;
  return {.profile = package.usual_profile(), .rest = Priority::kNeeded};
}

/// A profile may name kernels of other libraries, or of code in memory. Any other name that matches nothing is stale.
size_t count_stale(const Profile& profile, const Package& package, const Survey& survey) {
  const auto is_elsewhere = [&](const Selector& line) {
    const std::string owner = stem_of(line.module.substr(0, line.module.find('#')));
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

int check(const WarmCommand& command, const Selection& selection, size_t stale, const std::vector<std::string>& unread,
          const Engine& engine) {
  std::atomic<uint64_t> units = 0;
  std::atomic<uint64_t> missing = 0;
  parallel_for(selection.orders.size(), engine.budget().jobs, [&](size_t i) {
    const Recipe& recipe = *selection.orders[i].recipe;
    if (!recipe.is_counted()) return;
    ++units;
    if (!engine.has_code(recipe, Engine::Check::kIsSound)) ++missing;
  });
  if (command.json) {
    print_json({{"units", units.load()},
                {"compiled", 0},
                {"cached", units - missing},
                {"failed", 0},
                {"missing", missing.load()},
                {"unknown_names", selection.unknown_names},
                {"stale_names", stale},
                {"errors", unread}});
  } else {
    print(cat(count_of(units, "unit"), ": ", units - missing, " cached, ", missing.load(), " would be compiled"));
  }
  if (stale > 0) {
    print_error(cat("the profile has ", count_of(stale, "stale name"),
                    ", so the kernels that took their place are not checked. "
                    "Record it again with 'kpack run --record'."));
  }
  return missing == 0 && stale == 0 && unread.empty() ? kSuccess : kFailure;
}

}  // namespace

int run(const WarmCommand& command) {
  std::vector<Device> devices = assumed_devices(command.device);
  const auto loader = std::make_shared<Loader>(settings_for(command));
  Survey survey = survey_paths(command.paths, loader->log());
  index_modules(survey.contents.modules, *loader, devices);
  const std::vector<std::string> unread = report_unread(survey, loader->log());
  Package package(loader, survey.contents);
  const Request request = request_for(command, package);
  if (devices.empty()) devices = distinct_devices();
  std::list<Package> by_device;
  Selection selection;
  for (const Device& device : devices) {
    Package& own = by_device.emplace_back(loader, survey.contents_for(device, loader->settings().rules));
    Request widened = request;
    if (!request.rest)
      widened.profile = with_template_copies(request.profile, own.contents().modules, own.kernels(), device,
                                             loader->settings().rules);
    Selection one = own.select(widened, device);
    std::ranges::move(one.orders, std::back_inserter(selection.orders));
    selection.unknown_names = one.unknown_names;
  }
  if (selection.unknown_names > 0) {
    loader->log().warn("no kernel matches ", selection.unknown_names, " of the profile's ",
                       count_of(request.profile.size(), "name"));
  }
  if (command.check) {
    const size_t stale = command.profiles.empty() ? 0 : count_stale(request.profile, package, survey);
    return check(command, selection, stale, unread, loader->engine());
  }

  const auto warmup = package.warm_up(selection);
  warmup->wait(Goal::kDone);
  loader->engine().end_reporting();
  const Progress progress = warmup->progress();
  const kpk_counts counts = all_work(progress);
  std::vector<Error> errors = warmup->errors(Goal::kDone);
  const bool stored = loader->engine().store().cache().kept_everything();
  if (!stored && !command.seed.empty())
    errors.emplace_back(ErrorKind::kIo, cat("the seed in ", command.seed, " is incomplete"));

  Store& store = loader->engine().store();
  if (store.remote() != nullptr) fill_remote(store, selection, *warmup, !command.profiles.empty(), errors);
  std::vector<std::string> messages = print_errors(errors);
  messages.insert(messages.end(), unread.begin(), unread.end());
  if (command.json) {
    print_json({{"units", counts.total},
                {"compiled", compiled_in(counts)},
                {"cached", counts.cached},
                {"failed", counts.failed},
                {"unknown_names", selection.unknown_names},
                {"stored", stored},
                {"seconds", progress.elapsed_seconds},
                {"errors", messages}});
  } else if (counts.total == 0 && errors.empty()) {
    print_summary("Nothing to compile: no kernel that was asked for takes the PTX route.");
  } else {
    print_summary(cat(count_of(counts.total, "unit"), ": ", compiled_in(counts), " compiled, ", counts.cached,
                      " cached, ", counts.failed, " failed"));
  }
  return messages.empty() ? kSuccess : kFailure;
}

}  // namespace kpk::tool
