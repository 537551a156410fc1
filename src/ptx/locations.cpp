#include "ptx/locations.hpp"

#include <algorithm>

namespace kpk::ptx {
namespace {

constexpr size_t kLongestChain = 64;
constexpr uint64_t kWidestAccess = 32;

Location moved_by(Location place, std::optional<uint64_t> bytes) {
  return {place.root, place.offset && bytes ? std::optional(*place.offset + *bytes) : std::nullopt};
}

}  // namespace

Definitions::Definitions(const ControlFlow& code) : buckets_(code.size(), kNoEntry) {
  entries_.reserve(code.size());
  for (uint32_t i = 0; i < code.size(); ++i) {
    if (code.head(i).is_declaration() || code.head(i).is_branch() || code.head(i).opcode == "st") continue;
    const std::string_view result = code.first_operand(i);
    if (result.starts_with('[')) continue;
    visit_names(result, [&](std::string_view name) {
      uint32_t& first = buckets_[bucket_of(name)];
      entries_.push_back({name, i, first});
      first = static_cast<uint32_t>(entries_.size() - 1);
    });
  }
}

std::vector<uint32_t> Definitions::of(std::string_view name) const {
  std::vector<uint32_t> found;
  for (uint32_t at = buckets_[bucket_of(name)]; at != kNoEntry; at = entries_[at].next_in_bucket) {
    if (entries_[at].name == name) found.push_back(entries_[at].instruction);
  }
  return found;
}

Location Locations::of(std::string_view operand, size_t depth) {
  const Address address = read_address(operand);
  return address.base.empty() ? Location() : moved_by(of_name(address.base, depth), address.offset);
}

Location Locations::of_name(std::string_view name, size_t depth) {
  // A register that is made from itself finds the empty entry.
  if (const auto [known, is_new] = known_.try_emplace(name); !is_new || depth == kLongestChain) return known->second;
  const std::vector<uint32_t> definitions = definitions_.of(name);
  if (definitions.empty() && !name.starts_with('%')) return known_[name] = {name, 0};
  Location place;
  for (const uint32_t index : definitions) {
    const Location result = of_result(code_[index], depth + 1);
    if (result.root.empty()) continue;
    if (!place.root.empty() && place.root != result.root) return {};
    place = result;
  }
  if (definitions.size() > 1) place.offset.reset();
  return known_[name] = place;
}

Location Locations::of_result(const Instruction& instruction, size_t depth) {
  const std::string_view opcode = instruction.opcode;
  if (opcode == "ld" && instruction.has(".param")) {
    // What a call has returned is a parameter too, and is defined by that call.
    const bool is_kernels = definitions_.of(read_address(instruction.operand(1)).base).empty();
    return is_kernels ? Location{instruction.operand(1), 0} : Location();
  }
  if (opcode == "mov" || opcode == "cvta") return of(instruction.operand(1), depth);
  if (opcode == "mad") return moved_by(of(instruction.operand(3), depth), std::nullopt);
  if (opcode != "add") return {};
  const Location first = of(instruction.operand(1), depth);
  const Location second = of(instruction.operand(2), depth);
  if (second.root.empty()) return moved_by(first, parse_decimal(instruction.operand(2)));
  return first.root.empty() ? moved_by(second, std::nullopt) : Location();
}

void WrittenPlaces::add(const Location& place, uint64_t bytes) {
  if (place.root.empty() || !place.offset || bytes == 0 || bytes > kWidestAccess) {
    anywhere_in_.insert(place.root);
    return;
  }
  for (uint64_t i = 0; i < bytes; ++i) bytes_[place.root].insert(*place.offset + i);
}

bool WrittenPlaces::may_touch(const Location& place, uint64_t bytes) const {
  if (anywhere_in_.contains("") || anywhere_in_.contains(place.root)) return true;
  const auto written = bytes_.find(place.root);
  if (written == bytes_.end()) return false;
  const auto next = written->second.lower_bound(place.offset.value_or(0));
  return !place.offset || (next != written->second.end() && *next - *place.offset < bytes);
}

}  // namespace kpk::ptx
