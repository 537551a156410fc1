// The one place where a profile, or any other list of kernels, becomes work for the engine.
//
// The two fronts find their kernels differently. A package has an index of its names, while the adapter has to scan the
// libraries of a program. So each is a Catalogue, which only says which kernel of which module a name means. What is
// then compiled, at what priority and in what order is decided here.
#pragma once

#include <set>

#include "engine/warmup.hpp"
#include "package/profile.hpp"
#include "recipes/routed_module.hpp"

namespace kpk {

/// Which kernels to prepare.
struct Request {
  /// Needed first, in its order. Lines that match nothing are passed over.
  Profile profile;
  /// Needed next.
  std::vector<Selector> kernels;
  /// At what priority all the others follow, if they do.
  std::optional<Priority> rest;
};

/// The units of some kernels, each once, in the order in which they were added. Not thread-safe.
class WorkList {
 public:
  /// Whether the module is the way by which its kernels run now, or one by which they are to run at the next start.
  enum class Use { kNow, kUpgrade };

  explicit WorkList(Priority priority) : priority_(priority) {}

  /// False if the module's image lacks the kernel.
  bool add_kernel(const RoutedModule& module, std::string_view kernel, Use use = Use::kNow);
  /// Every unit, also one that holds only variables.
  void add_module(const RoutedModule& module);
  /// The same module in one piece.
  void add_whole(const RoutedModule& module);
  /// From a list that has been made of another copy of the same modules. It leaves out the keys that it has already.
  void merge(const std::vector<Order>& orders);

  /// For what is added from now on.
  void set_priority(Priority priority) { priority_ = priority; }
  void set_rank(uint32_t rank) { rank_ = rank; }
  Priority priority() const { return priority_; }
  const std::vector<Order>& orders() const { return orders_; }

 private:
  void add_unit(const RoutedModule& module, size_t unit, Priority priority);

  Priority priority_;
  uint32_t rank_ = 0;
  std::vector<Order> orders_;
  std::set<const Recipe*> recipes_;
  std::set<CacheKey> keys_;
};

/// Finds kernels by their names, and adds them to a list.
class Catalogue {
 public:
  virtual ~Catalogue() = default;

  virtual void add_profile(const Profile& lines, WorkList& list) = 0;
  virtual void add_named(const std::vector<Selector>& names, WorkList& list) = 0;
  virtual void add_all(WorkList& list) = 0;
};

/// The profile's units in their order of use, and then the others, the longest first.
std::vector<Order> list_work(const Request& request, Catalogue& catalogue);

}  // namespace kpk
