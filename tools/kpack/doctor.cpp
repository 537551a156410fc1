#include <algorithm>

#include "commands.hpp"
#include "driver/driver.hpp"
#include "ops/adapter_library.hpp"
#include "ops/input.hpp"
#include "os/process.hpp"
#include "output.hpp"
#include "ptx/outline.hpp"

namespace kpk::tool {
namespace {

/// The driver's variables that change what kpack is asked to do, or can do.
constexpr std::array kDriverVariables{"CUDA_VISIBLE_DEVICES", "CUDA_MODULE_LOADING", "CUDA_FORCE_PTX_JIT",
                                      "CUDA_DISABLE_PTX_JIT", "CUDA_CACHE_PATH"};

struct Findings {
  Json json = Json::object();
  std::vector<Row> rows;
  std::vector<std::string> notes;
  std::vector<std::string> problems;
};

/// Which compiler serves the device, and why.
std::string describe_compiler(const Image& ptx, const Device& device, const Rules& rules) {
  if (const auto reason = why_not_nvptx(ptx, device, rules)) return "the driver's compiler, since " + *reason;
  const std::string program = explain_ptxas(ptx, device, rules);
  return program.empty() ? describe_nvptx() + ", which is built in and suits the GPU and its driver" : program;
}

void examine_device(const Device& device, const Rules& rules, Findings& findings) {
  const ptx::Header oldest = ptx::read_header(kEmptyModule);
  const Module probe{"PTX", {{.kind = Image::Kind::kPtx, .arch = oldest.target, .version = oldest.isa}}};
  const Route route = choose_route(probe, device, rules).route;
  const std::string compiler = route == Route::kNone ? "nothing" : describe_compiler(probe.images[0], device, rules);
  findings.json["devices"].push_back({{"ordinal", device.ordinal},
                                      {"name", device.name},
                                      {"arch", device.arch.sm_name()},
                                      {"ptx_route", route_name(route)},
                                      {"compiler", compiler}});
  findings.rows.push_back({"GPU", cat(device.describe(), "; PTX is compiled by ", compiler)});
  if (route == Route::kNone) findings.problems.push_back(explain_no_route(probe, device, rules));
}

void examine_gpus(const std::vector<Device>& assumed, const Rules& rules, Findings& findings) {
  findings.json["driver"] = nullptr;
  findings.json["devices"] = Json::array();
  for (const Device& device : assumed) examine_device(device, rules, findings);
  if (!assumed.empty()) return;
  try {
    findings.json["driver"] = {{"cuda", format_version(driver().version)}, {"build", driver().build}};
    findings.rows.push_back({"Driver", cat("for CUDA ", format_version(driver().version), " (", driver().build, ')')});
    for (const Device& device : all_devices()) examine_device(device, rules, findings);
  } catch (const Error& error) {
    findings.rows.push_back({"Driver", "none that works"});
    findings.problems.emplace_back(error.what());
  }
}

Rules examine_compilers(const Settings& settings, Findings& findings) {
  Rules rules = settings.rules;
  const Log problems(LogLevel::kWarn,
                     [&](LogLevel /*level*/, const std::string& text) { findings.problems.push_back(text); });
  rules.ptxas = std::make_shared<PtxasSearch>(settings.ptxas, settings.cache.seed_directories, problems);
  findings.json["ptxas"] = Json::array();
  const PtxasProgram* const named = rules.ptxas->named();
  const auto list = [&](const PtxasProgram& program) {
    findings.json["ptxas"].push_back({{"name", program.identity()}, {"path", program.path()}});
    findings.rows.push_back({"Compiler", cat(program.identity(), " (", program.path(), ')')});
  };
  if (named != nullptr) list(*named);
  for (const PtxasProgram& program : rules.ptxas->installed()) {
    if (named == nullptr || program.path() != named->path()) list(program);
  }
  return rules;
}

void examine_adapter(Findings& findings) {
  findings.json["adapter"] = nullptr;
  if (!kHasAdapter) return;
  try {
    const std::string path = require_adapter();
    findings.json["adapter"] = path;
    findings.rows.push_back({"Adapter", path});
  } catch (const Error& error) {
    findings.rows.push_back({"Adapter", "none that works"});
    findings.problems.emplace_back(error.what());
  }
}

void examine_caches(const Settings& settings, Findings& findings) {
  findings.json["caches"] = Json::array();
  if (settings.cache_disabled) {
    findings.rows.push_back({"Cache", settings.is_cache_disabled_by_cuda ? "off, by CUDA_CACHE_DISABLE" : "off"});
    return;
  }
  if (const auto drivers = environment_variable("CUDA_CACHE_PATH");
      drivers && std::ranges::count(settings.from_environment, "KPACK_CACHE_DIR") == 0) {
    findings.notes.push_back(cat("CUDA_CACHE_PATH moves only the driver's cache, to ", *drivers,
                                 ". Set KPACK_CACHE_DIR to move kpack's too."));
  }
  if (settings.cache.directory.empty())
    findings.problems.push_back(
        cat("there is no writable cache, because ", kHomeVariable, " is not set. Set KPACK_CACHE_DIR."));
  for (const StoreHealth& store : Cache(settings.cache, Log()).health()) {
    findings.json["caches"].push_back({{"directory", store.directory},
                                       {"seed", store.is_seed},
                                       {"entries", store.entries},
                                       {"bytes", store.bytes},
                                       {"problem", store.problem.empty() ? Json() : Json(store.problem)}});
    findings.rows.push_back({store.is_seed ? "Seed" : "Cache",
                             cat(store.directory, ": ", store.entries, " entries, ", format_size(store.bytes))});
    if (!store.problem.empty()) findings.problems.push_back(cat(store.directory, ": ", store.problem));
  }
}

void examine_remote(const Settings& settings, Findings& findings) {
  findings.json["remote"] = nullptr;
  if (settings.remote.url.empty()) return;
  RemoteStore store(settings.remote, Log());
  store.open();
  const bool has_entry = store.try_out();
  const std::optional<RemoteFault> fault = store.first_fault();
  const std::string outcome(fault ? kRemoteFaultNames[static_cast<size_t>(*fault)] : has_entry ? "ok" : "miss");
  const bool works = store.problem().empty();
  findings.json["remote"] = {{"name", settings.remote.safe_name()},
                             {"works", works},
                             {"writes", store.can_write()},
                             {"outcome", outcome},
                             {"credentials", store.credentials()}};
  const std::string verdict = !works              ? cat("does not work (", replace_all(outcome, "_", " "), ')')
                              : store.can_write() ? "has taken an entry and given it back"
                              : has_entry         ? "answers with a valid entry, and is only read"
                                                  : "answers, and is only read; the trial entry was a miss";
  findings.rows.push_back({"Remote", cat(settings.remote.safe_name(), ": ", verdict)});
  findings.rows.push_back({"Credentials", store.credentials()});
  if (!works) findings.problems.push_back(store.problem());
}

std::vector<Row> list_settings(const Settings& settings, Findings& findings) {
  std::vector<Row> rows{{"setting", "value", "source"}};
  for (const auto& [name, value] : describe_settings(settings)) {
    const bool was_applied = std::ranges::count(settings.from_environment, name) > 0;
    const char* const otherwise = environment_variable(name.c_str()) ? "default; the variable was ignored" : "default";
    rows.push_back({name, value, was_applied ? "environment" : otherwise});
  }
  for (const char* name : kDriverVariables) {
    if (const auto value = environment_variable(name)) rows.push_back({name, *value, "environment"});
  }
  for (const Row& row : std::span(rows).subspan(1))
    findings.json["settings"][row[0]] = {{"value", row[1]}, {"source", row[2]}};
  findings.problems.insert(findings.problems.end(), settings.warnings.begin(), settings.warnings.end());
  return rows;
}

}  // namespace

int run(const DoctorCommand& command) {
  const Settings settings = read_settings(Settings::talkative());
  Findings findings;
  findings.json = {{"version", kpk_version()},
                   {"nvptxcompiler", nvptx_version().empty() ? Json() : Json(nvptx_version())}};
  findings.rows = {{"kpack", kpk_version()}, {"Compiler", describe_nvptx()}};
  examine_gpus(assumed_devices(command.device), examine_compilers(settings, findings), findings);
  examine_adapter(findings);
  examine_caches(settings, findings);
  examine_remote(settings, findings);
  const std::vector<Row> setting_rows = list_settings(settings, findings);
  findings.json["notes"] = findings.notes;
  findings.json["problems"] = findings.problems;
  if (command.json) {
    print_json(findings.json);
  } else {
    print_table(findings.rows, "ll");
    print("");
    print_table(setting_rows, "lll");
    for (const std::string& note : findings.notes) print("\nNote: " + note);
    for (const std::string& problem : findings.problems) print("\nProblem: " + problem);
    if (findings.problems.empty()) print("\nNo problems found.");
  }
  return findings.problems.empty() ? kSuccess : kFailure;
}

}  // namespace kpk::tool
