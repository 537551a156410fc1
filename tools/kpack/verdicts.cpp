#include "verdicts.hpp"

#include <algorithm>
#include <set>

namespace kpk::tool {
namespace {

using Badness = std::pair<ops::Outlook::Kind, double>;

std::string cell_of(const ops::LibraryVerdict& library) {
  using enum ops::Outlook::Kind;
  if (library.kind == kCannotRun) return "cannot run";
  if (library.kind == kUnknown) return "unknown";
  if (library.kind == kRunsAtOnce) return "runs";
  return library.seconds > 0 ? "stalls " + format_duration(Seconds(library.seconds)) : "compiles";
}

}  // namespace

void print_libraries(const ops::Survey& survey, const std::vector<ops::Verdict>& verdicts) {
  constexpr size_t kMostRows = 20;
  std::vector<Badness> badness(survey.files.size());
  std::map<std::string, Badness> of_packages;
  std::vector<size_t> notable;
  for (size_t file = 0; file < survey.files.size(); ++file) {
    for (const ops::Verdict& verdict : verdicts)
      badness[file] = std::max(badness[file], {verdict.libraries[file].kind, verdict.libraries[file].seconds});
    Badness& worst = of_packages[survey.files[file].package];
    worst = std::max(worst, badness[file]);
    if (badness[file].first != ops::Outlook::Kind::kRunsAtOnce) notable.push_back(file);
  }
  std::ranges::stable_sort(notable, std::greater(), [&](size_t file) {
    const std::string& package = survey.files[file].package;
    return std::tuple(package.empty() ? badness[file] : of_packages[package], package, badness[file]);
  });

  std::vector<Row> rows{{"package", "library"}};
  for (const ops::Verdict& verdict : verdicts) rows[0].push_back(verdict.gpu.name);
  for (const size_t number : std::span(notable).first(std::min(notable.size(), kMostRows))) {
    const ops::Survey::File& file = survey.files[number];
    Row& row = rows.emplace_back(file.package.empty() ? Row{"-", file.name}
                                                      : Row{file.package, std::string(base_name(file.name))});
    for (const ops::Verdict& verdict : verdicts) row.push_back(cell_of(verdict.libraries[number]));
  }
  if (!notable.empty()) print_table(rows, std::string(rows[0].size(), 'l'));
  if (notable.size() > kMostRows) print(cat("  and ", notable.size() - kMostRows, " more, which --json lists"));
  const size_t others = survey.files.size() - notable.size();
  if (others > 0)
    print(cat("  ", count_of(others, notable.empty() ? "file" : "other file"), " with CUDA code: no stall"));
}

void print_advice(const std::vector<ops::Verdict>& verdicts) {
  constexpr size_t kMostLines = 6;
  std::set<std::string> said;
  for (size_t file = 0; file < verdicts[0].libraries.size(); ++file) {
    // The newest GPU asks for the most.
    const ops::Verdict* newest = nullptr;
    for (const ops::Verdict& verdict : verdicts) {
      const bool is_newer = newest == nullptr || verdict.gpu.device.arch > newest->gpu.device.arch;
      if (is_newer && !verdict.libraries[file].advice.empty()) newest = &verdict;
    }
    if (newest != nullptr && said.size() < kMostLines && said.insert(newest->libraries[file].advice).second)
      print(newest->libraries[file].advice);
  }
}

const char* verdict_name(ops::Outlook::Kind kind) {
  using enum ops::Outlook::Kind;
  switch (kind) {
    case kRunsAtOnce:
      return "runs-at-once";
    case kStalls:
      return "stalls";
    case kCannotRun:
      return "cannot-run";
    case kUnknown:
      break;
  }
  return "unknown";
}

Json stall_json(const std::optional<ops::Stall>& stall) {
  if (!stall) return nullptr;
  return {{"least", stall->least}, {"likely", stall->likely}, {"most", stall->most}};
}

Json libraries_json(const ops::Survey& survey, const ops::Verdict& verdict) {
  std::vector<ops::LibraryVerdict> libraries = verdict.libraries;
  std::ranges::stable_sort(libraries, std::greater(),
                           [](const ops::Outlook& each) { return Badness(each.kind, each.seconds); });
  Json json = Json::array();
  for (const ops::LibraryVerdict& library : libraries) {
    json.push_back({{"file", survey.files[library.file].name},
                    {"package", survey.files[library.file].package},
                    {"verdict", verdict_name(library.kind)},
                    {"summary", library.summary},
                    {"advice", library.advice},
                    {"driver_seconds", stall_json(library.driver_stall)},
                    {"kpack_seconds", library.kpack_seconds},
                    {"modules_for_other_gpus", library.modules_for_other_gpus}});
  }
  return json;
}

}  // namespace kpk::tool
