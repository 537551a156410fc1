// Points what loaded objects import at other functions, as the dynamic linker would have for a preloaded library.
#pragma once

#include <link.h>

#include <functional>
#include <set>
#include <string_view>

namespace kpk {

/// Thread-safe. It changes only the objects' tables of addresses, in memory.
class ImportBinder {
 public:
  /// Gives the function for an imported symbol, or null to leave it. `bound` is what the import leads to now, or null
  /// if the linker has yet to look it up. It must not call the dynamic linker, other than to list the objects.
  using Choose = std::function<void*(std::string_view object, std::string_view symbol, const void* bound)>;

  explicit ImportBinder(Choose choose) : choose_(std::move(choose)) {}

  /// Binds every loaded object. It waits for those that another thread is loading. `then` is given an address in each,
  /// and may call the dynamic linker.
  void bind_all(const std::function<void(const void*)>& then = [](const void* /*address*/) {});
  /// Binds those that it has not seen. Call it only from inside dlopen, once the objects are relocated.
  void bind_new() {
    bind_if([](const dl_phdr_info& /*object*/) { return true; });
  }

 private:
  void bind_if(const std::function<bool(const dl_phdr_info&)>& is_relocated);
  void bind(const dl_phdr_info& object) const;

  const Choose choose_;
  // The dynamic linker's lock on its list of objects guards these.
  std::set<const void*> seen_;
  unsigned long long unloads_ = 0;
};

}  // namespace kpk
