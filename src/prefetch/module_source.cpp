#include "prefetch/module_source.hpp"

#include <algorithm>

#include "package/import.hpp"

namespace kpk {
namespace {

bool may_be_in(const Selector& line, const ModuleSource* source) {
  const std::string named = source_named_by(line);
  if (named == kInMemory) return source == nullptr;
  if (named.ends_with(".so"))
    return source != nullptr && (named == source->name() || glob_matches(named, source->name()));
  // A program may be renamed. What is left is no module at all, or one of a package.
  return !contains(line.module, "#") ||
         (source != nullptr && (source->is_program() || glob_matches(named, source->name())));
}

}  // namespace

std::string source_named_by(const Selector& line) { return stem_of(line.module.substr(0, line.module.find('#'))); }

Profile lines_for(const Profile& profile, const ModuleSource* source) {
  Profile lines;
  std::ranges::copy_if(profile, std::back_inserter(lines),
                       [&](const Selector& line) { return may_be_in(line, source); });
  return lines;
}

std::optional<size_t> named_module(const Selector& line, const ModuleSource& source) {
  const size_t mark = line.module.find('#');
  const uint64_t number = mark == std::string::npos ? 0 : parse_number(line.module.substr(mark + 1)).value_or(0);
  return number > 0 && number <= source.size() ? std::optional(number - 1) : std::nullopt;
}

}  // namespace kpk
