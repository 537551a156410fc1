#include "adapter/modules/process_environment.hpp"

#include <algorithm>

#include "adapter/hook_list.hpp"
#include "base/once.hpp"
#include "os/process.hpp"

namespace kpk::adapter {
namespace {

std::atomic<const char*> unknown_function = nullptr;
std::atomic<bool> has_private_access = false;

bool is_set(const char* variable) { return environment_variable(variable).value_or("0") != "0"; }

/// The worst among the calls that take a module, a library or a kernel.
Bypass look_up_bypass() {
  return make_once([] {
#define KPK_BYPASS(symbol, name, since) bypass_of({#symbol, #name}),
    return std::max({KPK_CODE_HOOKS(KPK_BYPASS)});
#undef KPK_BYPASS
  });
}

}  // namespace

ProcessEnvironment process_environment() {
  return {unknown_function, is_set("CUDA_FORCE_PTX_JIT") || is_set("CUDA_FORCE_JIT"), has_private_access,
          look_up_bypass};
}

void note_unknown_function(const char* function) { unknown_function = function; }

void note_private_access() { has_private_access = true; }

}  // namespace kpk::adapter
