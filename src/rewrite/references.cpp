#include "rewrite/references.hpp"

#include <array>

#include "binary/fatbin.hpp"
#include "os/mapping.hpp"
#include "package/import.hpp"

namespace kpk {
namespace {

/// Calls `visit` with every `step`th offset, and takes what has been read out of memory as it goes.
template <class Visit>
void walk(const SharedBytes& bytes, size_t first, size_t step, size_t width, const Visit& visit) {
  constexpr size_t kWindow = size_t{16} << 20;
  for (size_t at = first; at + width <= bytes.view.size();) {
    const std::string_view window = bytes.view.substr(at, kWindow);
    const size_t end = std::min(at + kWindow, bytes.view.size() - width + 1);
    for (; at < end; at += step) visit(at);
    release_pages({window, bytes.owner});
  }
}

uint64_t sign_extend(uint64_t value, unsigned bits) {
  const uint64_t sign = uint64_t{1} << (bits - 1);
  return (value ^ sign) - sign;
}

/// NVIDIA's libraries have such fatbins left over from a device link, and nothing leads to them.
bool holds_no_code(std::string_view fatbin) {
  try {
    return is_link_stub(images_of(read_fatbin(fatbin), nullptr));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

References::References(std::span<const Site> sites, std::string_view section, uint64_t address)
    : address_(address), size_(section.size()) {
  for (const Site& site : sites) fatbins_.try_emplace(offset_in(section, site.fatbin));
}

void References::add_wrapper(uint64_t target, bool is_link, uint64_t pointer, std::optional<uint64_t> addend) {
  const auto found = fatbins_.find(target - address_);
  if (found == fatbins_.end()) {
    add_other(target);
    return;
  }
  found->second.is_wrapped = true;
  found->second.is_link = is_link;
  wrappers_.push_back({found->first, pointer, addend});
}

void References::add_other(uint64_t target) {
  if (target - address_ >= size_) return;
  const auto after = fatbins_.upper_bound(target - address_);
  if (after != fatbins_.begin()) std::prev(after)->second.has_others = true;
}

void References::add_candidate(uint64_t target) {
  if (target - address_ < size_ && fatbins_.contains(target - address_)) add_other(target);
}

void References::search_pointers(const SharedBytes& data, uint64_t address) {
  walk(data, -address % 8, 8, 8, [&](size_t at) { add_candidate(read_at<uint64_t>(data.view, at)); });
}

void References::search_x86_code(const SharedBytes& code, uint64_t address, bool is_fixed) {
  walk(code, 0, 1, 6, [&](size_t at) {
    const auto opcode = static_cast<uint8_t>(code.view[at]);
    const auto operand = static_cast<uint8_t>(code.view[at + 1]);
    // lea REGISTER, [rip + OFFSET]
    if (opcode == 0x8d && (operand & 0xc7) == 0x05)
      add_candidate(address + at + 6 + sign_extend(read_at<uint32_t>(code.view, at + 2), 32));
    if (!is_fixed) return;
    // The two forms of mov REGISTER, ADDRESS.
    if ((opcode & 0xf8) == 0xb8) add_candidate(read_at<uint32_t>(code.view, at + 1));
    if (opcode == 0xc7 && (operand & 0xf8) == 0xc0) add_candidate(read_at<uint32_t>(code.view, at + 2));
  });
}

void References::search_arm_code(const SharedBytes& code, uint64_t address) {
  std::array<uint64_t, 32> pages{};  // What the last adrp put into each register.
  walk(code, 0, 4, 4, [&](size_t at) {
    const auto word = read_at<uint32_t>(code.view, at);
    const uint64_t offset = sign_extend((word >> 5 & 0x7ffff) << 2 | (word >> 29 & 3), 21);
    if ((word & 0x9f000000) == 0x10000000) add_candidate(address + at + offset);                         // adr
    if ((word & 0x9f000000) == 0x90000000) pages[word & 31] = (((address + at) >> 12) + offset) << 12;   // adrp
    if ((word & 0xffc00000) == 0x91000000) add_candidate(pages[word >> 5 & 31] + (word >> 10 & 0xfff));  // add
  });
}

void References::judge(std::span<Site> sites) const {
  auto site = sites.begin();
  for (const auto& [offset, uses] : fatbins_) {
    site->can_move = (uses.is_wrapped || holds_no_code(site->fatbin)) && !uses.has_others;
    if (uses.is_link) site->role = Site::Role::kLink;
    ++site;
  }
}

std::vector<std::pair<uint64_t, bool>> find_wrappers(std::string_view section) {
  std::vector<std::pair<uint64_t, bool>> wrappers;
  for (uint64_t at = 0; at + sizeof(FatbinWrapper) <= section.size(); at += 8) {
    const auto wrapper = read_at<FatbinWrapper>(section, at);
    if (wrapper.magic == FatbinWrapper::kMagic) wrappers.emplace_back(at, wrapper.version == FatbinWrapper::kLinked);
  }
  return wrappers;
}

}  // namespace kpk
