#pragma once

#include <string>

#include "ptx/outline.hpp"

namespace kpk::ptx {

/// One of the characters below for each parameter of a kernel. They are stored in plans.
using ParameterKinds = std::string;

constexpr char kIntegerParameter = 'i';  ///< Or a pointer.
constexpr char kFloatParameter = 'f';
constexpr char kStructParameter = 's';
constexpr char kUntypedParameter = '?';  ///< Declared as mere bits.

ParameterKinds parameter_kinds(const Item& kernel);

}  // namespace kpk::ptx
