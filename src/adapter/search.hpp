// Finds the code that a profile names in the program's libraries, before the program shows it to the driver.
#pragma once

#include "adapter/modules/library.hpp"
#include "adapter/modules/served_module.hpp"
#include "loader/package.hpp"
#include "package/line_index.hpp"

namespace kpk::adapter {

/// The lines that could mean a kernel in `library`, or with null one in memory.
Profile lines_for(const Profile& profile, const Library* library);

/// The module that a line names by its number.
std::optional<size_t> named_module(const Selector& line, const Library& library);

struct Matches {
  Jobs jobs;  ///< In the order of the lines.
  std::vector<size_t> lines;
};
Matches match_jobs(const RoutedModule& module, const LineIndex& lines);

/// Looks for each line in the module that it names, and then for what is left in all the others.
struct Search {
  enum class Outcome {
    kUnknown,
    kFound,  ///< Or it needs no compiler.
    kMoved,  ///< Found, but not in the module that it names.
  };

  JobTable& table;
  std::vector<Device> devices;
  std::shared_ptr<const Library> library;
  Profile lines;
  Priority priority;
  /// Given a module's jobs as soon as they are known. The priority is the search's, or background for an upgrade.
  std::function<void(const Jobs&, Priority)> on_found;
  /// Given each line with its outcome.
  std::function<void(const Profile&, const std::vector<Outcome>&)> on_end;
};

/// Returns at once. The callbacks come on any thread.
void start_search(Search search);

/// As Package::select(), for libraries. It waits for the searches, and ignores names that match nothing.
std::vector<Warmup::Item> select_jobs(JobTable& table, const std::vector<std::shared_ptr<Library>>& libraries,
                                      const Request& request, const std::vector<Device>& devices);

}  // namespace kpk::adapter
