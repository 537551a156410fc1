#include "loader/engine.hpp"

#include <utility>

#include "os/mapping.hpp"
#include "os/open_log.hpp"
#include "ptx/split.hpp"

namespace kpk {
namespace {

std::string worker_path_for(const Settings& settings) {
  const bool is_isolated = settings.isolation == Isolation::kProcess ||
                           (settings.isolation == Isolation::kAuto && settings.prefers_processes);
  return is_isolated ? WorkerProgram::installed_path() : "";
}

Settings with_ptxas_search(Settings settings) {
  settings.rules.ptxas = std::make_shared<PtxasSearch>(
      settings.ptxas, settings.cache_disabled ? std::vector<std::string>() : settings.cache.seed_directories,
      open_log(settings.log_level, settings.log_sink));
  return settings;
}

}  // namespace

Engine::Engine(Settings settings, Scheduler& scheduler)
    : settings_(with_ptxas_search(std::move(settings))),
      log_(open_log(settings_.log_level, settings_.log_sink, settings_.trace_file)),
      scheduler_(scheduler),
      producer_(settings_.cache_disabled ? CacheOptions() : settings_.cache, settings_.remote,
                worker_path_for(settings_), log_),
      recorder_(settings_.record, log_),
      tracker_(std::make_shared<Tracker>(Tracker::Scope::kOpen, scheduler.compute(), settings_.budget.jobs)),
      publisher_(scheduler, tracker_, settings_.progress, {settings_.status_file, settings_.metrics_file}, log_) {
  if (RemoteClient* const remote = producer_.remote())
    publisher_.add_section("remote", [remote] { return remote->counts().json(); });
  for (const std::string& warning : settings_.warnings) log_.warn(warning);
  if (!settings_.cache_disabled && settings_.cache.directory.empty() && settings_.cache.seed_directories.empty())
    log_.warn("there is no disk cache, because ", kHomeVariable,
              " is not set. Set KPACK_CACHE_DIR to keep compiled kernels");
}

Engine::~Engine() {
  if (WorkingSet* const set = producer_.working_set()) set->stop_fetching();
  if (RemoteClient* const remote = producer_.remote(); remote != nullptr && remote->store() != nullptr)
    remote->store()->wind_down();
  const Lock lock(schedule_mutex);
  scheduler_.wait([&]() KPK_REQUIRES(schedule_mutex) { return unfinished_upkeeps_ == 0; });
  // Only another thread's exit leaves one.
  if (last_upkeep_ && !last_upkeep_->started()) scheduler_.io().withdraw(last_upkeep_);
}

void Engine::run_upkeep() {
  for (bool has_work = true; has_work;) {
    try {
      producer_.do_upkeep();
    } catch (const std::exception& error) {
      log_.debug("cannot upload or evict: ", error.what());
    }
    const Lock lock(schedule_mutex);
    has_work = std::exchange(needs_another_upkeep_, false);
    if (!has_work) --unfinished_upkeeps_;
  }
}

void Engine::schedule_upkeep() {
  constexpr unsigned kMostUpkeeps = 2;  // One may be a long eviction.
  if (!producer_.needs_upkeep()) return;
  const Lock lock(schedule_mutex);
  if (last_upkeep_ && !last_upkeep_->started()) return;
  needs_another_upkeep_ = unfinished_upkeeps_ == kMostUpkeeps;
  if (needs_another_upkeep_) return;
  auto task = std::make_shared<Task>();
  task->run = [this](Worker& /*worker*/) { run_upkeep(); };
  // Other replicas may be waiting for an upload, so it goes first. But no load may have to wait for a slow one.
  task->priority = Priority::kDemand;
  task->quick = true;
  task->is_outside_budget = true;
  task->outlasts_exit = true;
  scheduler_.submit(scheduler_.io(), task);
  last_upkeep_ = std::move(task);
  ++unfinished_upkeeps_;
}

void Engine::open_remote(uint32_t group) {
  if (RemoteClient* const remote = producer_.remote()) remote->open();
  WorkingSet* const set = producer_.working_set();
  if (set == nullptr) return;
  set->want(group);
  if (set->has_work()) schedule_upkeep();
}

void Engine::fetch_ahead(uint32_t group) {
  const WorkingSet* const set = producer_.working_set();
  if (set != nullptr && (producer_.remote()->store() != nullptr || !set->was_fetched_before())) open_remote(group);
}

void Engine::note_use(CacheKey key, uint32_t group) {
  WorkingSet* const set = producer_.working_set();
  if (set == nullptr) return;
  set->note_use(key, group);
  if (set->has_work()) schedule_upkeep();
}

std::shared_ptr<PtxSource> Engine::source_for(Image image) {
  if (image.has_current_plan()) return std::make_shared<PtxSource>(*this, image, std::nullopt);
  const SharedBytes stored = snapshot(image.code.stored);
  // The file could change before the text is read, which would then be cached under the hash of another.
  if (is_mapped(image.code.stored) && !image.code.checksum) image.code.checksum = checksum(stored.view);
  // Some options change the plan, so the same text with those is another source.
  const Hash128 hash = hash128(cat(hash128(stored.view).hex(), ptx::whole_module_option(image.options)));
  // Borrowed bytes go away with their package, so nobody else may come to rely on them.
  if (!image.code.stored.owner) return std::make_shared<PtxSource>(*this, image, hash);
  const Lock lock(sources_mutex_);
  std::shared_ptr<PtxSource> source = sources_[hash].lock();
  if (!source) sources_[hash] = source = std::make_shared<PtxSource>(*this, image, hash);
  if (sources_.size() > sweep_sources_at_) {
    std::erase_if(sources_, [](const auto& entry) { return entry.second.expired(); });
    sweep_sources_at_ = 2 * sources_.size();
  }
  return source;
}

Profile Engine::configured_profile() const {
  Profile profile;
  for (const std::string& path : settings_.profiles) {
    try {
      const Profile more = read_profiles({path});
      profile.insert(profile.end(), more.begin(), more.end());
    } catch (const Error& error) {
      log().warn("ignoring a file of KPACK_PROFILE: ", error.what());
    }
  }
  return profile;
}

void Engine::warn_of_old_ptx(const Module& module, const Device& device, const Choice& choice) {
  const std::optional<std::string> warning = old_ptx_warning(module, device, choice);
  if (warning && !has_warned_of_old_ptx_.exchange(true)) log().warn(printable(module.name), ' ', *warning);
}

}  // namespace kpk
