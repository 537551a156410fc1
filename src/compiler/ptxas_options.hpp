#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kpk {

/// Turns the ptxas options that nvcc recorded into the compiler's: one token each, in one spelling and
/// order, without those that only change its messages. Throws on any option that is not known to be safe,
/// since some print, read files or choose another GPU.
std::vector<std::string> translate_ptxas_options(std::string_view recorded);

/// The same for a piece of a device link, whether or not `recorded` says that it is one.
std::vector<std::string> translate_piece_options(std::string_view recorded);

}  // namespace kpk
