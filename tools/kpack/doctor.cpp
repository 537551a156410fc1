#include "ops/doctor.hpp"

#include "commands.hpp"
#include "compiler/nvptx_compiler.hpp"
#include "ops/adapter_library.hpp"
#include "output.hpp"

namespace kpk::tool {
namespace {

using ops::Diagnosis;

const char* name_of(Diagnosis::Setting::Source source) {
  if (source == Diagnosis::Setting::Source::kEnvironment) return "environment";
  return source == Diagnosis::Setting::Source::kDefault ? "default" : "default; the variable was ignored";
}

std::string outcome_of(const Diagnosis::Remote& remote) {
  if (remote.fault) return std::string(kRemoteFaultNames[static_cast<size_t>(*remote.fault)]);
  return remote.has_trial_entry ? "ok" : "miss";
}

std::string describe_remote(const Diagnosis::Remote& remote) {
  if (!remote.works) return cat("does not work (", replace_all(outcome_of(remote), "_", " "), ')');
  if (remote.writes) return "has taken an entry and given it back";
  return remote.has_trial_entry ? "answers with a valid entry, and is only read"
                                : "answers, and is only read; the trial entry was a miss";
}

Json diagnosis_json(const Diagnosis& diagnosis) {
  Json json{
      {"version", kpk_version()},      {"nvptxcompiler", nvptx_version().empty() ? Json() : Json(nvptx_version())},
      {"ptxas", Json::array()},        {"driver", nullptr},
      {"devices", Json::array()},      {"adapter", or_null(diagnosis.adapter)},
      {"caches", Json::array()},       {"remote", nullptr},
      {"settings", Json::object()},    {"notes", diagnosis.notes},
      {"problems", diagnosis.problems}};
  for (const Diagnosis::Ptxas& program : diagnosis.programs)
    json["ptxas"].push_back({{"name", program.name}, {"path", program.path}});
  if (const auto& driver = diagnosis.driver)
    json["driver"] = {{"cuda", format_version(driver->version)}, {"build", driver->build}};
  for (const Diagnosis::Gpu& gpu : diagnosis.gpus) {
    json["devices"].push_back({{"ordinal", gpu.device.ordinal},
                               {"name", gpu.device.name},
                               {"arch", gpu.device.arch.sm_name()},
                               {"ptx_route", route_name(gpu.ptx_route)},
                               {"compiler", gpu.compiler}});
  }
  for (const StoreHealth& store : diagnosis.caches) {
    json["caches"].push_back({{"directory", store.directory},
                              {"seed", store.is_seed},
                              {"entries", store.entries},
                              {"bytes", store.bytes},
                              {"problem", store.problem.empty() ? Json() : Json(store.problem)}});
  }
  if (const auto& remote = diagnosis.remote) {
    json["remote"] = {{"name", remote->name},
                      {"works", remote->works},
                      {"writes", remote->writes},
                      {"outcome", outcome_of(*remote)},
                      {"credentials", remote->credentials}};
  }
  for (const Diagnosis::Setting& setting : diagnosis.settings)
    json["settings"][setting.name] = {{"value", setting.value}, {"source", name_of(setting.source)}};
  return json;
}

void print_parts(const Diagnosis& diagnosis, const Settings& settings) {
  std::vector<Row> rows{{"kpack", kpk_version()}, {"Compiler", describe_nvptx()}};
  for (const Diagnosis::Ptxas& program : diagnosis.programs)
    rows.push_back({"Compiler", cat(program.name, " (", program.path, ')')});
  if (const auto& driver = diagnosis.driver)
    rows.push_back({"Driver", cat("for CUDA ", format_version(driver->version), " (", driver->build, ')')});
  if (diagnosis.lacks_driver) rows.push_back({"Driver", "none that works"});
  for (const Diagnosis::Gpu& gpu : diagnosis.gpus)
    rows.push_back({"GPU", cat(gpu.device.describe(), "; PTX is compiled by ", gpu.compiler)});
  if (ops::kHasAdapter) rows.push_back({"Adapter", diagnosis.adapter.value_or("none that works")});
  if (settings.cache_disabled)
    rows.push_back({"Cache", settings.is_cache_disabled_by_cuda ? "off, by CUDA_CACHE_DISABLE" : "off"});
  for (const StoreHealth& store : diagnosis.caches) {
    rows.push_back({store.is_seed ? "Seed" : "Cache",
                    cat(store.directory, ": ", store.entries, " entries, ", format_size(store.bytes))});
  }
  if (const auto& remote = diagnosis.remote) {
    rows.push_back({"Remote", cat(remote->name, ": ", describe_remote(*remote))});
    rows.push_back({"Credentials", remote->credentials});
  }
  print_table(rows, "ll");
}

void print_diagnosis(const Diagnosis& diagnosis, const Settings& settings) {
  print_parts(diagnosis, settings);
  print("");
  std::vector<Row> rows{{"setting", "value", "source"}};
  for (const Diagnosis::Setting& setting : diagnosis.settings)
    rows.push_back({setting.name, setting.value, name_of(setting.source)});
  print_table(rows, "lll");
  for (const std::string& note : diagnosis.notes) print("\nNote: " + note);
  for (const std::string& problem : diagnosis.problems) print("\nProblem: " + problem);
  if (diagnosis.problems.empty()) print("\nNo problems found.");
}

}  // namespace

int run(const DoctorCommand& command) {
  const Settings settings = user_settings();
  const Diagnosis diagnosis = ops::diagnose(command.device, settings);
  if (command.json) {
    print_json(diagnosis_json(diagnosis));
  } else {
    print_diagnosis(diagnosis, settings);
  }
  return diagnosis.problems.empty() ? kSuccess : kFailure;
}

}  // namespace kpk::tool
