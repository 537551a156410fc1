#include "output.hpp"

#include <algorithm>
#include <iostream>

#include "commands.hpp"
#include "os/open_log.hpp"
#include "os/terminal.hpp"

namespace kpk::tool {
namespace {

bool was_told_to_be_quiet = false;

class StepBar : public ops::Steps::Listener {
 public:
  void on_step(const ops::Steps::Report& report) override {
    constexpr Seconds kWorthShowing{0.5};
    if (report.elapsed < kWorthShowing) return;
    const double fraction = static_cast<double>(report.done) / static_cast<double>(report.count);
    print_transient(cat("kpack: ", report.label, ' ', bar_of(fraction), "  ", report.done, '/', report.count, ", ",
                        format_duration(report.elapsed * (1 / fraction - 1)), " left"));
  }

  void on_end() override { print_transient(""); }
};

}  // namespace

void print(std::string_view line) { std::cout << printable_lines(line) << '\n'; }

void print_summary(std::string_view line) {
  if (!is_quiet()) print(line);
}

void be_quiet() { was_told_to_be_quiet = true; }

bool is_quiet() { return was_told_to_be_quiet; }

void print_json(const Json& json) { std::cout << json.dump(2, ' ', false, Json::error_handler_t::replace) << '\n'; }

void print_error(std::string_view message) {
  std::cout.flush();
  print_line(cat(has_colour(Stream::kError) ? "\x1b[1;31merror:\x1b[0m " : "error: ", printable_lines(message)));
}

void print_warning(const std::string& message) {
  static const Log log = open_log(user_settings().log_level);
  log.warn(message);
}

std::vector<std::string> print_errors(const std::vector<Error>& errors) {
  constexpr size_t kMostShown = 10;
  std::vector<std::string> messages;
  for (const Error& error : errors) {
    if (messages.size() < kMostShown) print_error(error.what());
    messages.emplace_back(error.what());
  }
  if (errors.size() > kMostShown) print_error(cat("and ", errors.size() - kMostShown, " more; --json lists them all"));
  return messages;
}

std::vector<std::string> print_omissions(const ops::Omissions& omissions) {
  for (const Error& error : omissions.missing) print_warning(error.what());
  std::vector<std::string> messages = print_errors(omissions.unread);
  if (!messages.empty()) print_error("repair what could not be read, or leave it out with --exclude");
  return messages;
}

void print_table(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += alignment[i] == 'r' ? cat("  ", padding, row[i]) : cat("  ", row[i], padding);
    }
    const std::string text = printable(line.substr(0, line.find_last_not_of(' ') + 1));
    std::cout << (has_colour(Stream::kOutput) ? replace_all(text, "  GAP (", "  \x1b[1;31mGAP\x1b[0m (") : text)
              << '\n';
  }
}

ops::Steps visible_steps() {
  static StepBar bar;
  const bool may_show = terminal_width() && user_settings().progress == ProgressStyle::kAuto;
  return ops::Steps(may_show ? &bar : nullptr);
}

}  // namespace kpk::tool
