#include "prefetch/guess.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/text.hpp"
#include "package/spelling.hpp"

namespace kpk {
namespace {

using Argument = Instance::Argument;
using Family = std::vector<size_t>;  // Places in the list of candidates.

// That a program which uses a template also uses it with one given argument changed, to whatever value.
constexpr double kOneChange = 0.6;
// That it uses another template with the very arguments of a kernel in use, as a kernel's helpers have them. It falls
// with the root of the number of such templates.
constexpr double kSameArguments = 0.5;
// That it uses a template of a module in use, if that has no other. It falls with the root of their number.
constexpr double kSameModule = 0.3;
// A start uses about this many templates, and no more than this part of all. Authors make many instances of the
// templates that matter, so a template's chance grows with the root of their number.
constexpr double kTemplatesInUse = 20;
constexpr double kMostPartInUse = 0.1;
// How much likelier an argument is once the program has used it in any template.
constexpr double kKnownArgument = 32;
// Below this, the chance of an instance is not worked out any further.
constexpr double kNegligible = 1e-4;

Argument parse_argument(std::string_view text) {
  const auto id = static_cast<uint32_t>(std::hash<std::string_view>()(text));
  if (text == "true" || text == "false") return {id, 0, Argument::Kind::kSwitch};
  // An enumerator is written as "(type)12". Related ones tend to be declared together.
  const std::optional<uint64_t> number = parse_number(text.substr(text.rfind(')') + 1));
  return {id, static_cast<uint32_t>(number.value_or(0)), number ? Argument::Kind::kNumber : Argument::Kind::kType};
}

bool has_same_arguments(const Instance& a, const Instance& b) {
  return !a.arguments.empty() && std::ranges::equal(a.arguments, b.arguments, {}, &Argument::id, &Argument::id);
}

class Estimator {
 public:
  Estimator(std::span<const Candidate> candidates, std::span<const Instance> used)
      : candidates_(candidates), used_(used), odds_(candidates.size()) {
    std::unordered_map<size_t, std::unordered_set<uint64_t>> families_by_module;
    for (size_t i = 0; i < candidates.size(); ++i) {
      families_[instance(i).family].push_back(i);
      if (candidates[i].is_module_in_use) families_by_module[candidates[i].module].insert(instance(i).family);
    }
    for (const auto& [module, families] : families_by_module)
      by_module_[module] = kSameModule / std::sqrt(static_cast<double>(families.size()));
    for (const Instance& each : used) {
      for (const Argument& argument : each.arguments) known_.insert(argument.id);
    }
  }

  std::vector<Odds> run() {
    double sum = 0;
    for (const auto& [id, family] : families_) sum += std::sqrt(static_cast<double>(family.size()));
    const double in_use = std::min(kTemplatesInUse, kMostPartInUse * static_cast<double>(families_.size()));
    for (const auto& [id, family] : families_)
      rate_as_strangers(family, std::min(in_use * std::sqrt(static_cast<double>(family.size())) / sum, 1.0));
    for (const Instance& each : used_) {
      if (const auto family = families_.find(each.family); family != families_.end())
        rate_as_siblings(family->second, each);
      rate_as_helpers(each);
    }
    return std::move(odds_);
  }

 private:
  const Instance& instance(size_t candidate) const { return *candidates_[candidate].instance; }

  void raise(size_t candidate, double chance) { odds_[candidate] = {std::max(odds_[candidate].chance, chance), true}; }

  /// The family's own chance is shared among its instances, and most goes to those whose arguments are known.
  void rate_as_strangers(const Family& family, double anywhere) {
    std::vector<double> weights;
    double sum = 0;
    for (const size_t member : family) sum += weights.emplace_back(weight_of(instance(member)));
    for (size_t i = 0; i < family.size(); ++i) {
      const Candidate& member = candidates_[family[i]];
      const double whole = member.is_module_in_use ? std::max(anywhere, by_module_[member.module]) : anywhere;
      odds_[family[i]].chance = whole * weights[i] / sum;
    }
  }

