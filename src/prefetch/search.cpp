#include "prefetch/search.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "prefetch/scans.hpp"
#include "recipes/module_copy.hpp"

namespace kpk {
namespace {

using Outcome = Search::Outcome;

class RunningSearch : public std::enable_shared_from_this<RunningSearch> {
 public:
  explicit RunningSearch(Search search) : search_(std::move(search)), outcomes_(search_.lines.size()) {}

  void search_named_modules() {
    std::vector<size_t> modules;  // In order of first use.
    std::map<size_t, std::vector<size_t>> lines_of;
    for (size_t i = 0; i < search_.lines.size(); ++i) {
      const std::optional<size_t> module = named_module(search_.lines[i], *search_.source);
      if (!module) continue;
      if (!lines_of.contains(*module)) modules.push_back(*module);
      lines_of[*module].push_back(i);
    }
    const auto scan = [this, lines_of](size_t module) {
      const std::vector<size_t>& own = lines_of.at(module);
      if (search_module(module, own, index_of(own), Outcome::kFound)) return;
      const Lock lock(mutex_);
      for (const size_t line : own) outcomes_[line] = Outcome::kFound;
    };
    scan_each(modules, scan, [this] { search_all_modules(); });
  }

 private:
  void search_all_modules() {
    std::vector<size_t> left;
    Lock lock(mutex_);
    for (size_t i = 0; i < outcomes_.size(); ++i) {
      if (outcomes_[i] == Outcome::kUnknown) left.push_back(i);
    }
    lock.unlock();
    std::vector<size_t> modules(left.empty() ? 0 : search_.source->size());
    std::iota(modules.begin(), modules.end(), 0);
    const auto scan = [this, left, index = index_of(left)](size_t module) {
      search_module(module, left, index, Outcome::kMoved);
    };
    scan_each(modules, scan, [this] { search_.on_end(search_.lines, outcomes()); });
  }

  void scan_each(const std::vector<size_t>& modules, std::function<void(size_t)> scan, std::function<void()> then) {
    std::vector<uint64_t> memory;
    for (const size_t module : modules) memory.push_back(search_.source->scan_memory(module));
    run_scans(
        search_.workspace.engine(), memory, search_.scan_priority,
        [self = shared_from_this(), modules, scan = std::move(scan)](size_t i) { scan(modules[i]); }, std::move(then));
  }

  LineIndex index_of(const std::vector<size_t>& lines) const {
    Profile picked;
    for (const size_t line : lines) picked.push_back(search_.lines[line]);
    return LineIndex(std::move(picked));
  }

  /// Gives `outcome` to those of `lines` that the module has. False if it needs no compiler of kpack's.
  bool search_module(size_t number, const std::vector<size_t>& lines, const LineIndex& index, Outcome outcome) {
    try {
      const Module module = search_.source->module_with_pieces(number);
      std::vector<SharedChoice> choices = choose_for_each_kind(module, search_.devices, search_.workspace.rules());
      std::erase_if(choices, [](const SharedChoice& shared) { return shared.ptx == nullptr; });
      for (const SharedChoice& shared : choices) {
        const std::vector<size_t> found = search_image(module, shared, index);
        const Lock lock(mutex_);
        for (const size_t line : found) outcomes_[lines[line]] = outcome;
      }
      return !choices.empty();
    } catch (const Error& error) {
      // If the program loads this module, that is where the fault is reported.
      search_.workspace.log().debug("cannot search ", printable(search_.source->module_name(number)), ": ",
                                    error.what());
    }
    return true;
  }

  /// Returns the lines that match.
  std::vector<size_t> search_image(const Module& module, const SharedChoice& shared, const LineIndex& index) const {
    const Workspace& workspace = search_.workspace;
    const ModuleCopy copy(workspace, module, module.name, shared);
    const bool is_upgrade = shared.sass != nullptr;
    const Choice choice = is_upgrade ? choose_upgrade(copy.module, shared.devices[0], workspace.rules())
                                     : rank_routes(copy.module, shared.devices, workspace.rules())[0];
    WorkList list(search_.unit_priority);
    const RoutedModule routed(workspace, copy.module, shared.devices,
                              choose_cut(workspace, copy.module, shared.devices, choice));
    const std::vector<size_t> lines =
        add_matches(routed, index, list, is_upgrade ? WorkList::Use::kUpgrade : WorkList::Use::kNow);
    if (!list.orders().empty()) search_.on_found(list.orders());
    return lines;
  }

  std::vector<Outcome> outcomes() {
    const Lock lock(mutex_);
    return outcomes_;
  }

  const Search search_;
  Mutex mutex_;
  std::vector<Outcome> outcomes_ KPK_GUARDED_BY(mutex_);
};

}  // namespace

std::vector<size_t> add_matches(const RoutedModule& module, const LineIndex& lines, WorkList& list, WorkList::Use use) {
  std::vector<size_t> matched;
  bool is_whole = false;  // A module's line for that is recorded before those of its kernels.
  for (const LineIndex::Match& match : lines.match(module.module().kernels)) {
    const Selector& line = lines.lines()[match.line];
    matched.push_back(match.line);
    list.set_rank(line.rank);
    if (line.is_whole && use == WorkList::Use::kNow && !std::exchange(is_whole, true)) list.add_whole(module);
    if (!is_whole) list.add_kernel(module, match.kernel, use);
  }
  return matched;
}

void start_search(Search search) { std::make_shared<RunningSearch>(std::move(search))->search_named_modules(); }

void SearchedCatalogue::add_profile(const Profile& lines, WorkList& list) {
  // Shared, since the searches go on if the process's exit ends the wait.
  struct Found {
    Mutex mutex;
    std::vector<Order> orders KPK_GUARDED_BY(mutex);
    std::atomic<size_t> searches_ended = 0;
  };
  const auto found = std::make_shared<Found>();
  const auto on_found = [found](const std::vector<Order>& orders) {
    const Lock lock(found->mutex);
    found->orders.insert(found->orders.end(), orders.begin(), orders.end());
  };
  const auto on_end = [found](const Profile& /*lines*/, const std::vector<Outcome>& /*outcomes*/) {
    ++found->searches_ended;
  };
  // The caller waits for the scans, whatever the priority of the compiles.
  for (const std::shared_ptr<const ModuleSource>& source : sources_) {
    start_search({workspace_, devices_, source, lines_for(lines, source.get()), Priority::kDemand, list.priority(),
                  on_found, on_end});
  }
  workspace_.engine().wait_for_work([&] { return found->searches_ended == sources_.size(); });
  const Lock lock(found->mutex);
  std::ranges::stable_sort(found->orders, {}, &Order::rank);
  list.merge(found->orders);
}

}  // namespace kpk
