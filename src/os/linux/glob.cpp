#include <fnmatch.h>

#include "base/text.hpp"

namespace kpk {

bool glob_matches(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

}  // namespace kpk
