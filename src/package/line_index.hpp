#pragma once

#include <unordered_map>

#include "package/profile.hpp"

namespace kpk {

/// Matches one profile against many modules in turn. The cost for a module depends on its kernels and on the lines with
/// wildcards, not on the other lines. Thread-safe.
class LineIndex {
 public:
  explicit LineIndex(Profile lines);

  const Profile& lines() const { return lines_; }

  struct Match {
    size_t line;
    std::string kernel;
  };
  /// As NameIndex::match() for each line in its order, whatever module that names.
  std::vector<Match> match(const std::vector<std::string>& kernels) const;

 private:
  Profile lines_;
  std::unordered_multimap<std::string, size_t> by_stable_name_;
  std::unordered_multimap<std::string, size_t> by_query_key_;
  std::vector<size_t> with_wildcards_;
};

}  // namespace kpk
