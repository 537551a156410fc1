#include <algorithm>
#include <set>

#include "ops/shared_libraries.hpp"
#include "ops/survey.hpp"
#include "ops/user_variables.hpp"
#include "output.hpp"
#include "package/format.hpp"
#include "package/spelling.hpp"

namespace kpk::tool {
namespace {

/// The templates' names, each once: a library's kernels come in dozens of instances.
std::string some_names(const std::vector<std::string>& kernels) {
  constexpr size_t kMostShown = 3;
  std::set<std::string> names;
  for (const std::string& kernel : kernels) names.insert(printable(parts_of(short_name(kernel)).template_name, 100));
  const std::vector<std::string> shown(names.begin(), std::next(names.begin(), std::min(names.size(), kMostShown)));
  return join(shown, ", ") + (names.size() > kMostShown ? " and others" : "");
}

std::vector<std::string> variables_in_both(const std::vector<Module>& own, const std::vector<Module>& packed) {
  const auto names_in = [](const std::vector<Module>& modules) {
    std::set<std::string> names;
    for (const Module& module : modules) names.merge(user_variables(module));
    return names;
  };
  const std::set<std::string> own_names = names_in(own);
  std::vector<std::string> both;
  if (!own_names.empty()) std::ranges::set_intersection(own_names, names_in(packed), std::back_inserter(both));
  return both;
}

}  // namespace

int run(const AuditCommand& command) {
  Settings settings = read_settings(Settings::talkative());
  settings.cache_disabled = true;
  Loader loader(settings);
  const SharedBytes file = map_file(command.file);
  Survey survey = survey_bytes(command.file, file, loader.log());
  std::vector<Module> own;
  std::vector<Module> packed;
  for (size_t i = 0; i < survey.places.size(); ++i)
    (survey.places[i].storage == Storage::kPackage ? packed : own).push_back(std::move(survey.contents.modules[i]));
  for (const std::string& path : command.packages)
    std::ranges::move(with_context(path, [&] { return read_package(map_file(path)); }).modules,
                      std::back_inserter(packed));
  index_modules(own, loader);
  const std::vector<std::string> twice = variables_in_both(own, packed);
  std::vector<std::string> kernels;
  std::set<std::string> images;
  for (const Module& module : own) {
    kernels.insert(kernels.end(), module.kernels.begin(), module.kernels.end());
    for (const Image& image : module.images) {
      if (!module.kernels.empty()) images.insert(image.name());
    }
  }
  const bool has_adapter = names_library(file.view, "libkpack_adapter.so");
  if (command.json)
    print_json(
        {{"kernels", kernels}, {"images", images}, {"links_adapter", has_adapter}, {"variables_in_both", twice}});
  if (!twice.empty()) {
    print_error(cat(
        printable(base_name(command.file)), " and its package each have their own copy of ",
        printable(join(twice, ", "), 400),
        ".\nThe program's own code, such as cudaMemcpyToSymbol, reaches one copy, and the package's kernels the other."
        "\nDeclare each variable only in the package's sources, and get its address from NAME::variables. If the "
        "copies need not agree, give kpack_add_package NO_AUDIT."));
    return kFailure;
  }
  if (kernels.empty() || has_adapter) return kSuccess;
  loader.log().warn(
      printable(base_name(command.file)), " keeps ", count_of(kernels.size(), "kernel"), " outside any package (",
      some_names(kernels), "), with the images ", join(images, ", "),
      ".\nHost code launches them itself, so on a GPU that they have no SASS for, the driver compiles them and the "
      "program stalls."
      "\nLink kpack::adapter into the program, or start it with 'kpack run', and kpack serves these too.");
  return kSuccess;
}

}  // namespace kpk::tool
