#include "ops/audit.hpp"

#include <algorithm>

#include "ops/shared_libraries.hpp"
#include "ops/survey.hpp"
#include "ops/user_variables.hpp"
#include "package/format.hpp"

namespace kpk::ops {
namespace {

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

AuditResult audit(const AuditOptions& options, Settings settings, const Steps& steps) {
  settings.cache_disabled = true;
  Loader loader(settings);
  const SharedBytes file = map_file(options.file);
  Survey survey = survey_bytes(options.file, file, loader.log());
  std::vector<Module> own;
  std::vector<Module> packed;
  for (size_t i = 0; i < survey.places.size(); ++i)
    (survey.places[i].storage == Storage::kPackage ? packed : own).push_back(std::move(survey.contents.modules[i]));
  for (const std::string& path : options.packages)
    std::ranges::move(with_context(path, [&] { return read_package(map_file(path)); }).modules,
                      std::back_inserter(packed));
  index_modules(own, loader, steps);

  AuditResult result{.links_adapter = links_adapter(file.view), .variables_in_both = variables_in_both(own, packed)};
  for (const Module& module : own) {
    if (module.kernels.empty()) continue;
    result.kernels.insert(result.kernels.end(), module.kernels.begin(), module.kernels.end());
    for (const Image& image : module.images) result.images.insert(image.name());
  }
  return result;
}

}  // namespace kpk::ops
