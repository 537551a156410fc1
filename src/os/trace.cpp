#include "os/trace.hpp"

#include <atomic>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "os/files.hpp"
#include "os/lock_file.hpp"
#include "os/mutex.hpp"
#include "os/process.hpp"
#include "os/thread.hpp"

namespace kpk {
namespace {

constexpr std::string_view kTraceEnd = "\n]}\n";

struct TraceFile {
  std::string path;
  bool has_failed = false;
  std::set<int> named_threads;
};

struct TraceFiles {
  const int process = process_id();
  Mutex mutex;
  std::map<std::string, TraceFile> by_path KPK_GUARDED_BY(mutex);
};

/// A forked child gets its own, since its parent may have held the lock. None is ever destroyed.
TraceFiles& trace_files() {
  static std::atomic<TraceFiles*> kept = nullptr;
  for (TraceFiles* known = kept;;) {
    if (known != nullptr && known->process == process_id()) return *known;
    auto own = std::make_unique<TraceFiles>();
    if (kept.compare_exchange_strong(known, own.get())) return *own.release();
  }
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

void Trace::write(const char* phase, std::string_view category, std::string_view name,
                  std::string_view outcome) const noexcept {
  try {
    nlohmann::ordered_json fields = nlohmann::ordered_json::object();
    if (!category.empty()) fields = {{"name", cat(category, ' ', name)}, {"cat", category}};
    if (!outcome.empty()) fields["args"]["outcome"] = outcome;
    std::string text = ",\n" + event_text(phase, std::move(fields));
    const std::string path = replace_all(path_, "%p", cat(process_id()));

    TraceFiles& files = trace_files();
    const Lock lock(files.mutex);
    const auto [entry, is_new] = files.by_path.try_emplace(path);
    TraceFile& file = entry->second;
    if (std::exchange(file.has_failed, true)) return;
    if (is_new) file.path = start_trace(path);
    if (file.named_threads.insert(thread_id()).second) text.insert(0, ",\n" + name_event("thread_name", thread_name()));
    replace_end(file.path, kTraceEnd.size(), cat(text, kTraceEnd));
    file.has_failed = false;
  } catch (const std::exception& error) {
    on_error_(error.what());
  }
}

}  // namespace kpk
