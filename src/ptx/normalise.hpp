// Removes from PTX what shifts when a neighbouring kernel changes or the source moves.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kpk::ptx {

/// nvcc marks static and anonymous-namespace names with a tag, such as "a2a01643_4_t_cu_main", made from
/// the source's path and its first external symbol. This is the first tag in `text`, or empty.
std::string find_tag(std::string_view text);

/// Replaces `tag` in every mangled name, so that the names still demangle.
std::string strip_tag(std::string_view text, std::string_view tag);

/// Whether strip_tag() could make two of the names in `text` equal.
bool has_stripped_names(std::string_view text);

/// A name without its own tag: the same in every build.
inline std::string stable_name(std::string_view name) { return strip_tag(name, find_tag(name)); }

/// How the arrays start that hold other units' places in constant memory.
constexpr std::string_view kFillerPrefix = "$kpack_filler";

/// `$str$4`, `__unnamed_2`.
bool is_literal_name(std::string_view name);

/// Whether renumber() changes it: literals, labels and stack frames, which are numbered across the module.
bool is_numbered_name(std::string_view name);

/// Whether clean `text` has a range such as `$L_case<2>`, which means numbered names without spelling them.
bool has_numbered_range(std::string_view text);

/// Each literal's name before and after renumbering.
using NewNames = std::vector<std::pair<std::string, std::string>>;

/// Numbers those names afresh in order of appearance. Different names stay different.
std::string renumber(std::string_view text, NewNames* literals = nullptr);

}  // namespace kpk::ptx
