// Kernel and variable names as people read and write them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kpk {

/// "void ns::gemm<__half, 128>(__half const*, int)". A name that is not mangled comes back as it is.
std::string demangle(std::string_view name);

/// "ns::gemm<__half, 128>": without the result, the parameters and any anonymous namespace.
std::string short_name(std::string_view name);

/// A C++ name in a form that is the same however it was spelt: whatever the spacing, the place of
/// `const`, the suffixes of numbers, the result type and anonymous namespaces, and with `half` for `__half`.
std::string comparable(std::string_view written);

/// The parts of a C++ name without a result type. For "ns::gemm<half,128>(int)" they are:
struct NameParts {
  std::string_view qualified;      ///< "ns::gemm<half,128>"
  std::string_view template_name;  ///< "ns::gemm"
};
NameParts parts_of(std::string_view name);

/// The parts between the brackets at both ends of `group`: "int" and "A<1, 2>" in "(int, A<1, 2>)".
std::vector<std::string> items_in(std::string_view group);

/// For an index of comparable() names. A query can only mean a name if its key is one of that name's two keys, which
/// for the name above are "gemm<half,128>" and "gemm".
std::array<std::string_view, 2> name_keys(std::string_view name);
/// Empty if the query has a wildcard before its parameters, and so must be tried on every name.
std::optional<std::string_view> query_key(std::string_view query);

}  // namespace kpk
