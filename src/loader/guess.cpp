#include "loader/guess.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/compiler.hpp"
#include "package/spelling.hpp"
#include "support/text.hpp"

namespace kpk {
namespace {

// On threads, exit and fork wait for a running guess, so it may outlast the wanted unit by only this factor.
constexpr double kLongestGuess = 1.25;

// How many units to either side are looked at. Instances of a template stand together.
constexpr size_t kReach = 512;

// Distances. Launchers often prepare a kernel with and without its bounds check, and then a helper for it.
constexpr double kOtherSwitch = 1;
constexpr double kOtherTemplate = 1.5;
constexpr double kOtherNumber = 2;
constexpr double kOtherType = 4;

struct Instance {
  explicit Instance(std::string_view mangled) {
    const std::string written = comparable(short_name(mangled));
    name = parts_of(written).template_name;
    for (const std::string_view part : split(std::string_view(written).substr(name.size()), "<,>")) {
      arguments.emplace_back(part);
    }
  }

  std::string name;
  std::vector<std::string> arguments;
};

double argument_distance(const std::string& a, const std::string& b) {
  if (a == b) return 0;
  if (a == "true" || a == "false") return kOtherSwitch;
  const std::optional<uint64_t> x = parse_number(a);
  const std::optional<uint64_t> y = parse_number(b);
  if (!x || !y) return kOtherType;
  return kOtherNumber + std::abs(std::log2((static_cast<double>(*x) + 1) / (static_cast<double>(*y) + 1)));
}

/// Empty for kernels that have nothing to do with each other.
std::optional<double> distance(const Instance& a, const Instance& b) {
  if (a.arguments.empty() || a.arguments.size() != b.arguments.size()) return std::nullopt;
  if (a.name != b.name) return a.arguments == b.arguments ? std::optional(kOtherTemplate) : std::nullopt;
  double sum = 0;
  for (size_t i = 0; i < a.arguments.size(); ++i) sum += argument_distance(a.arguments[i], b.arguments[i]);
  return sum;
}

double seconds_for(const ptx::Unit& unit) { return predict_seconds(unit.instructions, unit.kernels.size()); }

}  // namespace

std::vector<size_t> guess_units(const ptx::Plan& plan, size_t wanted, std::string_view name, size_t most) {
  if (most == 0) return {};
  const Instance instance(name);
  std::multimap<double, size_t> ranked;
  for (size_t i = wanted - std::min(wanted, kReach); i < std::min(wanted + kReach, plan.units.size()); ++i) {
    if (i == wanted || seconds_for(plan.units[i]) > kLongestGuess * seconds_for(plan.units[wanted])) continue;
    for (const std::string& kernel : plan.units[i].kernels) {
      if (const std::optional<double> apart = distance(instance, Instance(kernel))) ranked.emplace(*apart, i);
    }
  }
  std::vector<size_t> units;
  for (const auto& [apart, unit] : ranked) {
    if (units.size() < most && std::ranges::count(units, unit) == 0) units.push_back(unit);
  }
  return units;
}

}  // namespace kpk
