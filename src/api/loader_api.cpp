#include "api/boundary.hpp"
#include "arch/arch_list.hpp"
#include "arch/compatibility.hpp"
#include "support/files.hpp"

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
  if (is_set(options.cache_dir)) settings.cache.directory = absolute_path(options.cache_dir);
  if (options.cache_max_size != 0) settings.cache.max_size = options.cache_max_size;
  if (options.cache_max_age != 0) settings.cache.max_age = options.cache_max_age;
  if (options.cache_disable != 0) settings.cache_disabled = true;
  if (options.jobs != 0) settings.budget.jobs = std::min(options.jobs, kMostJobs);
  if (options.compile_memory != 0) settings.budget.memory = options.compile_memory;
  if (is_set(options.policy))
    settings.rules.policy = with_context("policy", [&] { return parse_policy(options.policy); });
  if (is_set(options.compiler))
    settings.rules.compiler = with_context("compiler", [&] { return parse_compiler(options.compiler); });
  if (is_set(options.progress)) {
    settings.progress = with_context("progress", [&] { return parse_progress_style(options.progress); });
  }
  if (is_set(options.log)) settings.log_level = with_context("log", [&] { return require_log_level(options.log); });
  return settings;
}

}  // namespace
}  // namespace kpk

using namespace kpk;

kpk_status kpk_loader_create(const kpk_options* options, kpk_loader** loader) {
  return guarded([&] {
    kpk_loader*& result = output(loader, "loader");
    const kpk_options given = options != nullptr ? read_sized(options, "options") : kpk_options{};
    result = new kpk_loader{{}, std::make_shared<Engine>(settings_from(given))};
  });
}

void kpk_loader_retain(kpk_loader* loader) { retain(loader); }

void kpk_loader_release(kpk_loader* loader) { release(loader); }

kpk_status kpk_loader_get_progress(kpk_loader* loader, kpk_progress* progress) {
  return guarded(
      [&] { write_sized(progress, required(loader, "loader")->engine->context()->tracker.progress(), "progress"); });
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
    text = format == KPK_FORMAT_JSON ? progress_json(given) : progress_bar(given);
  });
  return copy_text(text, buffer, capacity);
}
