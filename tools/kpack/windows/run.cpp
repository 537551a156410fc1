// Windows has no adapter, so these commands say what to use instead.

#include "api/windows/no_adapter.hpp"
#include "commands.hpp"
#include "ops/adapter_library.hpp"

namespace kpk::tool {

constexpr bool kHasAdapter = false;

std::string require_adapter() { fail_without_adapter(); }

int run(const EnvCommand& /*command*/) { fail_without_adapter(); }

int run(const RunCommand& /*command*/) { fail_without_adapter(); }

}  // namespace kpk::tool
