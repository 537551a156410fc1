// No scan may wait for the driver: a fork waits for running tasks, and the driver may fork as it starts.
#include "prefetch/prefetcher.hpp"

#include <algorithm>
#include <utility>

#include "compiler/driver_compiler.hpp"
#include "os/mapping.hpp"
#include "prefetch/scans.hpp"
#include "recipes/module_copy.hpp"
#include "recipes/side_recipes.hpp"

namespace kpk {

Prefetcher::Prefetcher(const Workspace& workspace, ListSources list_sources, Profile profile,
                       RememberedKernels& remembered, std::optional<std::chrono::seconds> ready_timeout)
    : workspace_(workspace),
      engine_(workspace.engine()),
      list_sources_(std::move(list_sources)),
      remembered_(remembered),
      profile_(std::move(profile)),
      in_memory_(lines_for(profile_, nullptr)),
      awaited_(engine_, profile_, ready_timeout) {}

Prefetcher::Done& Prefetcher::done_for(const Source& source) {
  if (!done_.contains(source)) std::erase_if(done_, [](const auto& entry) { return entry.first.expired(); });
  return done_[source];
}

void Prefetcher::anticipate() {
  run_scans(engine_, {0}, Priority::kNeeded, [this](size_t) { scan_named_modules(); });
}

void Prefetcher::scan_named_modules() {
  std::vector<Image> images;
  for (const Source& source : list_sources_()) {
    std::set<size_t> named;
    for (const Profile& lines : {lines_for(profile_, source.get()), remembered_.recall(source->name())}) {
      for (const Selector& line : lines) {
        if (const std::optional<size_t> module = named_module(line, *source)) named.insert(*module);
      }
    }
    for (const size_t index : named) {
      const Module module = source->module(index);
      // Where there is a choice of PTX, it depends on the GPU.
      if (std::ranges::count_if(module.images, &Image::is_ptx) == 1)
        images.push_back(*std::ranges::find_if(module.images, &Image::is_ptx));
    }
  }
  std::ranges::sort(images, std::greater(), [](const Image& image) { return image.code.size; });
  std::vector<uint64_t> memory;
  for (const Image& image : images) memory.push_back(scan_memory(image));
  run_scans(engine_, memory, Priority::kNeeded, [this, images](size_t i) {
    if (knows_devices_) return;
    Image image = images[i];
    image.code.stored = snapshot(image.code.stored);
    const std::shared_ptr<PtxSource> text = workspace_.source_for(image);
    text->plan(PtxSource::Afterwards::kKeepText);
    const Lock lock(mutex_);
    if (!has_searched_) anticipated_.push_back(text);
  });
}

void Prefetcher::look_ahead(const std::vector<Device>& devices) {
  knows_devices_ = true;
  if (!profile_.empty()) prepare_for_profile(devices);
  run_scans(engine_, {0}, Priority::kNeeded, [this, devices](size_t) { search_new_sources(devices); });
}

/// So that the profile's units need not wait for the program's next call. With several GPUs it is not yet known where a
/// context may be made.
void Prefetcher::prepare_for_profile(const std::vector<Device>& devices) {
  if (RemoteClient* const remote = engine_.store().remote()) remote->store().open();
  const Rules& rules = workspace_.rules();
  const Module any_ptx{.images = {{.kind = Image::Kind::kPtx, .arch = {50}}}};
  if (all_devices().size() == 1 && rules.policy != Policy::kNoCompile && !driver_compiler().is_prepared() &&
      choose_route(any_ptx, devices[0], rules).route == Route::kDriver) {
    Engine::prepare(driver_compiler(), devices[0].arch, devices[0].ordinal);
  }
}

void Prefetcher::search_new_sources(const std::vector<Device>& devices) {
  ModuleSources sources = list_sources_();
  Lock lock(mutex_);
  has_searched_ = has_searched_ || !sources.empty();
  std::erase_if(sources, [&](const Source& source)
                             KPK_REQUIRES(mutex_) { return std::exchange(done_for(source).is_searched, true); });
  lock.unlock();
  for (const Source& source : sources) search(source, devices);
  // This is queued behind the searches, so the anticipated texts last until those have taken what is of use.
  lock.lock();
  run_scans(engine_, {0}, Priority::kBackground, [unused = std::exchange(anticipated_, {})](size_t) {});
}

void Prefetcher::search(const Source& source, const std::vector<Device>& devices) {
  using Outcomes = std::vector<Search::Outcome>;
  const auto start = [&](Profile lines, Priority priority,
                         std::function<void(const Profile&, const Outcomes&)> on_end) {
    const auto on_found = [this](const std::vector<Order>& orders) { request(orders); };
    start_search({workspace_, devices, source, std::move(lines), priority, priority, on_found, std::move(on_end)});
  };
  start(lines_for(profile_, source.get()), Priority::kNeeded, [this](const Profile& lines, const Outcomes& outcomes) {
    for (size_t i = 0; i < lines.size(); ++i) {
      if (outcomes[i] != Search::Outcome::kUnknown) awaited_.note_match(lines[i]);
      awaited_.note_search(lines[i]);
    }
  });

  if (workspace_.rules().policy == Policy::kNoCompile) return;
  const auto forget_stale = [this, source](const Profile& lines, const Outcomes& outcomes) {
    for (size_t i = 0; i < lines.size(); ++i) {
      if (outcomes[i] != Search::Outcome::kFound) remembered_.remove(source->name(), lines[i]);
    }
  };
  start(remembered_.recall(source->name()), Priority::kBackground, forget_stale);
}

void Prefetcher::scan_source(const Source& source, const std::vector<Device>& devices, VisitModule visit,
                             std::function<void()> then) {
  const auto scan = [this, source, devices, visit = std::move(visit)](size_t index) {
    const Rules& rules = workspace_.rules();
    try {
      const Module module = source->module_with_pieces(index);
      for (const SharedChoice& shared : choose_for_each_kind(module, devices, rules)) {
        if (shared.ptx == nullptr || shared.sass != nullptr) continue;
        const ModuleCopy copy(workspace_, module, module.name, shared);
        const Choice choice = rank_routes(copy.module, shared.devices, rules)[0];
        visit({workspace_, copy.module, shared.devices, choose_cut(workspace_, copy.module, shared.devices, choice)});
        copy.source->free_text();
      }
    } catch (const Error& error) {
      engine_.log().debug("cannot scan ", printable(source->module_name(index)), ": ", error.what());
    }
  };
  std::vector<uint64_t> memory;
  for (size_t i = 0; i < source->size(); ++i) memory.push_back(source->scan_memory(i));
  run_scans(engine_, memory, Priority::kNeeded, scan, std::move(then));
}

void Prefetcher::note_eager_load(const Source& source, const std::vector<Device>& devices) {
  constexpr size_t kLoadsThatShowEagerness = 3;
  Lock lock(mutex_);
  if (++done_for(source).eager_loads != kLoadsThatShowEagerness) return;
  lock.unlock();
  scan_source(source, devices, [this](const RoutedModule& module) { request_variables(module); });
}

/// Requests only what has no code, since it is not known which variables the program has registered.
void Prefetcher::request_variables(const RoutedModule& module) {
  for (size_t unit = 0; unit < module.unit_count(); ++unit) {
    const ptx::Unit& planned = module.plan()->units[unit];
    const bool has_only_variables = planned.kernels.empty() && planned.instructions == 0 && !planned.variables.empty();
    for (const SharedRecipe& recipe : has_only_variables ? module.recipes(unit) : data_module_recipes(module, unit))
      request(recipe, Priority::kNeeded);
  }
}

void Prefetcher::prepare_all(const Source& source, const std::vector<Device>& devices) {
  Lock lock(mutex_);
  if (std::exchange(done_for(source).is_all_requested, true)) return;
  lock.unlock();
  struct Found {
    Mutex mutex;
    Recipes recipes KPK_GUARDED_BY(mutex);
  };
  const auto found = std::make_shared<Found>();
  const auto collect = [found](const RoutedModule& module) {
    WorkList list(Priority::kNeeded);
    list.add_module(module);
    const Lock held(found->mutex);
    for (const Order& order : list.orders()) found->recipes.push_back(order.recipe);
  };
  scan_source(source, devices, collect, [this, found] {
    Lock held(found->mutex);
    Recipes recipes = std::move(found->recipes);
    held.unlock();
    sort_longest_first(recipes);
    for (const SharedRecipe& recipe : recipes) request(recipe, Priority::kNeeded);
  });
}

void Prefetcher::add_from_memory(const RoutedModule& module) {
  if (in_memory_.lines().empty()) return;
  WorkList list(Priority::kNeeded);
  const std::vector<size_t> lines = add_matches(module, in_memory_, list);
  request(list.orders());
  for (const size_t line : lines) awaited_.note_match(in_memory_.lines()[line]);
}

/// The unit lasts for good. It also keeps its module's plan, which the program is about to need.
void Prefetcher::request(const SharedRecipe& recipe, Priority priority, uint32_t rank) {
  engine_.request(recipe, Want{priority, Intent::kAhead, rank}).detach();
}

void Prefetcher::request(const std::vector<Order>& orders) {
  for (const Order& order : orders) request(order.recipe, order.priority, order.rank);
}

}  // namespace kpk
