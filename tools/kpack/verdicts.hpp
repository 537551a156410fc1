// The screen that `explain` and `check` show for many libraries.
#pragma once

#include "ops/judge.hpp"
#include "output.hpp"

namespace kpk::tool {

/// A row for each library that does not simply run, by package and the worst first, with a column for each GPU.
void print_libraries(const ops::Survey& survey, const std::vector<ops::Verdict>& verdicts);

/// What to try before changing a library, once for each thing to say.
void print_advice(const std::vector<ops::Verdict>& verdicts);

const char* verdict_name(ops::Outlook::Kind kind);
Json stall_json(const std::optional<ops::Stall>& stall);
Json libraries_json(const ops::Survey& survey, const ops::Verdict& verdict);

}  // namespace kpk::tool
