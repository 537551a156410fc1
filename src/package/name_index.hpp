#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "os/mutex.hpp"
#include "package/module.hpp"
#include "package/profile.hpp"

namespace kpk {

/// A kernel or a variable.
struct SymbolRef {
  size_t module = 0;
  const std::string* name = nullptr;  ///< Mangled. It lives in the module, so it also identifies the symbol.
};

/// Finds kernels or variables by any spelling of their names. Thread-safe. It demangles only what a query
/// could match, and the modules must outlive it.
class NameIndex {
 public:
  enum class Subject { kKernels, kVariables };

  NameIndex(const std::vector<Module>& modules, Subject subject);

  const std::vector<SymbolRef>& all() const { return symbols_; }

  /// The matches of the first of these readings that has any: a mangled name; a C++ name in full; one
  /// without its namespaces; a template's name; a glob.
  std::vector<SymbolRef> match(const Selector& selector) const;

  /// As match(), for a line of a profile: a kernel that is not in the module named may have moved to another.
  std::vector<SymbolRef> match_line(const Selector& line) const;
  /// As match(), but throws with suggestions if there is none.
  std::vector<SymbolRef> match_some(const Selector& selector) const;

  /// The only match. Throws with the candidates otherwise.
  SymbolRef match_one(const Selector& selector) const;

 private:
  std::vector<SymbolRef> match_mangled(const Selector& selector) const KPK_REQUIRES(mutex_);
  std::vector<SymbolRef> match_written(const Selector& selector) const KPK_REQUIRES(mutex_);
  const std::string& comparable_name(size_t symbol) const KPK_REQUIRES(mutex_);
  std::vector<size_t> candidates(const std::string& query, const std::string& module) const KPK_REQUIRES(mutex_);
  bool in_module(const SymbolRef& symbol, const std::string& module) const;
  std::vector<SymbolRef> lookalikes(const Selector& selector) const;
  std::string describe(const std::vector<SymbolRef>& symbols) const;

  const std::vector<Module>& modules_;
  std::string_view noun_;
  std::vector<SymbolRef> symbols_;

  mutable Mutex mutex_;
  mutable std::unordered_map<std::string, std::vector<SymbolRef>> by_stable_name_ KPK_GUARDED_BY(mutex_);
  /// By name_keys() of `comparable_names_`.
  mutable std::unordered_map<std::string_view, std::vector<size_t>> by_key_ KPK_GUARDED_BY(mutex_);
  mutable size_t mangled_queries_ KPK_GUARDED_BY(mutex_) = 0;
  mutable size_t written_queries_ KPK_GUARDED_BY(mutex_) = 0;
  mutable std::vector<std::string> comparable_names_ KPK_GUARDED_BY(mutex_);  ///< Empty where not yet needed.
};

}  // namespace kpk
