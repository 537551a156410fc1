#include "progress/publisher.hpp"

#include <utility>

#include "os/files.hpp"
#include "os/terminal.hpp"
#include "progress/status_json.hpp"

namespace kpk {
namespace {

void write_report(const std::string& pattern, const std::string& text) {
  const std::string path = replace_all(pattern, "%p", cat(process_id()));
  const std::optional<std::string> file = follow_to_file(path);
  if (!file) {
    write_to_stream(path, text);
    return;
  }
  make_directories(parent_path(*file), Access::kDefault);
  replace_file(*file, text, Access::kDefault);
}

}  // namespace

bool Publisher::publish(const Status& status) {
  if (style_ == ProgressStyle::kJson) print_line(status_json(status));
  Output& output = output_.get();
  if (style_ == ProgressStyle::kAuto && !is_bar_hidden_) output.bar.show(status);
  const Lock lock(output.mutex);
  return write_files(output, status);
}

void Publisher::close_files(const Status& status) {
  Output& output = output_.get();
  const Lock lock(output.mutex);
  write_files(output, status);
  output.is_closed = true;
}

bool Publisher::write_files(Output& output, const Status& status) const {
  bool is_settled = true;
  const auto write = [&](const char* setting, const std::string& pattern, const auto& format)
                         KPK_REQUIRES(output.mutex) {
                           if (pattern.empty() || output.is_closed) return;
                           try {
                             write_report(pattern, format());
                           } catch (const Error& error) {
                             if (error.is_shortage()) is_settled = false;
                             if (!std::exchange(output.has_warned, true)) log_.warn("no ", setting, ": ", error.what());
                           }
                         };
  write("KPACK_METRICS_FILE", files_.metrics, [&] { return status_metrics(status); });
  write("KPACK_STATUS_FILE", files_.status, [&] { return status_json(status) + '\n'; });
  return is_settled;
}

}  // namespace kpk
