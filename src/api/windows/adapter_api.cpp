// Windows has no adapter. The functions are there all the same, so that one binding serves every system.

#include "api/boundary.hpp"
#include "api/served_progress.hpp"
#include "api/windows/no_adapter.hpp"

using namespace kpk;

std::optional<Status> kpk::prepare_adapter() { return std::nullopt; }

kpk_status kpk_adapter_enable() { return guarded(fail_without_adapter); }

kpk_status kpk_adapter_attach(kpk_loader* /*loader*/) { return guarded(fail_without_adapter); }

kpk_status kpk_adapter_warm_up(const kpk_request* /*request*/, kpk_progress_callback /*callback*/, void* /*user_data*/,
                               kpk_warmup** warmup) {
  return guarded([&] {
    output(warmup, "warmup");
    fail_without_adapter();
  });
}

size_t kpk_adapter_get_status(char* buffer, size_t capacity) {
  guarded(fail_without_adapter);
  return copy_text("", buffer, capacity);
}

void* kpk_adapter_hook_for(const char* /*symbol*/, void* function, const void* /*caller*/) { return function; }

int kpk_adapter_serve_nvrtc(const void* /*request*/) { return -1; }
