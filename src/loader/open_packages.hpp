// Applies load_rules.hpp to the API. A kernel of one package can hold up a load from any other, so this is one object
// for the process.
#pragma once

#include <list>
#include <map>
#include <set>

#include "loader/load_rules.hpp"
#include "loader/loaded_module.hpp"
#include "os/event.hpp"

namespace kpk {

class Package;

/// Thread-safe.
class OpenPackages {
 public:
  /// It is never destroyed.
  static OpenPackages& of_process();

  void add(Package& package);
  /// Waits while another thread loads from it.
  void remove(Package& package);

  /// Each package stays open meanwhile.
  void for_each(const std::function<void(Package&)>& visit);

  /// For a look-up of `name`, which may be a kernel or a variable. Loads whatever must be on the device before the
  /// program gets that. A unit that fails is left to fail at its own look-up. False only if the time runs out.
  bool load_ahead(Package& package, size_t module, const std::string& name, const Device& device, Timeout timeout);

 private:
  /// What the program has looked up in one package for one device.
  struct Use {
    std::set<size_t> modules;
    std::set<size_t> with_waiting_kernel;
    /// Each look-up that may have made more of the package due adds one, and loading what is due catches up.
    uint64_t changes = 1;
    uint64_t changes_loaded = 0;
  };
  struct Entry {
    Package* package;
    std::map<int, Use> by_device;
    unsigned borrowers = 0;  ///< Threads that are loading from it.
    bool package_is_closing = false;
  };
  /// A copy of a Use, which keeps the package open.
  class Borrowed;

  OpenPackages() = default;

  Mutex mutex_;
  Event returned_;
  std::list<Entry> entries_ KPK_GUARDED_BY(mutex_);
  /// The highest among the kernels that have been looked up for each device.
  std::map<int, ptx::Waiting> waiting_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk
