#include "package/line_index.hpp"

#include <set>

#include "package/name_index.hpp"
#include "package/spelling.hpp"
#include "ptx/normalise.hpp"

namespace kpk {

LineIndex::LineIndex(Profile lines) : lines_(std::move(lines)) {
  for (size_t i = 0; i < lines_.size(); ++i) {
    by_stable_name_.emplace(ptx::stable_name(lines_[i].name), i);
    const std::string query = comparable(lines_[i].name);
    const std::optional<std::string_view> key = query_key(query);
    if (!key) with_wildcards_.push_back(i);
    if (key && !query.starts_with("_Z")) by_query_key_.emplace(*key, i);
  }
}

std::vector<LineIndex::Match> LineIndex::match(const std::vector<std::string>& kernels) const {
  std::set<size_t> candidates(with_wildcards_.begin(), with_wildcards_.end());
  const auto add = [&](const std::unordered_multimap<std::string, size_t>& index, const std::string& key) {
    for (auto [at, end] = index.equal_range(key); at != end; ++at) candidates.insert(at->second);
  };
  for (const std::string& kernel : kernels) {
    add(by_stable_name_, ptx::stable_name(kernel));
    if (by_query_key_.empty()) continue;
    const std::string name = comparable(demangle(kernel));
    for (const std::string_view key : name_keys(name)) add(by_query_key_, std::string(key));
  }

  const std::vector<Module> modules{{.kernels = kernels}};
  const NameIndex index(modules, NameIndex::Subject::kKernels);
  std::vector<Match> matches;
  for (const size_t line : candidates) {
    for (const SymbolRef& kernel : index.match({lines_[line].name, ""})) matches.push_back({line, *kernel.name});
  }
  return matches;
}

}  // namespace kpk
