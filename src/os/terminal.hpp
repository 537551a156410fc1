// Standard error, shared between log lines and one line that is redrawn in place.
#pragma once

#include <optional>
#include <string_view>

namespace kpk {

/// False if the host has closed it, since descriptor 2 may then be one of the host's own files. Nothing is printed
/// then.
bool has_standard_error();

/// Empty unless standard error is a terminal that can redraw a line.
std::optional<unsigned> terminal_width();

/// For the next two. It bypasses stdio, whose lock and buffer belong to the host program.
void write_standard_error(std::string_view line, bool erases_line);

/// Writes a whole line at once, over any transient line.
void print_line(std::string_view line);

/// Shows as much of `line` as fits, until the next call of either function. An empty one just erases.
void print_transient(std::string_view line);

enum class Stream { kOutput, kError };
/// Whether it is a terminal, and NO_COLOR is not set.
bool has_colour(Stream stream);

}  // namespace kpk
