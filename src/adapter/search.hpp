#pragma once

// Finds the code that a profile names in the program's libraries, before the program shows it to the driver.

#include "adapter/library.hpp"
#include "adapter/served_module.hpp"
#include "package/profile.hpp"

namespace kpk::adapter {

/// The lines that could mean a kernel in `library`, or with null one in memory.
Profile lines_for(const Profile& profile, const Library* library);

/// The module that a line names by its number.
std::optional<size_t> named_module(const Selector& line, const Library& library);

/// The units of the kernels that `lines` mean, whatever modules they name. `matched` says which lines had any.
std::vector<size_t> match_units(const RoutedModule& module, const Profile& lines, std::vector<bool>& matched);

struct Search {
  Engine& engine;
  JobTable& table;
  std::vector<Device> devices;
  /// Given each module in which something is found, with the units, on any thread and as soon as they are known.
  std::function<void(const RoutedModule&, const std::vector<size_t>&)> on_found;
  const std::atomic<bool>* cancelled = nullptr;

  enum class Outcome {
    kUnknown,
    kFound,  ///< Or it needs no compiler.
    kMoved,  ///< Found, but not in the module that it names.
  };
  /// Looks for each line in the module that it names, and then for what is left in all the others.
  std::vector<Outcome> run(const Library& library, const Profile& lines) const;
};

}  // namespace kpk::adapter
