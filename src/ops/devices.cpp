#include "ops/devices.hpp"

#include <algorithm>

#include "arch/arch_list.hpp"
#include "arch/catalogue.hpp"

namespace kpk::ops {
namespace {

uint32_t parse_driver_version(std::string_view text) {
  const std::vector<std::string_view> parts = split(trim(text), ".");
  const uint64_t first = parts.empty() ? 0 : parse_number(parts[0]).value_or(0);
  const uint64_t second = parts.size() < 2 ? 0 : parse_number(parts[1]).value_or(UINT64_MAX);
  if (first >= 10 && first < 100 && second < 100) return static_cast<uint32_t>(first * 100 + second);
  if (const std::optional<uint32_t> cuda = first < 1000 ? cuda_of_driver(first) : std::nullopt) return *cuda;
  fail(ErrorKind::kInvalidArgument, '\'', printable(text),
       "' is not a driver version; write its CUDA version, such as 12.4, or its own, such as 550.54");
}

/// Empty unless the word is "all" or a generation. Architectures that no product has are left out.
std::vector<Arch> archs_of_group(const std::string& word, uint32_t driver_version, const Rules& rules) {
  std::vector<Arch> archs;
  for (const ArchFacts& facts : known_archs()) {
    if (facts.products.empty() || (word != "all" && word != lower(facts.generation))) continue;
    const Device device{{facts.number}, driver_version == 0 ? 0 : std::max(driver_version, facts.first_toolkit)};
    if (word != "all" || find_compiler(oldest_ptx(), device, rules) != nullptr) archs.push_back(device.arch);
  }
  return archs;
}

/// One entry between commas, which may still list several GPUs.
std::vector<Gpu> gpus_of_entry(std::string_view entry, std::string_view usual_driver, const Rules& rules) {
  const size_t at = entry.find('@');
  const std::string name(trim(entry.substr(0, at)));
  const std::string driver(trim(at == std::string_view::npos ? usual_driver : entry.substr(at + 1)));
  const uint32_t version = driver.empty() ? 0 : parse_driver_version(driver);
  const std::vector<Arch> group = archs_of_group(lower(name), version, rules);
  const std::vector<Arch> archs = group.empty() ? parse_device_list(name) : group;
  std::vector<Gpu> gpus;
  for (const Arch arch : archs) {
    gpus.push_back({.device = {arch, version},
                    .name = archs.size() == 1 ? printable(name) : arch.sm_name(),
                    .driver = driver,
                    .needs_arm_host = needs_arm_host(arch, name),
                    .is_implied = !group.empty()});
  }
  return gpus;
}

}  // namespace

const Image& oldest_ptx() {
  static const Image image{.kind = Image::Kind::kPtx, .arch = {35}};
  return image;
}

std::vector<Gpu> named_gpus(const DeviceFlags& flags, const Rules& rules) {
  std::vector<Gpu> gpus;
  for (const std::string_view entry : split(flags.devices, ",;\r\n\"'")) {
    for (Gpu& gpu : trim(entry).empty() ? std::vector<Gpu>() : gpus_of_entry(entry, flags.driver, rules)) {
      const auto same = std::ranges::find_if(gpus, [&](const Gpu& known) {
        return known.device.arch == gpu.device.arch && known.device.driver_version == gpu.device.driver_version &&
               known.needs_arm_host == gpu.needs_arm_host;
      });
      if (same == gpus.end()) {
        gpus.push_back(std::move(gpu));
      } else if (same->is_implied) {
        *same = std::move(gpu);
      }
    }
  }
  if (gpus.empty() && !flags.devices.empty())
    fail(ErrorKind::kInvalidArgument, "--device is empty; list the GPUs, as in sm_80,sm_90");
  return gpus;
}

std::vector<Gpu> named_or_local_gpus(const DeviceFlags& flags, const Rules& rules) {
  if (!flags.devices.empty()) return named_gpus(flags, rules);
  std::vector<Gpu> gpus;
  for (const Device& device : distinct_devices())
    gpus.push_back({.device = device, .name = device.describe(), .needs_arm_host = needs_arm_host(device.arch, "")});
  return gpus;
}

void raise_drivers(std::vector<Gpu>& gpus) {
  const auto first_driver = [](const Gpu& gpu) { return first_toolkit(gpu.device.arch).value_or(0); };
  const auto suits = [&](const Gpu& gpu) { return gpu.device.driver_version >= first_driver(gpu); };
  if (std::ranges::none_of(gpus, suits)) return;  // The driver is then a mistake, or unknown.
  for (Gpu& gpu : gpus) {
    if (gpu.device.driver_version != 0 && !suits(gpu)) gpu.device.driver_version = first_driver(gpu);
  }
}

std::vector<Device> devices_of(const std::vector<Gpu>& gpus) {
  std::vector<Device> devices;
  for (const Gpu& gpu : gpus) devices.push_back(gpu.device);
  return devices;
}

}  // namespace kpk::ops
