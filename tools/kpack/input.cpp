#include "input.hpp"

#include <algorithm>
#include <array>

#include "arch/arch_list.hpp"
#include "arch/catalogue.hpp"
#include "arch/compatibility.hpp"
#include "binary/cubin.hpp"
#include "loader/scans.hpp"
#include "output.hpp"
#include "package/format.hpp"
#include "package/pack.hpp"
#include "support/files.hpp"
#include "support/thread.hpp"

namespace kpk::tool {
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

void drop_useless_images(Module& module, const std::vector<Device>& devices, const Rules& rules) {
  const auto has_route = [&](const Device& device) {
    return choose_route(module, device, rules).route != Route::kNone;
  };
  if (devices.empty() || !std::ranges::all_of(devices, has_route)) return;
  std::erase_if(module.images, [&](const Image& image) {
    return std::ranges::all_of(
        devices, [&](const Device& device) { return why_not_image(module, image, device, rules).has_value(); });
  });
}

}  // namespace

Input::Input(const std::string& path, const Log& log, Use use) {
  const SharedBytes file = map_file(path);
  file_size = file.view.size();
  // By name too, so that a damaged package is called one.
  is_package = looks_like_package(file.view) || path.ends_with(".kpk");
  with_context(path, [&] {
    if (is_package) {
      contents = read_package(file);
      return;
    }
    if (path.ends_with(".cu")) fail(ErrorKind::kFormat, "it is source code; make a package of it with 'kpack build'");
    Import found = scan_file(file, base_name(path));
    if (use != Use::kIfItHasCode) found.require_code();
    if (use != Use::kWithOthers) found.link();
    pieces = std::move(found.pieces);
    lto_pieces = std::move(found.lto_pieces);
    for (const std::string& warning : found.warnings) log.warn(warning);
    contents.modules = std::move(found.modules);
    is_bare_image = found.is_bare_image;
    make_names_unique(contents.modules);
  });
}

unsigned scans_at_once(const std::vector<Module>& modules, const Budget& budget) {
  uint64_t largest = 1;
  for (const Module& module : modules) {
    for (const Image& image : module.images) largest = std::max(largest, scan_memory(image));
  }
  return static_cast<unsigned>(std::clamp<uint64_t>(budget.memory / largest, 1, budget.jobs));
}

Input read_indexed(const std::string& path, Engine& engine, const std::vector<Device>& devices) {
  Input input(path, engine.log());
  if (input.is_package) return input;
  std::vector<Module>& modules = input.contents.modules;
  in_steps("scanning", modules.size(), scans_at_once(modules, engine.settings().budget), [&](size_t i) {
    drop_useless_images(modules[i], devices, engine.settings().rules);
    index_module(modules[i], [&](const Image& image) { return engine.plan_for(image); });
  });
  return input;
}

std::vector<Device> assumed_devices(const DeviceFlags& flags) {
  if (flags.devices.empty()) return {};
  const uint32_t driver_version = flags.driver.empty() ? 0 : parse_driver_version(flags.driver);
  std::vector<Device> devices;
  for (const Arch arch : parse_device_list(flags.devices)) devices.push_back({arch, driver_version});
  return devices;
}

std::vector<Device> given_or_local_devices(const DeviceFlags& flags) {
  return flags.devices.empty() ? distinct_devices() : assumed_devices(flags);
}

void note_toolkits(Contents& contents, const std::vector<Device>& devices, unsigned jobs) {
  parallel_for(contents.modules.size(), jobs, [&](size_t i) {
    for (Image& image : contents.modules[i].images) {
      const auto matters = [&](const Device& device) {
        return device.driver_version != 0 && !why_not_sass(image.arch, device.arch);
      };
      if (image.kind != Image::Kind::kSass || image.version != 0 || !image.is_known() ||
          std::ranges::none_of(devices, matters))
        continue;
      image.version =
          with_context(printable(contents.modules[i].name), [&] { return read_cubin(image.code.read()).toolkit; });
    }
  });
}

}  // namespace kpk::tool
