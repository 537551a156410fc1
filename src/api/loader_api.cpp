#include "api/boundary.hpp"
#include "arch/arch_list.hpp"
#include "arch/compatibility.hpp"
#include "loader/load_rules.hpp"
#include "os/files.hpp"
#include "progress/status_json.hpp"

namespace kpk {
namespace {

Settings settings_from(const kpk_options& options) {
  Settings defaults;
  if (options.log_callback != nullptr) {
    defaults.log_level = LogLevel::kWarn;
    defaults.log_sink = [callback = options.log_callback, data = options.log_user_data](LogLevel level,
                                                                                        const std::string& text) {
      callback(static_cast<int32_t>(level), text.c_str(), data);
    };
  }
  Settings settings = read_settings(std::move(defaults));
  const auto is_set = [](const char* text) { return text != nullptr && *text != '\0'; };
  if (is_set(options.cache_dir) || options.cache_max_size != 0 || options.cache_max_age != 0 ||
      options.cache_disable != 0)
    settings.note_cache_setting();
  if (is_set(options.cache_dir)) settings.cache.directory = absolute_path(options.cache_dir);
  if (options.cache_max_size != 0) settings.cache.max_size = options.cache_max_size;
  if (options.cache_max_age != 0) settings.cache.max_age = options.cache_max_age;
  if (options.cache_disable != 0) settings.cache_disabled = true;
  if (options.jobs != 0) settings.budget.jobs = std::min(options.jobs, kMostJobs);
  settings.set_compile_memory(options.compile_memory);
  for (const auto& [name, value] : {std::pair("policy", options.policy),
                                    {"compiler", options.compiler},
                                    {"progress", options.progress},
                                    {"log", options.log}}) {
    if (is_set(value)) apply_setting(settings, name, value);
  }
  return settings;
}

}  // namespace
}  // namespace kpk

using namespace kpk;

kpk_status kpk_loader_create(const kpk_options* options, kpk_loader** loader) {
  return kpk_loader_create_with_settings(options, nullptr, nullptr, 0, loader);
}

kpk_status kpk_loader_create_with_settings(const kpk_options* options, const char* const* names,
                                           const char* const* values, size_t count, kpk_loader** loader) {
  return guarded([&] {
    kpk_loader*& result = output(loader, "loader");
    Settings settings = settings_from(options != nullptr ? read_sized(options, "options") : kpk_options{});
    for (size_t i = 0; i < count; ++i)
      apply_setting(settings, required(required(names, "names")[i], "names"),
                    required(required(values, "values")[i], "values"));
    result = new kpk_loader{{}, std::make_shared<Loader>(with_own_program(std::move(settings)))};
  });
}

void kpk_loader_retain(kpk_loader* loader) { retain(loader); }

void kpk_loader_release(kpk_loader* loader) { release(loader); }

kpk_status kpk_loader_get_progress(kpk_loader* loader, kpk_progress* progress) {
  return guarded_poll(
      [&] { write_sized(progress, required(loader, "loader")->loader->engine().status().progress, "progress"); });
}

kpk_status kpk_device_get_info(int32_t device, kpk_device_info* info) {
  return guarded([&] {
    const Device& found = find_device(device);
    kpk_device_info result{};
    result.ordinal = found.ordinal;
    copy_text(found.arch.sm_name(), result.arch, sizeof result.arch);
    copy_text(found.name, result.name, sizeof result.name);
    write_sized(info, result, "info");
  });
}

kpk_status kpk_device_get_current(int32_t* device) {
  return guarded([&] { *required(device, "device") = find_device(KPK_CURRENT_DEVICE).ordinal; });
}

kpk_status kpk_is_loading_eager(int32_t* is_eager) {
  return guarded([&] { *required(is_eager, "is_eager") = loading_mode() == LoadingMode::kEagerByRequest ? 1 : 0; });
}

kpk_status kpk_arch_get_compile_option(const char* arch, const int* supported, size_t count, char* option) {
  return guarded([&] {
    const std::string target =
        best_target(parse_device(required(arch, "arch")), {required(supported, "supported"), count});
    copy_text("--gpu-architecture=" + target, required(option, "option"), KPK_ARCH_OPTION_SIZE);
  });
}

size_t kpk_progress_format(const kpk_progress* progress, kpk_format format, char* buffer, size_t capacity) {
  std::string text;
  guarded([&] {
    const Progress given = read_sized(progress, "progress");
    text = format == KPK_FORMAT_JSON ? status_json({given}) : progress_bar(given);
  });
  return copy_text(text, buffer, capacity);
}
