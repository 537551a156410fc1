#include "ptx/parameters.hpp"

#include "ptx/cursor.hpp"

namespace kpk::ptx {

ParameterKinds parameter_kinds(const Item& kernel) {
  ParameterKinds kinds;
  Cursor in(kernel.signature());
  for (std::string_view token = in.next(); !token.empty() && token != ")"; token = in.next()) {
    if (token == ".param") kinds += kUntypedParameter;
    if (kinds.empty()) continue;
    const bool is_type = token.size() > 2 && token[0] == '.' && is_digit(token[2]);
    if (token == ".ptr" || (is_type && (token[1] == 'u' || token[1] == 's'))) kinds.back() = kIntegerParameter;
    if (is_type && token[1] == 'f') kinds.back() = kFloatParameter;
    if (token == "[") kinds.back() = kStructParameter;
  }
  return kinds;
}

}  // namespace kpk::ptx
