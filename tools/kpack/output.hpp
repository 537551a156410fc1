// Results go to standard output, and everything else to standard error.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace kpk::tool {

using Json = nlohmann::ordered_json;

void print(std::string_view line);
/// The line that closes a job which has succeeded. --quiet leaves it out.
void print_summary(std::string_view line);
void be_quiet();
bool is_quiet();
void print_json(const Json& json);
void print_error(std::string_view message);

/// Quoted for a shell, if it needs that.
std::string shell_word(std::string_view text);

/// Prints the first few, and counts the rest. Returns all of their messages.
std::vector<std::string> print_errors(const std::vector<Error>& errors);

using Row = std::vector<std::string>;
/// More modules than this that fare alike share a row.
constexpr size_t kMostAlikeRows = 8;

/// `alignment` has an 'l' or an 'r' for each column.
void print_table(const std::vector<Row>& rows, std::string_view alignment);

/// parallel_for(), with a bar on a terminal if it takes long.
void in_steps(std::string_view label, size_t count, unsigned threads, const std::function<void(size_t)>& body);

}  // namespace kpk::tool
