// Finds the code that a profile names in the program's libraries, before the program shows it to the driver.
#pragma once

#include "package/line_index.hpp"
#include "prefetch/module_source.hpp"
#include "prefetch/work_list.hpp"

namespace kpk {

/// Adds the module's kernels that any of the lines match, in the order of the lines. Returns those lines.
std::vector<size_t> add_matches(const RoutedModule& module, const LineIndex& lines, WorkList& list,
                                WorkList::Use use = WorkList::Use::kNow);

/// Looks for each line in the module that it names, and then for what is left in all the others.
struct Search {
  enum class Outcome {
    kUnknown,
    kFound,  ///< Or it needs no compiler.
    kMoved,  ///< Found, but not in the module that it names.
  };

  const Workspace& workspace;
  std::vector<Device> devices;
  std::shared_ptr<const ModuleSource> source;
  Profile lines;
  Priority scan_priority;
  Priority unit_priority;
  /// Given a module's units as soon as they are known.
  std::function<void(const std::vector<Order>&)> on_found;
  /// Given each line with its outcome.
  std::function<void(const Profile&, const std::vector<Outcome>&)> on_end;
};

/// Returns at once. The callbacks come on any thread.
void start_search(Search search);

/// The kernels of libraries. Each call waits for its searches, and passes over names that match nothing.
class SearchedCatalogue final : public Catalogue {
 public:
  SearchedCatalogue(const Workspace& workspace, ModuleSources sources, std::vector<Device> devices)
      : workspace_(workspace), sources_(std::move(sources)), devices_(std::move(devices)) {}

  void add_profile(const Profile& lines, WorkList& list) override;
  void add_named(const std::vector<Selector>& names, WorkList& list) override { add_profile(names, list); }
  void add_all(WorkList& list) override { add_profile({{"*", ""}}, list); }

 private:
  const Workspace& workspace_;
  const ModuleSources sources_;
  const std::vector<Device> devices_;
};

}  // namespace kpk