  double weight_of(const Instance& candidate) const {
    constexpr size_t kMostCounted = 16;  // So that no weight rounds to zero.
    std::vector<uint32_t> unknown;
    for (const Argument& argument : candidate.arguments) {
      const bool is_new = argument.kind != Argument::Kind::kSwitch && !known_.contains(argument.id);
      if (is_new && unknown.size() < kMostCounted && std::ranges::count(unknown, argument.id) == 0)
        unknown.push_back(argument.id);
    }
    return std::pow(kKnownArgument, -static_cast<double>(unknown.size()));
  }

  void rate_as_helpers(const Instance& used) {
    std::vector<size_t> helpers;
    for (size_t i = 0; i < candidates_.size(); ++i) {
      if (instance(i).family != used.family && has_same_arguments(instance(i), used)) helpers.push_back(i);
    }
    for (const size_t helper : helpers) raise(helper, kSameArguments / std::sqrt(static_cast<double>(helpers.size())));
  }

  /// Each argument that differs from those of `used` makes an instance less likely.
  void rate_as_siblings(const Family& family, const Instance& used) {
    std::vector<std::unordered_map<uint32_t, double>> shares;
    for (size_t place = 0; place < used.arguments.size(); ++place)
      shares.push_back(shares_of_alternatives(family, place, used.arguments[place]));
    for (const size_t member : family) {
      double chance = 1;
      // Nested templates repeat a type in many places, and changing it in all of them is one change.
      std::vector<std::pair<uint32_t, uint32_t>> changes;
      for (size_t place = 0; place < shares.size() && chance > kNegligible; ++place) {
        const Argument& now = instance(member).arguments.at(place);
        const std::pair change(used.arguments[place].id, now.id);
        if (change.first == change.second || std::ranges::count(changes, change) > 0) continue;
        if (now.kind != Argument::Kind::kSwitch) changes.push_back(change);
        chance *= kOneChange * shares[place][now.id];
      }
      raise(member, chance);
    }
  }

  /// If the argument in this place is not `used`: the chance of each value that the family has there, by its id.
  std::unordered_map<uint32_t, double> shares_of_alternatives(const Family& family, size_t place,
                                                              const Argument& used) const {
    std::map<std::pair<uint32_t, uint32_t>, Argument> values{{{used.number, used.id}, used}};  // Numbers in order.
    for (const size_t member : family) {
      const Argument& value = instance(member).arguments.at(place);
      values.try_emplace({value.number, value.id}, value);
    }
    const auto own_rank = std::distance(values.begin(), values.find({used.number, used.id}));
    std::unordered_map<uint32_t, double> shares;
    // Code often tries both values of a switch. Any other argument may well have no second value in use.
    double sum = used.kind == Argument::Kind::kSwitch ? 0 : 1;
    ptrdiff_t rank = 0;
    for (const auto& [key, value] : values) {
      const auto steps = static_cast<double>(std::abs(rank++ - own_rank));
      if (value.id == used.id) continue;
      const double nearness = value.kind == Argument::Kind::kNumber ? 1 / std::sqrt(steps) : 1;
      sum += shares[value.id] = nearness * (known_.contains(value.id) ? std::sqrt(kKnownArgument) : 1);
    }
    for (auto& [id, share] : shares) share /= sum;
    return shares;
  }

  const std::span<const Candidate> candidates_;
  const std::span<const Instance> used_;
  std::unordered_map<uint64_t, Family> families_;
  std::unordered_map<size_t, double> by_module_;  ///< The chance of each family of a module in use.
  std::unordered_set<uint32_t> known_;            ///< The arguments of the kernels in use.
  std::vector<Odds> odds_;
};

}  // namespace

Instance::Instance(std::string_view mangled) {
  const std::string written = comparable(short_name(mangled));
  const std::string_view name = parts_of(written).template_name;
  for (const std::string_view part : split(std::string_view(written).substr(name.size()), "<,>"))
    arguments.push_back(parse_argument(part));
  arguments.shrink_to_fit();
  family = std::hash<std::string_view>()(name) + arguments.size();
}

std::vector<Odds> estimate_odds(std::span<const Candidate> candidates, std::span<const Instance> used) {
  return Estimator(candidates, used).run();
}

}  // namespace kpk
