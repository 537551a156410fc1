// Windows has no adapter, so these commands say what to use instead.

#include "api/windows/no_adapter.hpp"
#include "commands.hpp"

namespace kpk::tool {

int run(const EnvCommand& /*command*/) { fail_without_adapter(); }

int run(const RunCommand& /*command*/) { fail_without_adapter(); }

}  // namespace kpk::tool
