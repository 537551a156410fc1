#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kpk {

/// What a profile calls every module that lies in no library's fatbins.
constexpr std::string_view kInMemory = "memory";

/// Names kernels or variables: "NAME" or "NAME @ MODULE". Either part may be a glob.
struct Selector {
  std::string name;
  std::string module;     ///< Empty for any.
  uint32_t rank = 0;      ///< Its place in a profile, counted from 1, or 0 if it is from none.
  bool is_whole = false;  ///< After "[whole]": the kernel's module is loaded in one piece.
  bool is_ahead = false;  ///< After "[ahead]": the kernel was loaded as a precaution, and the program has not used it.

  static Selector parse(std::string_view text);
  std::string text() const;
  bool operator==(const Selector& other) const { return text() == other.text(); }
};

/// The kernels that a run used, in order of first use.
using Profile = std::vector<Selector>;

/// One selector a line. A "#" at the start of a line or after a space starts a comment. Repeats are
/// dropped, so profiles can be concatenated. Throws if `file` is not text.
Profile parse_profile(std::string_view file);

/// Reads the files as if they were concatenated.
Profile read_profiles(const std::vector<std::string>& paths);

std::string format_profile(const Profile& profile);

}  // namespace kpk
