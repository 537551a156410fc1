#include "adapter/prefetcher.hpp"

#include <algorithm>
#include <utility>

#include "compiler/driver_compiler.hpp"
#include "support/thread.hpp"

namespace kpk::adapter {

Prefetcher::Prefetcher(Engine& engine, JobTable& table, Libraries& libraries, Usage& usage)
    : engine_(engine), table_(table), libraries_(libraries), usage_(usage), profile_(engine.configured_profile()) {
  for (const Selector& line : profile_) unknown_.insert(line.text());
}

/// No work here may wait for the driver: a fork waits for running tasks, and the driver may fork as it starts.
void Prefetcher::submit(std::function<void(Task&)> work) {
  const auto status =
      std::make_shared<UnitStatus>(UnitStatus{.counted = false, .state = UnitStatus::State::kQueued, .needed = true});
  const auto task = std::make_shared<Task>();
  task->priority = Priority::kNeeded;
  task->quick = true;
  task->budget = engine_.settings().budget;
  task->run = [this, status, own = task.get(), work = std::move(work)](Worker& /*worker*/) {
    try {
      work(*own);
    } catch (const std::exception& error) {
      engine_.log().warn("cannot compile ahead of the program: ", error.what());
    }
    Lock lock(schedule_mutex);
    status->state = UnitStatus::State::kCached;
    lock.unlock();
    engine_.publisher().republish();
  };
  const Lock lock(schedule_mutex);
  engine_.scheduler().submit(engine_.scheduler().compute(), task);
  engine_.tracker().add(status);
}

void Prefetcher::resume() {
  Lock lock(mutex_);
  const auto held_back = std::exchange(held_back_, {});
  lock.unlock();
  for (const auto& [job, priority] : held_back) job->prepare();
  lock.lock();
  for (const auto& [job, priority] : held_back) wanted_.add({job}, priority);
}

void Prefetcher::scan_named_modules(const Task& task) {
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
  parallel_for(images.size(), task.budget.jobs, [&](size_t i) {
    if (task.cancelled || loads_seen_ != 0) return;
    const std::shared_ptr<PtxSource> source = engine_.source_for(images[i]);
    source->plan(PtxSource::Afterwards::kKeepText);
    const Lock lock(mutex_);
    if (searched_.empty()) anticipated_.push_back(source);
  });
}

void Prefetcher::anticipate() {
  submit([this](const Task& task) { scan_named_modules(task); });
}

void Prefetcher::want(const RoutedModule& module, const std::vector<size_t>& units, Priority priority) {
  const Lock lock(mutex_);
  for (const size_t unit : units) {
    for (const std::shared_ptr<Job>& job : module.jobs(unit)) {
      if (job->is_prepared() || job->is_available()) {
        wanted_.add({job}, priority);
      } else {
        held_back_.emplace_back(job, priority);
      }
    }
  }
  engine_.publisher().start();
}

void Prefetcher::search(const Library& library, const std::vector<Device>& devices, const Task& task) {
  const auto run = [&](const Profile& lines, Priority priority) {
    const auto on_found = [&](const RoutedModule& module, const std::vector<size_t>& units) {
      want(module, units, priority);
    };
    return Search{engine_, table_, devices, on_found, &task.cancelled}.run(library, lines);
  };
  const Profile lines = lines_for(profile_, &library);
  const std::vector<Search::Outcome> found = run(lines, Priority::kNeeded);
  for (size_t i = 0; i < lines.size(); ++i) {
    const Lock lock(mutex_);
    if (found[i] != Search::Outcome::kUnknown) unknown_.erase(lines[i].text());
  }

  if (engine_.settings().rules.policy == Policy::kNoCompile) return;
  const Profile used = usage_.recall(library.name());
  const std::vector<Search::Outcome> recalled = run(used, Priority::kBackground);
  for (size_t i = 0; i < used.size() && !task.cancelled; ++i) {
    if (recalled[i] != Search::Outcome::kFound) usage_.remove(library.name(), used[i]);
  }
}

void Prefetcher::look_ahead(const std::vector<Device>& devices) {
  const uint64_t loads = loads_so_far();
  if (loads_seen_.exchange(loads) == loads) return;
  if (RemoteClient* const remote = engine_.producer().remote(); remote != nullptr && has_profile()) remote->open();
  if (has_profile() && engine_.settings().rules.compiler == CompilerKind::kDriver && has_chosen_device()) {
    driver_compiler().prepare(devices[0].arch, -1);
    Scheduler::hook_exit();
  }
  submit([this, devices](const Task& task) {
    std::vector<std::shared_ptr<Library>> libraries = libraries_.loaded();
    std::vector<std::shared_ptr<PtxSource>> anticipated;  // Those that turn out to be of no use end here.
    {
      const Lock lock(mutex_);
      std::erase_if(libraries, [&](const auto& library) { return !searched_.insert(library.get()).second; });
      anticipated.swap(anticipated_);
    }
    for (const std::shared_ptr<Library>& library : libraries) search(*library, devices, task);
  });
}

void Prefetcher::add_from_memory(const RoutedModule& module) {
  const Profile lines = lines_for(profile_, nullptr);
  if (lines.empty()) return;
  std::vector<bool> matched;
  want(module, match_units(module, lines, matched), Priority::kNeeded);
  const Lock lock(mutex_);
  for (size_t i = 0; i < lines.size(); ++i) {
    if (matched[i]) unknown_.erase(lines[i].text());
  }
}

void Prefetcher::mark_known(const Selector& kernel) {
  const Lock lock(mutex_);
  unknown_.erase(kernel.text());
}

size_t Prefetcher::unknown_names() {
  const Lock lock(mutex_);
  return unknown_.size();
}

}  // namespace kpk::adapter
