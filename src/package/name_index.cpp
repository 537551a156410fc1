#include "package/name_index.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <numeric>
#include <utility>

#include "base/limits.hpp"
#include "package/spelling.hpp"
#include "ptx/normalise.hpp"

namespace kpk {
namespace {

constexpr size_t kQueriesBeforeIndex = 200;
constexpr size_t kMostCandidates = 8;
constexpr size_t kLongestCandidate = 200;

/// The last word before any bracket or wildcard: "gemm" in "ns::gemm<half>". A mangled name that matches
/// holds it letter for letter, unless it is as short as "std", which mangling abbreviates.
std::string_view key_word(std::string_view name) {
  name = name.substr(0, name.find_first_of("<(*?["));
  return name.substr(name.find_last_of(": ") + 1);
}

bool ends_with_scope(std::string_view name, std::string_view tail) {
  return name.ends_with(tail) && name.substr(0, name.size() - tail.size()).ends_with("::");
}

enum class Reading { kInFull, kWithoutNamespaces, kTemplate, kGlob, kNone };

Reading best_reading(const std::string& query, const std::string& name, bool is_glob) {
  const NameParts parts = parts_of(name);
  if (query == name || query == parts.qualified) return Reading::kInFull;
  if (ends_with_scope(name, query) || ends_with_scope(parts.qualified, query)) return Reading::kWithoutNamespaces;
  if (query == parts.template_name || ends_with_scope(parts.template_name, query)) return Reading::kTemplate;
  if (!is_glob) return Reading::kNone;
  const std::string_view unqualified = name_keys(name)[0];
  const bool matches = glob_matches(query, std::string(parts.qualified)) ||
                       glob_matches(query, std::string(unqualified)) ||
                       (contains(query, "(") && glob_matches(query, name));
  return matches ? Reading::kGlob : Reading::kNone;
}

}  // namespace

NameIndex::NameIndex(const std::vector<Module>& modules, Subject subject)
    : modules_(modules), noun_(subject == Subject::kKernels ? "kernel" : "variable") {
  const auto names = subject == Subject::kKernels ? &Module::kernels : &Module::variables;
  size_t count = 0;
  for (const Module& module : modules) count += (module.*names).size();
  symbols_.reserve(count);
  for (size_t i = 0; i < modules.size(); ++i) {
    for (const std::string& name : modules[i].*names) symbols_.push_back({i, &name});
  }
}

bool NameIndex::in_module(const SymbolRef& symbol, const std::string& module) const {
  const std::string& name = modules_[symbol.module].name;
  return module.empty() || module == name || glob_matches(module, name);
}

std::vector<SymbolRef> NameIndex::match_mangled(const Selector& selector) const {
  std::vector<SymbolRef> found;
  const auto is_exact = [&](const SymbolRef& symbol) { return *symbol.name == selector.name; };
  // A few searches cost less than the index.
  if (by_stable_name_.empty() && ++mangled_queries_ < kQueriesBeforeIndex) {
    std::ranges::copy_if(symbols_, std::back_inserter(found), [&](const SymbolRef& symbol) {
      return is_exact(symbol) && in_module(symbol, selector.module);
    });
    if (!found.empty()) return found;
  }
  if (selector.name == "*") {
    found = symbols_;
  } else {
    if (by_stable_name_.empty()) {
      for (const SymbolRef& symbol : symbols_) by_stable_name_[ptx::stable_name(*symbol.name)].push_back(symbol);
    }
    const auto same = by_stable_name_.find(ptx::stable_name(selector.name));
    if (same != by_stable_name_.end()) found = same->second;
  }
  std::erase_if(found, [&](const SymbolRef& symbol) { return !in_module(symbol, selector.module); });
  // Two modules' anonymous kernels can differ in nothing but their tags.
  if (std::ranges::any_of(found, is_exact)) std::erase_if(found, std::not_fn(is_exact));
  return found;
}

const std::string& NameIndex::comparable_name(size_t symbol) const {
  comparable_names_.resize(symbols_.size());
  if (comparable_names_[symbol].empty()) comparable_names_[symbol] = comparable(demangle(*symbols_[symbol].name));
  return comparable_names_[symbol];
}

/// The symbols that a query could match.
std::vector<size_t> NameIndex::candidates(const std::string& query, const std::string& module) const {
  // For a long profile, demangling everything once is cheaper than a search for each line.
  if (++written_queries_ == kQueriesBeforeIndex) {
    for (size_t i = 0; i < symbols_.size(); ++i) {
      const auto [with_arguments, without] = name_keys(comparable_name(i));
      by_key_[with_arguments].push_back(i);
      if (without != with_arguments) by_key_[without].push_back(i);
    }
  }
  if (!by_key_.empty()) {
    // A star may be a pointer's, and then the name that has it letter for letter is the best match.
    const auto known = by_key_.find(name_keys(query)[0]);
    const auto is_in_full = [&](size_t i) KPK_REQUIRES(mutex_) {
      return in_module(symbols_[i], module) && best_reading(query, comparable_name(i), false) == Reading::kInFull;
    };
    if (known != by_key_.end() && (query_key(query) || (std::ranges::any_of(known->second, is_in_full))))
      return known->second;
    if (query_key(query)) return {};
  }
  const std::string_view word = key_word(query).size() > 3 ? key_word(query) : "";
  std::vector<size_t> found;
  for (size_t i = 0; i < symbols_.size(); ++i) {
    if (contains(*symbols_[i].name, word)) found.push_back(i);
  }
  return found;
}

std::vector<SymbolRef> NameIndex::match_written(const Selector& selector) const {
  const std::string query = comparable(selector.name);
  const bool is_glob = query.find_first_of("*?[") != std::string::npos;
  // Any C++ name would match a short glob by the letters of its mangled form.
  const bool is_mangled_glob = is_glob && query.starts_with("_Z");
  if (!is_glob && query.starts_with("_Z")) return {};

  std::map<Reading, std::vector<SymbolRef>> found;
  for (const size_t i : candidates(query, selector.module)) {
    const SymbolRef& symbol = symbols_[i];
    if (!in_module(symbol, selector.module)) continue;
    if (is_mangled_glob) {
      if (glob_matches(selector.name, *symbol.name)) found[Reading::kGlob].push_back(symbol);
      continue;
    }
    const Reading reading = best_reading(query, comparable_name(i), is_glob);
    if (reading != Reading::kNone) found[reading].push_back(symbol);
  }
  return found.empty() ? std::vector<SymbolRef>() : found.begin()->second;
}

std::vector<SymbolRef> NameIndex::match(const Selector& selector) const {
  if (selector.name.size() > limits::kNameBytes) {
    fail(ErrorKind::kInvalidArgument, "the name has ", selector.name.size(), " bytes, and no ", noun_,
         "'s has more than ", limits::kNameBytes);
  }
  const Lock lock(mutex_);
  std::vector<SymbolRef> found = match_mangled(selector);
  return found.empty() ? match_written(selector) : found;
}

std::vector<SymbolRef> NameIndex::match_line(const Selector& line) const {
  const std::vector<SymbolRef> found = match(line);
  return found.empty() && !line.module.empty() ? match({line.name, ""}) : found;
}

std::vector<SymbolRef> NameIndex::lookalikes(const Selector& selector) const {
  const std::string query = comparable(demangle(selector.name)).substr(0, kLongestCandidate);
  const std::string word = lower(key_word(query));
  std::multimap<std::pair<size_t, size_t>, SymbolRef> ranked;
  for (const SymbolRef& symbol : symbols_) {
    const std::string name = comparable(short_name(*symbol.name)).substr(0, kLongestCandidate);
    const std::string own_word = lower(key_word(name));
    const size_t distance = edit_distance(word, own_word);
    if (distance <= (word.size() + 2) / 3 || contains(own_word, word) || symbols_.size() <= kMostCandidates) {
      ranked.emplace(std::pair(distance, edit_distance(query, name)), symbol);
    }
  }
  std::vector<SymbolRef> nearest;
  for (const auto& entry : ranked) nearest.push_back(entry.second);
  return nearest;
}

std::string NameIndex::describe(const std::vector<SymbolRef>& symbols) const {
  std::string text;
  for (size_t i = 0; i < std::min(symbols.size(), kMostCandidates); ++i) {
    text += cat("\n  ", printable(demangle(*symbols[i].name), kLongestCandidate), " @ ",
                printable(modules_[symbols[i].module].name));
  }
  if (symbols.size() > kMostCandidates) text += cat("\n  and ", symbols.size() - kMostCandidates, " more");
  return text;
}

std::vector<SymbolRef> NameIndex::match_some(const Selector& selector) const {
  std::vector<SymbolRef> found = match(selector);
  if (!found.empty()) return found;
  const std::vector<SymbolRef> nearest = lookalikes(selector);
  fail(ErrorKind::kNotFound, "no ", noun_, " matches '", printable(selector.text()), '\'',
       nearest.empty() ? "" : cat(". The nearest are:", describe(nearest)),
       noun_ == "kernel" ? "\n'kpack inspect --kernels' lists them all." : "");
}

SymbolRef NameIndex::match_one(const Selector& selector) const {
  const std::vector<SymbolRef> found = match_some(selector);
  if (found.size() == 1) return found[0];
  fail(ErrorKind::kAmbiguous, '\'', printable(selector.text()), "' matches ", count_of(found.size(), noun_), ':',
       describe(found), "\nAdd its template arguments, its parameters or '@ MODULE' to choose one.");
}

}  // namespace kpk
