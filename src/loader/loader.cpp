#include "loader/loader.hpp"

#include <utility>

#include "os/open_log.hpp"
#include "store/export.hpp"

namespace kpk {
namespace {

Settings with_ptxas_search(Settings settings) {
  settings.rules.ptxas = std::make_shared<PtxasSearch>(
      settings.ptxas, settings.cache_disabled ? std::vector<std::string>() : settings.cache.seed_directories,
      open_log(settings.log_level, settings.log_sink));
  return settings;
}

}  // namespace

Loader::Loader(Settings settings)
    : settings_(with_ptxas_search(std::move(settings))),
      log_(open_log(settings_.log_level, settings_.log_sink, settings_.trace_file)),
      publisher_(settings_.progress, {settings_.status_file, settings_.metrics_file}, log_),
      recorder_(settings_.record, log_),
      engine_(engine_options()) {
  for (const std::string& warning : settings_.warnings) log_.warn(warning);
  if (!settings_.cache_disabled && settings_.cache.directory.empty() && settings_.cache.seed_directories.empty())
    log_.warn("there is no disk cache, because ", kHomeVariable,
              " is not set. Set KPACK_CACHE_DIR to keep compiled kernels");
}

Engine::Options Loader::engine_options() {
  const bool is_isolated = settings_.isolation == Isolation::kProcess ||
                           (settings_.isolation == Isolation::kAuto && settings_.prefers_processes);
  Engine::Options options{.cache = settings_.cache_disabled ? CacheOptions() : settings_.cache,
                          .remote = settings_.remote,
                          .budget = settings_.budget,
                          .uses_worker_processes = is_isolated,
                          .log = log_};
  if (publisher_.has_readers()) options.listener = [this](const Status& status) { return publish(status); };
  return options;
}

void Loader::extend_status(std::function<void(Status&)> extend) {
  extend_status_ = std::move(extend);
  extends_status_ = true;
}

bool Loader::publish(Status status) {
  if (extends_status_) extend_status_(status);
  return publisher_.publish(status);
}

void Loader::adopt_embedded_seed(const std::string& path) {
  try {
    const SharedBytes file = map_file(path);
    const std::optional<EmbeddedSeed> seed = find_embedded_seed(file.view);
    if (!seed) return;
    const Profile profile = parse_profile(seed->profile);
    Lock lock(mutex_);
    embedded_profile_.insert(embedded_profile_.end(), profile.begin(), profile.end());
    lock.unlock();
    engine_.store().cache().add_export(seed->entries);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kFormat) log().warn("ignoring the seed in ", printable(path), ": ", error.what());
  }
}

Profile Loader::configured_profile() const {
  Profile profile;
  for (const std::string& path : settings_.profiles) {
    try {
      const Profile more = read_profiles({path});
      profile.insert(profile.end(), more.begin(), more.end());
    } catch (const Error& error) {
      log().warn("ignoring a file of KPACK_PROFILE: ", error.what());
    }
  }
  const Lock lock(mutex_);
  profile.insert(profile.end(), embedded_profile_.begin(), embedded_profile_.end());
  return profile;
}

void Loader::warn_of_old_ptx(const Module& module, const Device& device, const Choice& choice) {
  const std::optional<std::string> warning = old_ptx_warning(module, device, choice);
  if (warning && !has_warned_of_old_ptx_.exchange(true)) log().warn(printable(module.name), ' ', *warning);
}

}  // namespace kpk
