#include "adapter/search.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "loader/scans.hpp"
#include "package/import.hpp"

namespace kpk::adapter {
namespace {

using Outcome = Search::Outcome;

class RunningSearch : public std::enable_shared_from_this<RunningSearch> {
 public:
  explicit RunningSearch(Search search) : search_(std::move(search)), outcomes_(search_.lines.size()) {}

  void search_named_modules() {
    std::vector<size_t> modules;  // In order of first use.
    std::map<size_t, std::vector<size_t>> lines_of;
    for (size_t i = 0; i < search_.lines.size(); ++i) {
      const std::optional<size_t> module = named_module(search_.lines[i], *search_.library);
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
    std::vector<size_t> modules(left.empty() ? 0 : search_.library->size());
    std::iota(modules.begin(), modules.end(), 0);
    const auto scan = [this, left, index = index_of(left)](size_t module) {
      search_module(module, left, index, Outcome::kMoved);
    };
    scan_each(modules, scan, [this] { search_.on_end(search_.lines, outcomes()); });
  }

  void scan_each(const std::vector<size_t>& modules, std::function<void(size_t)> scan, std::function<void()> then) {
    std::vector<uint64_t> memory;
    for (const size_t module : modules) memory.push_back(search_.library->scan_memory(module));
    run_scans(
        search_.table.engine(), memory, search_.priority,
        [self = shared_from_this(), modules, scan = std::move(scan)](size_t i) { scan(modules[i]); }, std::move(then));
  }

  LineIndex index_of(const std::vector<size_t>& lines) const {
    Profile picked;
    for (const size_t line : lines) picked.push_back(search_.lines[line]);
    return LineIndex(std::move(picked));
  }

  /// Gives `outcome` to those of `lines` that the module has. False if it needs no compiler of kpack's.
  bool search_module(size_t number, const std::vector<size_t>& lines, const LineIndex& index, Outcome outcome) {
    Engine& engine = search_.table.engine();
    try {
      const Module module = search_.library->module_with_pieces(number);
      std::vector<Verdict> verdicts = judge_each(module, search_.devices, engine.settings().rules);
      std::erase_if(verdicts, [](const Verdict& verdict) { return verdict.ptx == nullptr; });
      for (const Verdict& verdict : verdicts) {
        const std::vector<size_t> found = search_image(module, verdict, index);
        const Lock lock(mutex_);
        for (const size_t line : found) outcomes_[lines[line]] = outcome;
      }
      return !verdicts.empty();
    } catch (const Error& error) {
      // If the program loads this module, that is where the fault is reported.
      engine.log().debug("cannot search ", printable(search_.library->module_name(number)), ": ", error.what());
    }
    return true;
  }

  /// Returns the lines that match.
  std::vector<size_t> search_image(const Module& module, const Verdict& verdict, const LineIndex& index) const {
    Engine& engine = search_.table.engine();
    const Rules& rules = engine.settings().rules;
    const ModuleCopy copy(engine, module, module.name, verdict);
    const bool is_upgrade = verdict.sass != nullptr;
    const Choice choice = is_upgrade ? choose_upgrade(copy.module, verdict.devices[0], rules)
                                     : rank_routes(copy.module, verdict.devices, rules)[0];
    const Matches matches = match_jobs({search_.table, copy.module, verdict.devices, {choice}}, index);
    if (!matches.jobs.empty()) search_.on_found(matches.jobs, is_upgrade ? Priority::kBackground : search_.priority);
    return matches.lines;
  }

  std::vector<Outcome> outcomes() {
    const Lock lock(mutex_);
    return outcomes_;
  }

  const Search search_;
  Mutex mutex_;
  std::vector<Outcome> outcomes_ KPK_GUARDED_BY(mutex_);
};

bool may_be_in(const Selector& line, const Library* library) {
  const std::string owner = stem_of(line.module.substr(0, line.module.find('#')));
  if (owner == kInMemory) return library == nullptr;
  if (owner.ends_with(".so"))
    return library != nullptr && (owner == library->name() || glob_matches(owner, library->name()));
  // A program may be renamed. What is left is no module at all, or one of a package.
  return !contains(line.module, "#") ||
         (library != nullptr && (library->is_program() || glob_matches(owner, library->name())));
}

}  // namespace

Profile lines_for(const Profile& profile, const Library* library) {
  Profile lines;
  std::ranges::copy_if(profile, std::back_inserter(lines),
                       [&](const Selector& line) { return may_be_in(line, library); });
  return lines;
}

std::optional<size_t> named_module(const Selector& line, const Library& library) {
  const size_t mark = line.module.find('#');
  const uint64_t number = mark == std::string::npos ? 0 : parse_number(line.module.substr(mark + 1)).value_or(0);
  return number > 0 && number <= library.size() ? std::optional(number - 1) : std::nullopt;
}

Matches match_jobs(const RoutedModule& module, const LineIndex& lines) {
  Matches matches;
  for (const LineIndex::Match& match : lines.match(module.module().kernels)) {
    matches.lines.push_back(match.line);
    std::ranges::copy(module.jobs(*module.find_unit(match.kernel)), std::back_inserter(matches.jobs));
  }
  return matches;
}

void start_search(Search search) { std::make_shared<RunningSearch>(std::move(search))->search_named_modules(); }

std::vector<Warmup::Item> select_jobs(JobTable& table, const std::vector<std::shared_ptr<Library>>& libraries,
                                      const Request& request, const std::vector<Device>& devices) {
  // Shared, since the searches go on if the process's exit ends the wait.
  struct Found {
    std::vector<Warmup::Item> items KPK_GUARDED_BY(schedule_mutex);
    std::set<const Job*> jobs KPK_GUARDED_BY(schedule_mutex);
    size_t searches_ended KPK_GUARDED_BY(schedule_mutex) = 0;
  };
  const auto found = std::make_shared<Found>();
  const auto on_found = [found](const Jobs& jobs, Priority priority) {
    const Lock lock(schedule_mutex);
    for (const std::shared_ptr<Job>& job : jobs) {
      if (found->jobs.insert(job.get()).second) found->items.push_back({job, priority});
    }
  };
  const auto on_end = [&table, found](const Profile& /*lines*/, const std::vector<Search::Outcome>& /*outcomes*/) {
    const Lock lock(schedule_mutex);
    ++found->searches_ended;
    table.engine().scheduler().announce_change();
  };
  size_t searches = 0;
  const auto search = [&](const Profile& lines, Priority priority) {
    // The caller waits for the scans, whatever the priority of the compiles.
    const auto add = [on_found, priority](const Jobs& jobs, Priority most) {
      on_found(jobs, std::max(priority, most));
    };
    for (const std::shared_ptr<Library>& library : libraries) {
      start_search({table, devices, library, lines_for(lines, library.get()), Priority::kDemand, add, on_end});
      ++searches;
    }
    const Lock lock(schedule_mutex);
    table.engine().scheduler().wait([&]() KPK_REQUIRES(schedule_mutex) { return found->searches_ended == searches; });
  };
  search(request.profile, Priority::kNeeded);
  search(request.kernels, Priority::kNeeded);
  if (request.rest) search({{"*", ""}}, *request.rest);
  const Lock lock(schedule_mutex);
  return std::move(found->items);
}

}  // namespace kpk::adapter
