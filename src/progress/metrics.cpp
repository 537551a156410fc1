#include "progress/metrics.hpp"

#include <array>
#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace kpk {
namespace {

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

std::string sample_value(const nlohmann::json& value) {
  if (value.is_boolean()) return value.get<bool>() ? "1" : "0";
  return value.is_array() ? cat(value.size()) : value.dump();
}

}  // namespace

std::string metrics_of(const std::string& status) {
  const auto json = nlohmann::json::parse(status);
  std::string text;
  for (const Metric& metric : kMetrics) {
    const std::string name = cat("kpack_", metric.name);
    const bool is_by_priority = contains(metric.key, "*");
    std::string samples;
    for (const char* priority : {"needed", "background"}) {
      const nlohmann::json::json_pointer key(replace_all(metric.key, "*", priority));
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
