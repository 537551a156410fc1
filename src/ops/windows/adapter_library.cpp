#include "ops/adapter_library.hpp"

#include "api/windows/no_adapter.hpp"

namespace kpk::ops {

constexpr bool kHasAdapter = false;

std::string require_adapter() { fail_without_adapter(); }

}  // namespace kpk::ops
