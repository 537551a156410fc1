#include "adapter/search.hpp"

#include <algorithm>

#include "package/import.hpp"
#include "package/name_index.hpp"
#include "support/thread.hpp"

namespace kpk::adapter {
namespace {

using Outcome = Search::Outcome;

/// Which of the lines the module has. Empty if it needs no compiler of kpack's.
std::optional<std::vector<bool>> search_module(const Search& search, const Library& library, size_t index,
                                               const Profile& lines) {
  std::vector<bool> matched(lines.size());
  if (search.cancelled != nullptr && *search.cancelled) return std::nullopt;
  try {
    const Module module = library.module(index);
    const Verdict verdict = judge(module, search.devices, search.engine.settings().rules);
    if (verdict.ptx == nullptr || verdict.sass != nullptr) return std::nullopt;
    const ModuleCopy copy(search.engine, module, module.name, verdict);
    const Choice choice = rank_routes(copy.module, verdict.devices, search.engine.settings().rules)[0];
    const RoutedModule split(search.table, copy.module, verdict.devices, {choice});
    if (const std::vector<size_t> units = match_units(split, lines, matched); !units.empty())
      search.on_found(split, units);
  } catch (const Error& error) {
    // If the program loads this module, that is where the fault is reported.
    search.engine.log().debug("cannot search ", printable(library.module_name(index)), ": ", error.what());
  }
  return matched;
}

Profile pick(const Profile& lines, const std::vector<size_t>& indices) {
  Profile picked;
  for (const size_t index : indices) picked.push_back(lines[index]);
  return picked;
}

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

std::vector<size_t> match_units(const RoutedModule& module, const Profile& lines, std::vector<bool>& matched) {
  const std::vector<Module> modules{{.kernels = module.module().kernels}};
  const NameIndex kernels(modules, NameIndex::Subject::kKernels);
  std::vector<size_t> units;
  matched.assign(lines.size(), false);
  for (size_t i = 0; i < lines.size(); ++i) {
    for (const SymbolRef& kernel : kernels.match({lines[i].name, ""})) {
      matched[i] = true;
      if (const std::optional<size_t> unit = module.find_unit(*kernel.name)) units.push_back(*unit);
    }
  }
  return units;
}

std::vector<Outcome> Search::run(const Library& library, const Profile& lines) const {
  const unsigned threads = engine.settings().budget.jobs;
  std::vector<Outcome> outcomes(lines.size(), Outcome::kUnknown);

  std::vector<size_t> modules;  // In order of first use.
  std::map<size_t, std::vector<size_t>> lines_of;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::optional<size_t> module = named_module(lines[i], library);
    if (!module) continue;
    if (!lines_of.contains(*module)) modules.push_back(*module);
    lines_of[*module].push_back(i);
  }
  parallel_for(modules.size(), threads, [&](size_t m) {
    const std::vector<size_t>& own = lines_of.at(modules[m]);
    const auto matched = search_module(*this, library, modules[m], pick(lines, own));
    for (size_t i = 0; i < own.size(); ++i) {
      if (!matched || (*matched)[i]) outcomes[own[i]] = Outcome::kFound;
    }
  });

  std::vector<size_t> left;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (outcomes[i] == Outcome::kUnknown) left.push_back(i);
  }
  const Profile strays = pick(lines, left);
  Mutex mutex;
  parallel_for(left.empty() ? 0 : library.size(), threads, [&](size_t module) {
    const auto matched = search_module(*this, library, module, strays);
    const Lock lock(mutex);
    for (size_t i = 0; matched && i < left.size(); ++i) {
      if ((*matched)[i]) outcomes[left[i]] = Outcome::kMoved;
    }
  });
  return outcomes;
}

}  // namespace kpk::adapter
