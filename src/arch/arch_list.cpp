#include "arch/arch_list.hpp"

#include <algorithm>

#include "support/error.hpp"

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

/// What nvcc 13 means by "all" and "all-major".
void add_all(ArchList& list, bool major_only) {
  for (const uint32_t number : {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121}) {
    if (!major_only || number == 75 || number % 10 == 0) list.sass.insert({number});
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
         "sm_86, compute_80, 90a, 86-real, 75-virtual or 8.6+PTX");
  }
  // CMake's bare "86" means both kinds of image; PyTorch's "8.6" means SASS alone.
  const bool bare = is_digit(name[0]) && !contains(name, ".") && !real;
  if (!is_virtual && !says_compute) list.sass.insert(*arch);
  if (is_virtual || says_compute || plus_ptx || bare) list.ptx.insert(*arch);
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
      add_entry(list, entry);
    }
  }
  return list;
}

Arch parse_device(std::string_view text) {
  const auto arch = parse_arch(text);
  if (!arch) fail(ErrorKind::kInvalidArgument, '\'', printable(text), "' is not a device; write it as sm_86 or 8.6");
  return {arch->number};
}

std::vector<Arch> parse_device_list(std::string_view text) {
  std::vector<Arch> devices;
  for (const std::string_view entry : entries_of(text)) {
    const Arch device = parse_device(entry);
    if (std::ranges::find(devices, device) == devices.end()) devices.push_back(device);
  }
  return devices;
}

}  // namespace kpk
