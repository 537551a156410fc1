#include "adapter/deferred/interception.hpp"

#include <algorithm>
#include <set>

#include "adapter/adapter.hpp"
#include "adapter/hook_list.hpp"
#include "base/once.hpp"
#include "os/files.hpp"
#include "os/process.hpp"

namespace kpk::adapter {
namespace {

std::atomic<bool> is_intercepting = false;
std::atomic<bool> has_unhooked_function = false;

/// Whether Adapter::choose_loading() will want to defer because of the way that the driver loads.
bool will_defer_eager_loading() {
  int version = CUDA_VERSION;
  if (void* const get_version = SharedLibrary(kDriverLibrary).find("cuDriverGetVersion"))
    reinterpret_cast<decltype(&cuDriverGetVersion)>(get_version)(&version);
  const LoadingMode mode = foreseen_loading_mode(to_version_number(version));
  return mode == LoadingMode::kEagerByDefault ||
         (mode == LoadingMode::kEagerByRequest && Adapter::settings().rules.policy == Policy::kNoCompile);
}

/// By the kernel module's list, since the driver tells nothing before it is initialised.
bool has_different_gpus() {
  const std::string folder = "/proc/driver/nvidia/gpus";
  const std::vector<std::string> gpus = list_directory(folder);
  std::set<std::string> models;
  try {
    for (size_t i = 0; gpus.size() > 1 && i < gpus.size(); ++i) {
      const std::string facts = read_file(cat(folder, '/', gpus[i], "/information"));
      models.insert(facts.substr(0, facts.find('\n')));
    }
  } catch (const Error&) {
    return false;
  }
  return models.size() > 1;
}

bool is_foreseen(const void* caller, bool may_be_cuda_11) {
  const Deferring setting = Adapter::settings().deferring;
  if (setting != Deferring::kAuto) return setting == Deferring::kAlways;
  if (make_once([] { return will_defer_eager_loading() || has_different_gpus(); })) return true;
  Libraries& libraries = Libraries::of_process();
  return caller != nullptr && !is_part_of_adapter(caller) &&
         ((may_be_cuda_11 && libraries.holds_old_runtime(caller)) || libraries.may_load_device_link(caller));
}

bool hook_exports() {
  is_intercepting = true;
#define KPK_BYPASS(symbol, name, ...) bypass_of({#symbol, #name}),
  const Bypass worst = std::max({KPK_HANDLE_HOOKS(KPK_BYPASS)});
#undef KPK_BYPASS
  if (worst == Bypass::kNever) reinterpret_cast<void (*)()>(find_linked("kpk_hook_handles"))();
  return worst == Bypass::kNever;
}

}  // namespace

bool intercepts_handles_for(const void* caller, bool may_be_cuda_11) {
  if (is_intercepting || is_foreseen(caller, may_be_cuda_11)) return is_intercepting = true;
  if (caller != nullptr && !is_part_of_adapter(caller)) note_unhooked_function();
  return false;
}

void note_unhooked_function() { has_unhooked_function = true; }

bool start_intercepting(Listeners listeners) {
  if (Adapter::settings().deferring == Deferring::kNever ||
      (listeners == Listeners::kEveryone && has_unhooked_function))
    return false;
  return make_once([] { return hook_exports(); });
}

}  // namespace kpk::adapter
