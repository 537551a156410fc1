#include "os/terminal.hpp"

#include <atomic>

#include "base/text.hpp"

namespace kpk {
namespace {

std::atomic<bool> transient_shown = false;

void emit(std::string_view line, bool transient) {
  if (!has_standard_error()) return;
  write_standard_error(cat(line, transient ? "" : "\n"), transient_shown.exchange(transient && !line.empty()));
}

}  // namespace

void print_line(std::string_view line) { emit(line, false); }

// A line that wraps could not be erased.
void print_transient(std::string_view line) { emit(line.substr(0, terminal_width().value_or(1) - 1), true); }

}  // namespace kpk
