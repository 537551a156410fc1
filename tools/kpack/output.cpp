#include "output.hpp"

#include <algorithm>
#include <iostream>

#include "loader/settings.hpp"
#include "os/conventions.hpp"
#include "os/paths.hpp"
#include "os/terminal.hpp"
#include "os/thread.hpp"

namespace kpk::tool {
namespace {

bool was_told_to_be_quiet = false;

}  // namespace

void print(std::string_view line) { std::cout << printable_lines(line) << '\n'; }

void print_summary(std::string_view line) {
  if (!is_quiet()) print(line);
}

void be_quiet() { was_told_to_be_quiet = true; }

bool is_quiet() { return was_told_to_be_quiet; }

std::string shell_word(std::string_view text) {
  const bool is_plain = std::ranges::all_of(
      text, [](char c) { return is_letter(c) || is_digit(c) || contains("_.+-,:@", {&c, 1}) || has_folder({&c, 1}); });
  if (is_plain) return std::string(text);
  if (!kHasPosixShell) return cat('"', printable(text), '"');  // No path on Windows holds one.
  return cat('\'', replace_all(printable(text), "'", "'\\''"), '\'');
}

void print_json(const Json& json) { std::cout << json.dump(2, ' ', false, Json::error_handler_t::replace) << '\n'; }

void print_error(std::string_view message) {
  std::cout.flush();
  print_line(cat(has_colour(Stream::kError) ? "\x1b[1;31merror:\x1b[0m " : "error: ", printable_lines(message)));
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

void in_steps(std::string_view label, size_t count, unsigned threads, const std::function<void(size_t)>& body) {
  constexpr Seconds kWorthShowing{0.5};
  const bool may_show = terminal_width() && read_settings(Settings::talkative()).progress == ProgressStyle::kAuto;
  const Clock::time_point start = Clock::now();
  std::atomic<size_t> done = 0;
  parallel_for(count, threads, [&](size_t i) {
    body(i);
    const double fraction = static_cast<double>(++done) / static_cast<double>(count);
    const Seconds elapsed = Clock::now() - start;
    if (!may_show || elapsed < kWorthShowing) return;
    print_transient(cat("kpack: ", label, ' ', bar_of(fraction), "  ", done.load(), '/', count, ", ",
                        format_duration(elapsed * (1 / fraction - 1)), " left"));
  });
  if (may_show) print_transient("");
}

}  // namespace kpk::tool
