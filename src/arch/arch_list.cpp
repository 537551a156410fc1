#include "arch/arch_list.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "arch/catalogue.hpp"
#include "base/error.hpp"

namespace kpk {
namespace {

std::vector<std::string_view> entries_of(std::string_view text) {
  auto entries = split(text, ",; \t\r\n\"'");
  if (entries.empty()) fail(ErrorKind::kInvalidArgument, "the architecture list is empty; write one such as sm_90");
  return entries;
}

bool consume_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

/// What nvcc 13.0 means by "all" and "all-major".
void add_all(ArchList& list, bool major_only) {
  for (const ArchFacts& facts : known_archs()) {
    const uint32_t number = facts.number;
    if (toolkit_targets(1300, {number}) && (!major_only || number == 75 || number % 10 == 0))
      list.sass.insert({number});
  }
  list.ptx.insert({120});
}

void add_entry(ArchList& list, std::string_view entry) {
  std::string_view name = entry;
  const bool real = consume_suffix(name, "-real");
  const bool is_virtual = !real && consume_suffix(name, "-virtual");
  const bool plus_ptx = !real && !is_virtual && consume_suffix(name, "+ptx");
  const bool says_compute = name.starts_with("compute");
  const auto arch = parse_arch(name);
  if (!arch || (real && says_compute)) {
    fail(ErrorKind::kInvalidArgument, '\'', printable(entry), "' is not an architecture; write entries such as ",
         "sm_86, compute_80, 90a, 86-real, 75-virtual, 8.6+PTX or Ampere");
  }
  // CMake's bare "86" means both kinds of image; PyTorch's "8.6" means SASS alone.
  const bool bare = is_digit(name[0]) && !contains(name, ".") && !real;
  if (!is_virtual && !says_compute) list.sass.insert(*arch);
  if (is_virtual || says_compute || plus_ptx || bare) list.ptx.insert(*arch);
}

/// What PyTorch means by the name of a generation, or else the entry itself.
std::string_view expand_generation(std::string_view entry) {
  constexpr auto kGenerations =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"kepler", "3.5+ptx"},
                                                                    {"kepler+tesla", "3.7"},
                                                                    {"maxwell", "5.0 5.2+ptx"},
                                                                    {"maxwell+tegra", "5.3"},
                                                                    {"pascal", "6.0 6.1+ptx"},
                                                                    {"volta", "7.0+ptx"},
                                                                    {"volta+tegra", "7.2"},
                                                                    {"turing", "7.5+ptx"},
                                                                    {"ampere", "8.0 8.6+ptx"},
                                                                    {"ampere+tegra", "8.7"},
                                                                    {"ada", "8.9+ptx"},
                                                                    {"hopper", "9.0+ptx"},
                                                                    {"blackwell", "10.0 10.3 12.0 12.1+ptx"},
                                                                    {"blackwell+tegra", "11.0"},
                                                                    {"rubin", "10.7+ptx"}});
  for (const auto& [name, entries] : kGenerations) {
    if (entry == name) return entries;
  }
  return entry;
}

}  // namespace

ArchList parse_arch_list(std::string_view text, const std::function<std::vector<Arch>()>& native) {
  std::string plain = lower(text);
  for (const char* loose : {" +", "+ "}) {
    while (contains(plain, loose)) plain = replace_all(plain, loose, "+");
  }
  ArchList list;
  for (const std::string_view entry : entries_of(plain)) {
    if (entry == "all" || entry == "all-major") {
      add_all(list, entry == "all-major");
    } else if (entry == "native") {
      for (const Arch arch : native()) list.sass.insert(arch);
    } else {
      for (const std::string_view each : split(expand_generation(entry), " ")) add_entry(list, each);
    }
  }
  return list;
}

Arch parse_device(std::string_view text) {
  std::optional<Arch> arch = parse_arch(text);
  if (!arch) arch = arch_of_product(text);
  if (!arch) {
    fail(ErrorKind::kInvalidArgument, '\'', printable(trim(text)),
         "' is not a device that kpack knows; write it as sm_86, 8.6 or \"RTX A4000\"");
  }
  return {arch->number};
}

std::vector<Arch> parse_device_list(std::string_view text) {
  std::vector<Arch> devices;
  const auto add = [&](std::string_view entry) {
    const Arch device = parse_device(entry);
    if (std::ranges::find(devices, device) == devices.end()) devices.push_back(device);
  };
  entries_of(text);  // Throws if there are none.
  for (const std::string_view group : split(text, ",;\r\n\"'")) {
    // Spaces separate entries too, except inside a product's name.
    std::string product;
    const auto end_product = [&] {
      if (!product.empty()) add(std::exchange(product, ""));
    };
    for (const std::string_view word : split(group, " \t")) {
      const auto arch = parse_arch(word);
      // In "GTX 980" the number is no architecture, and in "A100 H100" one product follows another.
      const bool is_arch = arch && (product.empty() || arch_of_product(product));
      const auto so_far = arch_of_product(product);
      if (is_arch || (so_far && arch_of_product(word) && arch_of_product(word) != so_far)) end_product();
      is_arch ? add(word) : void(product += cat(' ', word));
    }
    end_product();
  }
  return devices;
}

bool needs_arm_host(Arch device, std::string_view list) {
  constexpr auto kArmOnly = std::to_array<uint32_t>({53, 62, 72, 87, 101, 110, 121});
  const std::string names = replace_all(replace_all(lower(list), " ", ""), "-", "");
  const auto is_named = [&](std::string_view superchip) {
    return contains(names, superchip) && arch_of_product(superchip) == device;
  };
  return std::ranges::count(kArmOnly, device.number) > 0 || is_named("gh200") || is_named("gb200") ||
         is_named("gb300") || is_named("vr200");
}

}  // namespace kpk
