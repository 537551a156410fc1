#include "progress/status_json.hpp"

#include <array>
#include <nlohmann/json.hpp>

#include "os/process.hpp"

namespace kpk {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchemaVersion = 1;

Json json_of(const kpk_counts& counts) {
  return {{"total", counts.total}, {"done", counts.done}, {"cached", counts.cached}, {"failed", counts.failed}};
}

Json json_of(const RemoteCounts& counts) {
  return {{"hits", counts.hits},       {"misses", counts.misses},
          {"uploads", counts.uploads}, {"bad_signatures", counts.bad_signatures},
          {"denials", counts.denials}, {"timeouts", counts.timeouts},
          {"errors", counts.errors}};
}

Json json_of(const AdapterReport& report) {
  const auto list = [](const std::vector<AdapterReport::Note>& notes, const char* subject) {
    Json items = Json::array();
    for (const AdapterReport::Note& note : notes) items.push_back({{subject, note.name}, {"reason", note.reason}});
    return items;
  };
  return {{"modules_served", report.served},
          {"modules_served_whole", report.served_whole},
          {"modules_with_sass", report.with_sass},
          {"modules_with_shells", report.shells},
          {"kernels_deferred", report.deferred},
          {"nvrtc_served", report.nvrtc_served},
          {"nvrtc_passed_on", report.nvrtc_passed_on},
          {"left_to_driver", list(report.left, "module")},
          {"unreached", list(report.unreached, "library")},
          {"unknown_names", report.unknown_names},
          {"awaited_names", report.awaited_names},
          {"waited_seconds", report.waited.count()}};
}

Json json_of(const Status& status) {
  const Progress& progress = status.progress;
  Json json{
      {"schema", kSchemaVersion},
      {"ready", progress.ready != 0},
      {"done", progress.done != 0},
      {"paused", progress.paused != 0},
      {"cancelled", progress.cancelled != 0},
      {"fraction", progress.fraction},
      {"elapsed_seconds", progress.elapsed_seconds},
      {"eta_seconds", progress.eta_seconds},
      {"needed", json_of(progress.needed)},
      {"background", json_of(progress.background)},
      {"compiling", compiling_names(progress)},
      {"elsewhere", progress.elsewhere_count},
      {"compiled_after_ready", progress.compiled_after_ready},
      {"held_by", status.held_by},
      {"total_known", status.is_total_known},
      {"pid", process_id()},
      {"process_start", process_start(process_id()).value_or(0)},
      {"time", Seconds(std::chrono::system_clock::now().time_since_epoch()).count()},
  };
  if (status.adapter) json["adapter"] = json_of(*status.adapter);
  if (status.remote) json["remote"] = json_of(*status.remote);
  return json;
}

struct Metric {
  const char* name;  ///< A counter's ends in "_total".
  const char* key;   ///< In the status, as a JSON pointer. A "*" stands for each priority.
  const char* help;
};

// The counts of units are gauges, since a unit can move from the background to the needed work.
constexpr auto kMetrics = std::to_array<Metric>({
    {"ready", "/ready", "Whether the needed units are done, and none has failed."},
    {"done", "/done", "Whether nothing is left to do."},
    {"progress_ratio", "/fraction", "The share of the predicted work that is done."},
    {"elapsed_seconds", "/elapsed_seconds", "How long the present work has taken."},
    {"eta_seconds", "/eta_seconds", "How long the rest is predicted to take."},
    {"units", "/*/total", "Units that have been asked for."},
    {"units_done", "/*/done", "Units that are compiled, cached or failed."},
    {"units_cached", "/*/cached", "Units that came from a cache."},
    {"units_failed", "/*/failed", "Units that could not be compiled."},
    {"units_compiling", "/compiling", "Units that this process is compiling."},
    {"units_elsewhere", "/elsewhere", "Units that other processes are compiling for this one."},
    {"compiled_after_ready_total", "/compiled_after_ready",
     "Units that the program had to wait for after it was ready."},
    {"status_timestamp_seconds", "/time", "When this file was written."},
    {"modules_served_total", "/adapter/modules_served", "Modules that the adapter has compiled or found in a cache."},
    {"modules_served_whole_total", "/adapter/modules_served_whole", "Those of them that were not split."},
    {"modules_with_sass_total", "/adapter/modules_with_sass", "Modules that needed no compiler."},
    {"modules_with_shells_total", "/adapter/modules_with_shells",
     "Modules of CUDA 11 runtimes that kpack has reached."},
    {"kernels_deferred_total", "/adapter/kernels_deferred", "Kernels that the program has deferred handles for."},
    {"nvrtc_served_total", "/adapter/nvrtc_served", "Compiles of NVRTC programs that kpack has answered."},
    {"nvrtc_passed_on_total", "/adapter/nvrtc_passed_on", "Those that it has left to the program."},
    {"modules_left_to_driver_total", "/adapter/left_to_driver", "Modules that kpack could not serve."},
    {"libraries_unreached", "/adapter/unreached", "Libraries whose loads go past kpack."},
    {"unknown_names", "/adapter/unknown_names", "Names in the profile that match no kernel so far."},
    {"awaited_names", "/adapter/awaited_names", "Those of them that hold back readiness."},
    {"waited_seconds_total", "/adapter/waited_seconds", "How long the program's threads have waited for kpack."},
    {"remote_hits_total", "/remote/hits", "Entries that came from the remote cache."},
    {"remote_misses_total", "/remote/misses", "Entries that the remote cache did not have."},
    {"remote_uploads_total", "/remote/uploads", "Entries that the remote cache has taken."},
    {"remote_bad_signatures_total", "/remote/bad_signatures", "Remote entries that were damaged or wrongly signed."},
    {"remote_denials_total", "/remote/denials", "Exchanges that failed for their credentials."},
    {"remote_timeouts_total", "/remote/timeouts", "Exchanges that took too long."},
    {"remote_errors_total", "/remote/errors", "Exchanges that failed for any other reason."},
});

std::string sample_value(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? "1" : "0";
  return value.is_array() ? cat(value.size()) : value.dump();
}

}  // namespace

std::string status_json(const Status& status) {
  return json_of(status).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string status_metrics(const Status& status) {
  const Json json = json_of(status);
  std::string text;
  for (const Metric& metric : kMetrics) {
    const std::string name = cat("kpack_", metric.name);
    const bool is_by_priority = contains(metric.key, "*");
    std::string samples;
    for (const char* priority : {"needed", "background"}) {
      const Json::json_pointer key(replace_all(metric.key, "*", priority));
      if (!json.contains(key)) break;
      // A collector joins the files of all processes, and refuses two samples with the same labels.
      samples += cat(name, "{pid=\"", json["pid"].dump(), is_by_priority ? cat("\",priority=\"", priority) : "", "\"} ",
                     sample_value(json[key]), '\n');
      if (!is_by_priority) break;
    }
    if (samples.empty()) continue;
    text += cat("# HELP ", name, ' ', metric.help, "\n# TYPE ", name,
                name.ends_with("_total") ? " counter\n" : " gauge\n", samples);
  }
  return text;
}

}  // namespace kpk
