#include "adapter/adapter.hpp"
#include "adapter/hooks/hook_table.hpp"
#include "adapter/hooks/late_start.hpp"
#include "adapter/hooks/nvrtc_hooks.hpp"
#include "api/request.hpp"
#include "api/served_progress.hpp"
#include "arch/arch_list.hpp"
#include "progress/status_json.hpp"

using namespace kpk;
using adapter::Adapter;

std::optional<Status> kpk::prepare_adapter() { return adapter_is_in_front() ? Adapter::get().prepare() : std::nullopt; }

kpk_status kpk_adapter_enable() { return guarded(adapter::start_late); }

kpk_status kpk_adapter_attach(kpk_loader* loader) {
  return guarded([&] { Adapter::attach(required(loader, "loader")->loader); });
}

kpk_status kpk_adapter_warm_up(const kpk_request* request, kpk_progress_callback callback, void* user_data,
                               kpk_warmup** warmup) {
  return guarded([&] {
    kpk_warmup*& result = output(warmup, "warmup");
    const kpk_request given = read_request(request);
    Adapter::require_hooks();
    Adapter& adapter = Adapter::get();
    const Request wanted = to_request(given, adapter.configured_profile());
    const std::vector<Device> devices =
        given.arch != nullptr ? std::vector{Device{.arch = parse_device(given.arch)}} : distinct_devices();
    result = new kpk_warmup{{}, nullptr, adapter.warm_up(wanted, devices, listener_for(callback, user_data))};
  });
}

size_t kpk_adapter_get_status(char* buffer, size_t capacity) {
  std::string text;
  guarded_poll([&] { text = status_json(Adapter::get().status()); });
  return copy_text(text, buffer, capacity);
}

void* kpk_adapter_hook_for(const char* symbol, void* function, const void* caller) {
  guarded([&] { function = adapter::hook_for(symbol, function, caller); });
  return function;
}

int kpk_adapter_serve_nvrtc(const void* request) {
  return adapter::serve_nvrtc(*static_cast<const adapter::NvrtcRequest*>(request));
}
