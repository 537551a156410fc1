// A launch copies its arguments' bytes, so a value of another type of the same size would arrive as nonsense. These
// tell the types apart, as far as a kernel's name or its PTX shows them.
#pragma once

#include <kpack/kpack.h>

#include <string>
#include <vector>

#include "ptx/parameters.hpp"

namespace kpk {

/// The types of a kernel's parameters, by its demangled name. All are unknown unless it lists `count` parameters.
std::vector<kpk_type> types_in_signature(std::string_view signature, size_t count);

/// Fills in the unknown `types` from what the PTX declares. `declared` is ignored unless it has as many.
void complete_types(std::vector<kpk_type>& types, const ptx::ParameterKinds& declared);

/// Whether the kernel would read an argument of its parameter's size as it was meant. An address may be passed as an
/// integer, and bytes as any array.
bool may_be_passed(kpk_type argument, kpk_type parameter);

/// For a message, as in "a pointer to 8-byte floats".
std::string describe_type(kpk_type type);

}  // namespace kpk
