#include "ops/doctor.hpp"

#include <algorithm>

#include "driver/driver.hpp"
#include "ops/adapter_library.hpp"
#include "os/process.hpp"
#include "ptx/outline.hpp"

namespace kpk::ops {
namespace {

/// The driver's variables that change what kpack is asked to do, or can do.
constexpr std::array kDriverVariables{"CUDA_VISIBLE_DEVICES", "CUDA_MODULE_LOADING", "CUDA_FORCE_PTX_JIT",
                                      "CUDA_DISABLE_PTX_JIT", "CUDA_CACHE_PATH"};

std::string describe_compiler(const Image& ptx, const Device& device, const Rules& rules) {
  if (const auto reason = why_not_nvptx(ptx, device, rules)) return "the driver's compiler, since " + *reason;
  const std::string program = explain_ptxas(ptx, device, rules);
  return program.empty() ? describe_nvptx() + ", which is built in and suits the GPU and its driver" : program;
}

void examine_device(const Device& device, const Rules& rules, Diagnosis& diagnosis) {
  const ptx::Header oldest = ptx::read_header(kEmptyModule);
  const Module probe{"PTX", {{.kind = Image::Kind::kPtx, .arch = oldest.target, .version = oldest.isa}}};
  const Route route = choose_route(probe, device, rules).route;
  const std::string compiler = route == Route::kNone ? "nothing" : describe_compiler(probe.images[0], device, rules);
  diagnosis.gpus.push_back({device, route, compiler});
  if (route == Route::kNone) diagnosis.problems.push_back(explain_no_route(probe, device, rules));
}

void examine_gpus(const std::vector<Device>& assumed, const Rules& rules, Diagnosis& diagnosis) {
  for (const Device& device : assumed) examine_device(device, rules, diagnosis);
  if (!assumed.empty()) return;
  try {
    diagnosis.driver = Diagnosis::Driver{driver().version, driver().build};
    for (const Device& device : all_devices()) examine_device(device, rules, diagnosis);
  } catch (const Error& error) {
    diagnosis.lacks_driver = true;
    diagnosis.problems.emplace_back(error.what());
  }
}

/// Returns the settings' rules, with the programs that it has found.
Rules examine_compilers(const Settings& settings, Diagnosis& diagnosis) {
  Rules rules = settings.rules;
  const Log problems(LogLevel::kWarn,
                     [&](LogLevel /*level*/, const std::string& text) { diagnosis.problems.push_back(text); });
  rules.ptxas = std::make_shared<PtxasSearch>(settings.ptxas, settings.cache.seed_directories, problems);
  const PtxasProgram* const named = rules.ptxas->named();
  if (named != nullptr) diagnosis.programs.push_back({named->identity(), named->path()});
  for (const PtxasProgram& program : rules.ptxas->installed()) {
    if (named == nullptr || program.path() != named->path())
      diagnosis.programs.push_back({program.identity(), program.path()});
  }
  return rules;
}

void examine_adapter(Diagnosis& diagnosis) {
  try {
    diagnosis.adapter = require_adapter();
  } catch (const Error& error) {
    diagnosis.problems.emplace_back(error.what());
  }
}

void examine_caches(const Settings& settings, Diagnosis& diagnosis) {
  if (const auto drivers = environment_variable("CUDA_CACHE_PATH");
      drivers && std::ranges::count(settings.from_environment, "KPACK_CACHE_DIR") == 0) {
    diagnosis.notes.push_back(cat("CUDA_CACHE_PATH moves only the driver's cache, to ", *drivers,
                                  ". Set KPACK_CACHE_DIR to move kpack's too."));
  }
  if (settings.cache.directory.empty())
    diagnosis.problems.push_back(
        cat("there is no writable cache, because ", kHomeVariable, " is not set. Set KPACK_CACHE_DIR."));
  diagnosis.caches = Cache(settings.cache, Log()).health();
  for (const StoreHealth& store : diagnosis.caches) {
    if (!store.problem.empty()) diagnosis.problems.push_back(cat(store.directory, ": ", store.problem));
  }
}

void examine_remote(const RemoteOptions& options, Diagnosis& diagnosis) {
  const std::string url = lower(options.url);
  const bool is_plain = url.starts_with("http://") || url.starts_with("redis://") || url.starts_with("valkey://");
  if (is_plain && (!options.token.empty() || contains(url, "@"))) {
    diagnosis.notes.push_back(
        cat("The token or password for ", options.safe_name(),
            " travels without TLS, so anyone on the way can read it. Use https:// or rediss://."));
  }
  RemoteStore store(options, Log());
  store.open();
  const bool has_trial_entry = store.try_out();
  diagnosis.remote = Diagnosis::Remote{.name = options.safe_name(),
                                       .credentials = store.credentials(),
                                       .fault = store.first_fault(),
                                       .works = store.problem().empty(),
                                       .writes = store.can_write(),
                                       .has_trial_entry = has_trial_entry};
  if (!store.problem().empty()) diagnosis.problems.push_back(store.problem());
}

void examine_settings(const Settings& settings, Diagnosis& diagnosis) {
  using Source = Diagnosis::Setting::Source;
  for (const auto& [name, value] : describe_settings(settings)) {
    Source source = environment_variable(name.c_str()) ? Source::kIgnoredVariable : Source::kDefault;
    if (std::ranges::count(settings.from_environment, name) > 0) source = Source::kEnvironment;
    diagnosis.settings.push_back({name, value, source});
  }
  for (const char* name : kDriverVariables) {
    if (const auto value = environment_variable(name))
      diagnosis.settings.push_back({name, *value, Source::kEnvironment});
  }
  diagnosis.problems.insert(diagnosis.problems.end(), settings.warnings.begin(), settings.warnings.end());
}

}  // namespace

Diagnosis diagnose(const DeviceFlags& flags, const Settings& settings) {
  Diagnosis diagnosis;
  const Rules rules = examine_compilers(settings, diagnosis);
  examine_gpus(assumed_devices(flags), rules, diagnosis);
  if (kHasAdapter) examine_adapter(diagnosis);
  if (!settings.cache_disabled) examine_caches(settings, diagnosis);
  if (!settings.remote.url.empty()) examine_remote(settings.remote, diagnosis);
  examine_settings(settings, diagnosis);
  return diagnosis;
}

}  // namespace kpk::ops
