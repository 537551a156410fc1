#include <set>

#include "arch/arch_list.hpp"
#include "arch/catalogue.hpp"
#include "arch/compatibility.hpp"
#include "commands.hpp"
#include "output.hpp"
#include "package/module.hpp"

namespace kpk::tool {
namespace {

/// Every name that an image can have, the newest first.
std::set<Arch, std::greater<>> image_archs(Arch device) {
  std::set<Arch, std::greater<>> archs;
  const auto add = [&](uint32_t number) {
    for (const char* suffix : {"", "f", "a"}) {
      if (const std::optional<Arch> arch = parse_arch(cat("sm_", number, suffix))) archs.insert(*arch);
    }
  };
  add(device.number);
  for (const ArchFacts& facts : known_archs()) add(facts.number);
  return archs;
}

}  // namespace

int run(const ArchCommand& command) {
  const Arch device = parse_device(join(command.words, " "));
  const ArchFacts* const facts = find_arch(device.number);
  std::vector<std::string> sass;
  std::vector<std::string> ptx;
  for (const Arch arch : image_archs(device)) {
    if (!why_not_sass(arch, device)) sass.push_back(arch.sm_name());
    if (!why_not_ptx(arch, device)) ptx.push_back(arch.compute_name());
  }
  const std::string capability = cat(device.generation(), '.', device.number % 10);
  const auto version = [](uint32_t toolkit) { return toolkit != 0 ? Json(format_version(toolkit)) : Json(); };
  if (command.json) {
    print_json({{"arch", device.sm_name()},
                {"compute_capability", capability},
                {"generation", facts != nullptr ? Json(facts->generation) : Json()},
                {"first_toolkit", version(facts != nullptr ? facts->first_toolkit : 0)},
                {"last_toolkit", version(facts != nullptr ? facts->last_toolkit : 0)},
                {"sass", sass},
                {"ptx", ptx}});
    return kSuccess;
  }
  print(cat(device.sm_name(), ": compute capability ", capability, ", ",
            facts != nullptr ? facts->generation : "unknown to this kpack, so the general rules apply"));
  std::vector<Row> rows;
  if (facts != nullptr) {
    rows.push_back(
        {"Toolkits", cat("CUDA ", format_version(facts->first_toolkit),
                         facts->last_toolkit != 0 ? " to " + format_version(facts->last_toolkit) : " and later")});
    if (!facts->products.empty())
      rows.push_back({"Products", replace_all(replace_all(facts->products, ",", ", "), "*", "x")});
  }
  rows.push_back({"Runs SASS", join(sass, " ")});
  rows.push_back({"Compiles PTX", join(ptx, " ")});
  print_table(rows, "ll");
  return kSuccess;
}

}  // namespace kpk::tool
