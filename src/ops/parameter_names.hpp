// The names of kernels' parameters, which only their sources hold.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace kpk::ops {

bool is_identifier(std::string_view word);
/// A word of C++'s own that may stand in a type or a template argument.
bool is_built_in(std::string_view word);

/// It reads the text and does not preprocess it, so it misses a kernel that a macro declares.
class ParameterNames {
 public:
  /// Also reads the files that they include in quotes, where those are found beside them or in `folders`.
  ParameterNames(const std::vector<std::string>& sources, std::vector<std::string> folders);

  /// Of the kernel with this unqualified name, and with `count` parameters unless that is negative. A name is empty if
  /// it is not known, or if declarations disagree about it.
  std::vector<std::string> of(const std::string& kernel, std::ptrdiff_t count) const;

 private:
  void read(const std::string& path);
  void note_declaration(std::string_view text);

  const std::vector<std::string> folders_;
  std::set<std::string> read_;
  std::multimap<std::string, std::vector<std::string>> by_kernel_;
};

}  // namespace kpk::ops
