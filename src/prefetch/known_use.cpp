#include "prefetch/known_use.hpp"

#include "package/spelling.hpp"

namespace kpk {
namespace {

constexpr std::chrono::seconds kHeldUpAfter{5};

}  // namespace

std::vector<std::string> KnownUse::kernels_among(const std::vector<std::string>& kernels, const std::string& module,
                                                 const ModuleSource* library) {
  if (kernels.empty()) return {};
  Lock lock(mutex_);
  std::shared_ptr<const LineIndex>& kept = by_library_[library != nullptr ? library->name() : ""];
  if (!kept) {
    Profile lines = lines_for(profile_, library);
    std::erase_if(lines, [](const Selector& line) { return line.is_ahead; });
    if (library != nullptr) std::ranges::move(remembered_.recall_own(library->name()), std::back_inserter(lines));
    kept = std::make_shared<const LineIndex>(std::move(lines));
  }
  const std::shared_ptr<const LineIndex> index = kept;
  lock.unlock();

  std::vector<std::string> known;
  if (index->lines().empty()) return known;
  for (LineIndex::Match& match : index->match(kernels)) {
    // Many modules may have a copy of the same template's instance.
    const auto named = library != nullptr ? named_module(index->lines()[match.line], *library) : std::nullopt;
    if (!named || library->module_name(*named) == module) known.push_back(std::move(match.kernel));
  }
  return known;
}

std::vector<std::string> KnownUse::held_up_in(const std::string& module) {
  const Lock lock(mutex_);
  if (!held_up_) held_up_ = remembered_.recall_held_up();
  std::vector<std::string> names;
  for (const Selector& line : *held_up_) {
    if (line.module == module) names.push_back(line.name);
  }
  return names;
}

Hold KnownUse::watch_load(const std::string& module, std::string_view name) {
  return engine_.start_timer(kHeldUpAfter,
                             [this, what = Selector{std::string(name), module}] { report_held_up(what); });
}

void KnownUse::report_held_up(const Selector& what) {
  const bool is_remembered = remembered_.add_held_up(what);
  engine_.log().warn("loading ", printable(short_name(what.name), 200), " of ", printable(what.module), " has taken ",
                     format_duration(kHeldUpAfter), ", because a load waits for the kernels that are running. If ",
                     "one of them waits for this thread, the program hangs. ",
                     is_remembered ? "The next start will load it ahead."
                                   : "With no cache to remember that in, set CUDA_MODULE_LOADING=EAGER.");
}

}  // namespace kpk
