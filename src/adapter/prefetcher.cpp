// No scan may wait for the driver: a fork waits for running tasks, and the driver may fork as it starts.
#include "adapter/prefetcher.hpp"

#include <algorithm>
#include <utility>

#include "compiler/driver_compiler.hpp"
#include "loader/scans.hpp"
#include "os/mapping.hpp"

namespace kpk::adapter {

Prefetcher::Prefetcher(JobTable& table, Libraries& libraries, Usage& usage)
    : table_(table),
      engine_(table.engine()),
      libraries_(libraries),
      usage_(usage),
      profile_(engine_.configured_profile()),
      in_memory_(lines_for(profile_, nullptr)),
      held_back_status_(std::make_shared<UnitStatus>(UnitStatus{.counted = false})) {
  for (const Selector& line : profile_) unknown_.insert(line.text());
  if (engine_.settings().ready_timeout > 0) awaited_ = unknown_;
  const Lock lock(schedule_mutex);
  engine_.tracker().add(held_back_status_);
}

void Prefetcher::anticipate() {
  run_scans(engine_, {0}, Priority::kNeeded, [this](size_t) { scan_named_modules(); });
}

void Prefetcher::scan_named_modules() {
  std::vector<Image> images;
  for (const std::shared_ptr<Library>& library : libraries_.loaded()) {
    std::set<size_t> named;
    for (const Profile& lines : {lines_for(profile_, library.get()), usage_.recall(library->name())}) {
      for (const Selector& line : lines) {
        if (const std::optional<size_t> module = named_module(line, *library)) named.insert(*module);
      }
    }
    for (const size_t index : named) {
      const Module module = library->module(index);
      // Where there is a choice of PTX, it depends on the GPU.
      if (std::ranges::count_if(module.images, &Image::is_ptx) == 1)
        images.push_back(*std::ranges::find_if(module.images, &Image::is_ptx));
    }
  }
  std::ranges::sort(images, std::greater(), [](const Image& image) { return image.code.size; });
  std::vector<uint64_t> memory;
  for (const Image& image : images) memory.push_back(scan_memory(image));
  run_scans(engine_, memory, Priority::kNeeded, [this, images](size_t i) {
    if (loads_seen_ != 0) return;  // The GPU is known by now.
    Image image = images[i];
    image.code.stored = snapshot(image.code.stored);
    const std::shared_ptr<PtxSource> source = engine_.source_for(image);
    source->plan(PtxSource::Afterwards::kKeepText);
    const Lock lock(mutex_);
    if (!has_searched_) anticipated_.push_back(source);
  });
}

void Prefetcher::look_ahead(const std::vector<Device>& devices) {
  const uint64_t loads = loads_so_far();
  if (loads_seen_.exchange(loads) == loads) return;
  if (has_profile()) prepare_for_profile(devices);
  run_scans(engine_, {0}, Priority::kNeeded, [this, devices](size_t) {
    std::vector<std::shared_ptr<Library>> libraries = libraries_.loaded();
    Lock lock(mutex_);
    has_searched_ = has_searched_ || !libraries.empty();
    lock.unlock();
    std::erase_if(libraries, [](const auto& library) { return library->is_searched.exchange(true); });
    for (const std::shared_ptr<Library>& library : libraries) search(library, devices);
    // This is queued behind the searches, so the anticipated sources last until those have taken what is of use.
    lock.lock();
    run_scans(engine_, {0}, Priority::kBackground, [unused = std::exchange(anticipated_, {})](size_t) {});
  });
}

/// So that the profile's jobs need not be held back. With several GPUs it is not yet known where a context may be made.
void Prefetcher::prepare_for_profile(const std::vector<Device>& devices) {
  if (RemoteClient* const remote = engine_.producer().remote()) remote->open();
  const Rules& rules = engine_.settings().rules;
  const Module any_ptx{.images = {{.kind = Image::Kind::kPtx, .arch = {50}}}};
  if (all_devices().size() == 1 && rules.policy != Policy::kNoCompile && !driver_compiler().is_prepared() &&
      choose_route(any_ptx, devices[0], rules).route == Route::kDriver) {
    prepare_compiler(driver_compiler(), devices[0].arch, devices[0].ordinal);
  }
}

void Prefetcher::search(const std::shared_ptr<Library>& library, const std::vector<Device>& devices) {
  using Outcomes = std::vector<Search::Outcome>;
  const auto on_found = [this](const Jobs& jobs, Priority priority) { want(jobs, priority); };
  const auto count_unknown = [this](const Profile& lines, const Outcomes& outcomes) {
    for (size_t i = 0; i < lines.size(); ++i) {
      if (outcomes[i] != Search::Outcome::kUnknown) mark_known(lines[i]);
      // A line that names a module of this library is stale, if it has not been found there.
      const Lock lock(mutex_);
      if (contains(lines[i].module, "#") || lines[i].module.ends_with(".so")) stop_awaiting(lines[i].text());
    }
  };
  start_search(
      {table_, devices, library, lines_for(profile_, library.get()), Priority::kNeeded, on_found, count_unknown});

  if (engine_.settings().rules.policy == Policy::kNoCompile) return;
  const auto forget_stale = [this, library](const Profile& lines, const Outcomes& outcomes) {
    for (size_t i = 0; i < lines.size(); ++i) {
      if (outcomes[i] != Search::Outcome::kFound) usage_.remove(library->name(), lines[i]);
    }
  };
  start_search(
      {table_, devices, library, usage_.recall(library->name()), Priority::kBackground, on_found, forget_stale});
}

void Prefetcher::scan_library(const std::shared_ptr<Library>& library, const std::vector<Device>& devices,
                              VisitModule visit, std::function<void()> then) {
  const auto scan = [this, library, devices, visit = std::move(visit)](size_t index) {
    const Rules& rules = engine_.settings().rules;
    try {
      const Module module = library->module(index);
      for (const Verdict& verdict : judge_each(module, devices, rules)) {
        if (verdict.ptx == nullptr || verdict.sass != nullptr) continue;
        const ModuleCopy copy(engine_, module, module.name, verdict);
        visit({table_, copy.module, verdict.devices, {rank_routes(copy.module, verdict.devices, rules)[0]}});
        copy.source->free_text();
      }
    } catch (const Error& error) {
      engine_.log().debug("cannot scan ", printable(library->module_name(index)), ": ", error.what());
    }
  };
  std::vector<uint64_t> memory;
  for (size_t i = 0; i < library->size(); ++i) memory.push_back(library->scan_memory(i));
  run_scans(engine_, memory, Priority::kNeeded, scan, std::move(then));
}

void Prefetcher::note_eager_load(const std::shared_ptr<Library>& library, const std::vector<Device>& devices) {
  constexpr size_t kLoadsThatShowEagerness = 3;
  if (++library->eager_loads == kLoadsThatShowEagerness)
    scan_library(library, devices, [this](const RoutedModule& module) { prepare_variables(module); });
}

/// Wants only what has no code, since it is not known which variables the program has registered.
void Prefetcher::prepare_variables(const RoutedModule& module) {
  for (size_t unit = 0; unit < module.unit_count(); ++unit) {
    const ptx::Unit& planned = module.plan()->units[unit];
    const bool has_only_variables = planned.kernels.empty() && planned.instructions == 0 && !planned.variables.empty();
    want(has_only_variables ? module.jobs(unit) : VariableHomes::jobs_for(table_, module, unit), Priority::kNeeded);
  }
}

void Prefetcher::prepare_all(const std::shared_ptr<Library>& library, const std::vector<Device>& devices) {
  if (library->is_all_wanted.exchange(true)) return;
  struct Found {
    Mutex mutex;
    Jobs jobs KPK_GUARDED_BY(mutex);
  };
  const auto found = std::make_shared<Found>();
  const auto collect = [found](const RoutedModule& module) {
    for (size_t unit = 0; unit < module.unit_count(); ++unit) {
      const Jobs jobs = module.jobs(unit);
      const Lock lock(found->mutex);
      found->jobs.insert(found->jobs.end(), jobs.begin(), jobs.end());
    }
  };
  scan_library(library, devices, collect, [this, found] {
    Lock lock(found->mutex);
    Jobs jobs = std::move(found->jobs);
    lock.unlock();
    std::ranges::stable_sort(jobs, std::greater(), &Job::predicted_seconds);
    want(jobs, Priority::kNeeded);
  });
}

void Prefetcher::add_from_memory(const RoutedModule& module) {
  if (in_memory_.lines().empty()) return;
  const Matches matches = match_jobs(module, in_memory_);
  want(matches.jobs, Priority::kNeeded);
  for (const size_t line : matches.lines) mark_known(in_memory_.lines()[line]);
  start_held_back();
}

void Prefetcher::want(const Jobs& jobs, Priority priority) {
  if (jobs.empty()) return;
  for (const std::shared_ptr<Job>& job : jobs) {
    const bool can_start = job->is_prepared() || job->is_available();
    const Lock lock(mutex_);
    if (can_start) {
      wanted_.add({job}, priority);
    } else {
      held_back_.emplace_back(job, priority);
      show_held_back();
    }
  }
  engine_.publisher().start();
}

void Prefetcher::start_held_back() {
  Lock lock(mutex_);
  const auto waiting = held_back_;
  lock.unlock();
  if (waiting.empty() || !(waiting[0].first->is_prepared() || has_chosen_device())) return;
  for (const auto& entry : waiting) {
    if (!entry.first->is_prepared()) entry.first->prepare();
  }
  lock.lock();
  std::erase_if(held_back_, [&](const auto& entry) KPK_REQUIRES(mutex_) {
    if (!entry.first->is_prepared()) return false;
    wanted_.add({entry.first}, entry.second);
    return true;
  });
  show_held_back();
}

void Prefetcher::show_held_back() {
  const Lock lock(schedule_mutex);
  held_back_status_->state = held_back_.empty() ? UnitStatus::State::kIdle : UnitStatus::State::kQueued;
  held_back_status_->needed =
      std::ranges::any_of(held_back_, [](const auto& entry) { return entry.second == Priority::kNeeded; });
  engine_.scheduler().announce_change();
}

void Prefetcher::mark_known(const Selector& kernel) {
  const Lock lock(mutex_);
  if (unknown_.empty()) return;
  unknown_.erase(kernel.text());
  stop_awaiting(kernel.text());
}

void Prefetcher::stop_awaiting(const std::string& line) {
  if (awaited_.erase(line) == 0 || !awaited_.empty()) return;
  engine_.publisher().republish();
  const Lock lock(schedule_mutex);
  if (timer_ && !timer_->started()) engine_.scheduler().io().withdraw(timer_);
}

size_t Prefetcher::awaited_names() {
  const Lock lock(mutex_);
  return awaited_.size();
}

void Prefetcher::limit_awaiting() {
  constexpr uint64_t kLongestTimeout = 365 * 86400;
  const Lock own(mutex_);
  if (awaited_.empty()) return;
  timer_ = std::make_shared<Task>();
  timer_->is_outside_budget = true;
  timer_->not_before = Clock::now() + std::chrono::seconds(std::min(engine_.settings().ready_timeout, kLongestTimeout));
  timer_->run = [this](Worker& /*worker*/) {
    Lock lock(mutex_);
    const size_t given_up = std::exchange(awaited_, {}).size();
    lock.unlock();
    if (given_up > 0)
      engine_.log().info("no longer waiting for the code of ", count_of(given_up, "name"), " in the profile");
    engine_.publisher().republish();
  };
  const Lock lock(schedule_mutex);
  engine_.scheduler().submit(engine_.scheduler().io(), timer_);
}

size_t Prefetcher::unknown_names() {
  const Lock lock(mutex_);
  return unknown_.size();
}

}  // namespace kpk::adapter
