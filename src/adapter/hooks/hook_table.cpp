#include "adapter/hooks/hook_table.hpp"

#include <algorithm>

#include "adapter/deferred/interception.hpp"
#include "adapter/modules/process_environment.hpp"
#include "base/once.hpp"
#include "driver/driver.hpp"
#include "os/linux/linker.hpp"

namespace kpk::adapter {
namespace {

/// The newest CUDA whose signatures the hooks were compared with.
constexpr int kNewestKnown = 13050;

const std::vector<HookEntry>& usual_entries() {
  return make_once([] {
    std::vector<HookEntry> entries = code_hooks();
    std::ranges::copy(link_hooks(), std::back_inserter(entries));
    return entries;
  });
}

const std::vector<HookEntry>& handle_entries() {
  return make_once([] { return handle_hooks(); });
}

/// Returns the hook for `function`, which is what the program would have got.
void* install(const HookEntry& entry, void* function) {
  if (function == entry.usual_hook || function == entry.library_hook) return function;
  Chain& chain = *entry.chain;
  const bool is_own = is_drivers(function);
  chain.driver = is_own ? function : SharedLibrary(kDriverLibrary).find(entry.symbol);
  if (!is_own && !is_interposed(function)) {
    chain.library = function;
    return entry.library_hook;
  }
  // An interposer, once known, stays in the chain.
  void* const behind = is_own ? function_behind_adapter(entry.symbol) : function;
  if (is_interposed(behind)) {
    chain.usual = behind;
  } else if (!is_interposed(chain.usual)) {
    chain.usual = function;
  }
  return entry.usual_hook;
}

const HookEntry* find_entry(const std::vector<HookEntry>& entries, std::string_view symbol) {
  const auto found = std::ranges::find(entries, symbol, &HookEntry::symbol);
  return found != entries.end() ? &*found : nullptr;
}

const HookEntry* find_entry(const std::vector<HookEntry>& entries, const ProcRequest& request) {
  const bool is_per_thread = (request.flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
  const HookEntry* best = nullptr;
  for (const HookEntry& entry : entries) {
    if (entry.since > request.version || entry.name != request.name) continue;
    if (is_per_thread || !std::string_view(entry.symbol).ends_with("_ptsz")) best = &entry;
  }
  return best;
}

/// Whether `function` is sure to have the entry's signature.
bool is_known(const HookEntry& entry, const ProcRequest& request, void* function) {
  try {
    return request.version <= kNewestKnown || SharedLibrary(kDriverLibrary).find(entry.symbol) == function ||
           function_behind_adapter(entry.symbol) == function;
  } catch (const std::exception&) {
    return false;
  }
}

void watch(std::string_view symbol) {
  if (symbol == "cuGetExportTable") note_private_access();
}

}  // namespace

void* hook_for(const char* symbol, void* function, const void* caller) {
  watch(symbol);
  if (const HookEntry* const entry = find_entry(usual_entries(), symbol)) return install(*entry, function);
  const HookEntry* const entry = find_entry(handle_entries(), symbol);
  return entry != nullptr && intercepts_handles_for(caller, true) ? install(*entry, function) : function;
}

void* hook_for(const ProcRequest& request, void* function) {
  watch(request.name);
  if (function == nullptr) return function;
  if (const HookEntry* const entry = find_entry(usual_entries(), request)) {
    if (is_known(*entry, request, function)) return install(*entry, function);
    note_unknown_function(entry->symbol);
  }
  const HookEntry* const entry = find_entry(handle_entries(), request);
  if (entry == nullptr || !intercepts_handles_for(request.caller, request.may_be_cuda_11)) return function;
  if (is_known(*entry, request, function)) return install(*entry, function);
  note_unhooked_function();
  return function;
}

}  // namespace kpk::adapter
