// Whether a compile may have used a macro that tells the time or a file's path. It goes by the texts alone, and takes
// every #define that it has ever seen to be in force, so it errs only towards "may".
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

namespace kpk::nvrtc {

struct Mentions {
  bool time = false;
  bool path = false;
  bool main_path = false;  ///< By __BASE_FILE__, which means the source in whatever file it stands.

  void add(const Mentions& more);
};

/// Not thread-safe.
class Macros {
 public:
  /// Also learns the text's definitions.
  Mentions read(std::string_view text);
  /// Whether a macro that tells the path may be expanded in this text itself.
  bool may_tell_path_of(std::string_view text) const;

 private:
  /// The words in all the definitions of each name.
  std::unordered_map<std::string, std::unordered_set<std::string>> bodies_;
};

}  // namespace kpk::nvrtc
