// Which function a program gets when it asks for one of the driver's.
#pragma once

#include <string_view>
#include <vector>

#include "adapter/hooks/chain.hpp"

namespace kpk::adapter {

struct HookEntry {
  const char* symbol;
  std::string_view name;  ///< For cuGetProcAddress.
  int since;              ///< The first CUDA version in which that name means this symbol.
  void* usual_hook;
  void* library_hook;
  Chain* chain;
};

template <auto Hook>
HookEntry entry_for(const char* symbol, std::string_view name, int since) {
  return {symbol,
          name,
          since,
          reinterpret_cast<void*>(Hooked<Hook>::template enter<&Chain::usual>),
          reinterpret_cast<void*>(Hooked<Hook>::template enter<&Chain::library>),
          &Hooked<Hook>::chain};
}

// Each is defined beside its hooks.
std::vector<HookEntry> code_hooks();
std::vector<HookEntry> link_hooks();
std::vector<HookEntry> handle_hooks();

/// What `caller` is to call in place of the driver's `function`, whose symbol is given: the hook, or the function
/// itself if there is none. `caller` is null for one of the adapter's own exports. It starts nothing.
void* hook_for(const char* symbol, void* function, const void* caller);

/// The same for an answer of cuGetProcAddress.
struct ProcRequest {
  std::string_view name;
  int version;
  uint64_t flags;
  const void* caller;
  bool may_be_cuda_11;  ///< It came through the first version of cuGetProcAddress.
};
void* hook_for(const ProcRequest& request, void* function);

}  // namespace kpk::adapter
