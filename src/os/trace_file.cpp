#include "os/trace_file.hpp"

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "os/files.hpp"
#include "os/lock_file.hpp"
#include "os/mutex.hpp"
#include "os/per_process.hpp"
#include "os/thread.hpp"

namespace kpk {
namespace {

constexpr std::string_view kTraceEnd = "\n]}\n";

struct OpenTrace {
  std::string path;  ///< Empty until the file has been started.
  bool has_failed = false;
  std::set<int> named_threads;
};

struct OpenTraces {
  Mutex mutex;
  std::map<std::string, OpenTrace> by_path KPK_GUARDED_BY(mutex);
};

OpenTraces& open_traces() {
  static auto* const traces = new PerProcess<OpenTraces>;  // Static destructors may still write.
  return traces->get();
}

std::string event_text(const char* phase, nlohmann::ordered_json fields) {
  // The clock counts from the machine's start, so the traces of several processes line up.
  const std::chrono::duration<double, std::micro> now = Clock::now().time_since_epoch();
  fields.update({{"ph", phase}, {"pid", process_id()}, {"tid", thread_id()}, {"ts", now.count()}});
  return fields.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string name_event(const char* what, const std::string& name) {
  return event_text("M", {{"name", what}, {"args", {{"name", name}}}});
}

/// A trace's first line names the process that writes it.
bool is_still_written(std::string_view trace) {
  const std::string_view first = trace.substr(0, trace.find('\n'));
  const auto head = nlohmann::json::parse(cat(first, "]}"), nullptr, false);
  if (!head.is_object() || !head.contains("writer")) return false;
  const std::vector<std::string_view> words = head["writer"].is_string()
                                                  ? split(head["writer"].get_ref<const std::string&>(), " ")
                                                  : std::vector<std::string_view>();
  if (words.size() != 2) return false;
  const auto process = static_cast<int>(parse_number(words[0]).value_or(0));
  return process != process_id() && process_start(process) && process_start(process) == parse_number(words[1]);
}

/// Returns the file's path. That is "NAME.PID.json" if another process, such as the parent, is writing "NAME.json".
std::string start_trace(const std::string& given) {
  std::string path = file_to_replace(given);
  make_directories(parent_path(path), Access::kDefault);
  const std::string empty = cat(R"({"writer": ")", process_id(), ' ', process_start(process_id()).value_or(0),
                                "\", \"traceEvents\": [\n", name_event("process_name", program_identity()), kTraceEnd);
  const std::unique_ptr<LockFile> file = LockFile::open(path, Access::kDefault);
  if (!file) require_free_descriptor();
  if (!file) fail(ErrorKind::kIo, "cannot open ", path, " for writing");
  // The lock settles it between processes that start together.
  if (file->try_lock(0, 1) != LockFile::Outcome::kBusy && !is_still_written(file->read())) {
    file->write(empty);
    return path;
  }
  const size_t suffix = path.ends_with(".json") ? path.rfind('.') : path.size();
  std::string own = cat(path.substr(0, suffix), '.', process_id(), path.substr(suffix));
  replace_file(own, empty, Access::kDefault);
  return own;
}

}  // namespace

void TraceFile::write(const char* phase, std::string_view category, std::string_view name,
                      std::string_view outcome) const noexcept {
  try {
    nlohmann::ordered_json fields = nlohmann::ordered_json::object();
    if (!category.empty()) fields = {{"name", cat(category, ' ', name)}, {"cat", category}};
    if (!outcome.empty()) fields["args"]["outcome"] = outcome;
    std::string text = ",\n" + event_text(phase, std::move(fields));
    const std::string path = replace_all(path_, "%p", cat(process_id()));

    OpenTraces& traces = open_traces();
    const Lock lock(traces.mutex);
    OpenTrace& file = traces.by_path[path];
    if (file.has_failed) return;
    try {
      if (file.path.empty()) file.path = start_trace(path);
      if (!file.named_threads.contains(thread_id())) text.insert(0, ",\n" + name_event("thread_name", thread_name()));
      replace_end(file.path, kTraceEnd.size(), cat(text, kTraceEnd));
      file.named_threads.insert(thread_id());
    } catch (const Error& error) {
      file.has_failed = !error.is_shortage();
      if (file.has_failed) throw;
    }
  } catch (const std::exception& error) {
    on_error_(error.what());
  }
}

}  // namespace kpk
