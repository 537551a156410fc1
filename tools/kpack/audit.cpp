#include <algorithm>
#include <set>

#include "commands.hpp"
#include "output.hpp"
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

}  // namespace

int run(const AuditCommand& command) {
  const ops::AuditResult result = ops::audit(command, user_settings(), visible_steps());
  if (command.json) {
    print_json({{"kernels", result.kernels},
                {"images", result.images},
                {"links_adapter", result.links_adapter},
                {"variables_in_both", result.variables_in_both}});
  }
  if (!result.variables_in_both.empty()) {
    print_error(cat(
        printable(base_name(command.file)), " and its package each have their own copy of ",
        printable(join(result.variables_in_both, ", "), 400),
        ".\nThe program's own code, such as cudaMemcpyToSymbol, reaches one copy, and the package's kernels the other."
        "\nDeclare each variable only in the package's sources, and get its address from NAME::variables. If the "
        "copies need not agree, give kpack_add_package NO_AUDIT."));
    return kFailure;
  }
  if (result.kernels.empty() || result.links_adapter) return kSuccess;
  print_warning(
      cat(printable(base_name(command.file)), " keeps ", count_of(result.kernels.size(), "kernel"),
          " outside any package (", some_names(result.kernels), "), with the images ", join(result.images, ", "),
          ".\nHost code launches them itself, so on a GPU that they have no SASS for, the driver compiles them and the "
          "program stalls."
          "\nLink kpack::adapter into the program, or start it with 'kpack run', and kpack serves these too."));
  return kSuccess;
}

}  // namespace kpk::tool
