#include "output.hpp"

#include <algorithm>
#include <iostream>

#include "support/terminal.hpp"

namespace kpk::tool {

void print(std::string_view line) { std::cout << line << '\n'; }

void print_json(const Json& json) { print(json.dump(2, ' ', false, Json::error_handler_t::replace)); }

void print_error(std::string_view message) {
  std::cout.flush();
  print_line(cat("error: ", message));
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
    print(printable(line.substr(0, line.find_last_not_of(' ') + 1)));
  }
}

}  // namespace kpk::tool
