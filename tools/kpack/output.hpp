// Results go to standard output, and everything else to standard error.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "ops/steps.hpp"
#include "ops/survey.hpp"

namespace kpk::tool {

using Json = nlohmann::ordered_json;

void print(std::string_view line);
/// The line that closes a job which has succeeded. --quiet leaves it out.
void print_summary(std::string_view line);
void be_quiet();
bool is_quiet();
void print_json(const Json& json);
void print_error(std::string_view message);

/// As the log has it, so KPACK_LOG applies.
void print_warning(const std::string& message);

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

/// Prints the first few, and counts the rest. Returns all of their messages.
std::vector<std::string> print_errors(const std::vector<Error>& errors);

/// Warns of the missing libraries, and prints the unread files as errors. Returns the messages of the latter.
std::vector<std::string> print_omissions(const ops::Omissions& omissions);

using Row = std::vector<std::string>;
/// More modules than this that fare alike share a row.
constexpr size_t kMostAlikeRows = 8;

/// `alignment` has an 'l' or an 'r' for each column.
void print_table(const std::vector<Row>& rows, std::string_view alignment);

/// They show a bar on a terminal if they take long.
ops::Steps visible_steps();

}  // namespace kpk::tool
