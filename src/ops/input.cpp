#include "ops/input.hpp"

#include <elf.h>

#include <algorithm>
#include <array>

#include "arch/catalogue.hpp"
#include "arch/compatibility.hpp"
#include "binary/archive.hpp"
#include "binary/cubin.hpp"
#include "binary/elf.hpp"
#include "binary/pe.hpp"
#include "ops/link.hpp"
#include "os/files.hpp"
#include "os/thread.hpp"
#include "package/embedded.hpp"
#include "package/format.hpp"
#include "package/pack.hpp"
#include "prefetch/scans.hpp"

namespace kpk::ops {
namespace {

/// A device link of these pieces will have SASS wherever all of them do. The first piece's images stand for that.
std::vector<Image> sass_once_linked(const std::vector<Module>& pieces) {
  if (pieces.empty()) return {};
  const std::set<Arch> shared = shared_sass(pieces);
  std::vector<Image> images = pieces[0].images;
  std::erase_if(images, [&](const Image& image) { return image.is_ptx() || !shared.contains(image.arch); });
  return images;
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

Host host_of(std::string_view file) {
  constexpr uint16_t kWindowsX86 = 0x8664;
  if (looks_like_archive(file)) {
    for (const ArchiveMember& member : read_archive(file)) {
      if (looks_like_elf(member.data)) return host_of(member.data);
    }
  }
  const bool is_x86 = looks_like_elf(file)
                          ? ElfFile(file).machine() == EM_X86_64
                          : looks_like_pe(file) && read_at<uint16_t>(file, find_pe_header(file) + 4) == kWindowsX86;
  return is_x86 ? Host::kX86 : Host::kAny;
}

Input::Input(const std::string& path, const Log& log, Use use) : Input(path, map_file(path), log, use) {}

Input::Input(const std::string& path, const SharedBytes& file, const Log& log, Use use) : file_size(file.view.size()) {
  // By name too, so that a damaged package is called one.
  is_package = looks_like_package(file.view) || path.ends_with(".kpk");
  const std::string_view name = base_name(std::string_view(path).substr(path.rfind('!') + 1));
  with_context(path, [&] {
    if (is_package) {
      contents = read_package(file);
      storage.resize(contents.modules.size(), Storage::kPackage);
      return;
    }
    if (path.ends_with(".cu")) fail(ErrorKind::kFormat, "it is source code; make a package of it with 'kpack build'");
    Import found = scan_file(file, name);
    if (use != Use::kSurvey) found.require_code();
    const std::vector<Image> sass = use == Use::kSurvey ? sass_once_linked(found.pieces) : std::vector<Image>();
    if (use != Use::kWithOthers) found.link();
    for (const Image& image : sass) found.modules.back().images.push_back(image);
    pieces = std::move(found.pieces);
    lto_pieces = std::move(found.lto_pieces);
    warnings = std::move(found.warnings);
    for (const std::string& warning : warnings) log.warn(warning);
    contents.modules = std::move(found.modules);
    is_bare_image = found.is_bare_image;
    storage.resize(contents.modules.size(), is_bare_image ? Storage::kBare : Storage::kFatbin);
    host = host_of(file.view);
    if (use == Use::kSurvey && !is_bare_image && !looks_like_fatbin(file.view)) add_embedded(file, name);
    make_names_unique(contents.modules);
  });
}

void Input::add_embedded(const SharedBytes& file, std::string_view name) {
  size_t count = 0;
  for (const Embedded& code : find_embedded(file)) {
    Contents more = read_embedded(code, file, cat(stem_of(name), "#data", ++count));
    std::ranges::move(more.modules, std::back_inserter(contents.modules));
    contents.profile += more.profile;
    const Storage foreign = code.kind == Embedded::Kind::kFatbin ? Storage::kDataFatbin : Storage::kBare;
    storage.resize(contents.modules.size(), code.kind == Embedded::Kind::kPackage ? Storage::kPackage : foreign);
  }
}

bool may_hold_code(std::string_view path, std::string_view start) {
  constexpr uint64_t kPeHeaderPointer = 0x3c;
  constexpr uint32_t kFurthestPeHeader = 4096;
  if (looks_like_pe(start) && start.size() >= kPeHeaderPointer + 4) {
    const auto header = read_at<uint32_t>(start, kPeHeaderPointer);
    return header < start.size() ? start.substr(header).starts_with("PE") : header < kFurthestPeHeader;
  }
  // CUDA has no 32-bit or big-endian hosts, and a thin archive only names files.
  return start.starts_with(ELFMAG "\2\1") || start.starts_with("!<arch>\n") || looks_like_fatbin(start) ||
         looks_like_package(start) || path.ends_with(".kpk") || (path.ends_with(".ptx") && !start.empty());
}

bool is_rewritable(std::string_view file) {
  return looks_like_fatbin(file) || looks_like_archive(file) || looks_like_pe(file) ||
         (looks_like_elf(file) && !looks_like_cubin(file));
}

unsigned scans_at_once(const std::vector<Module>& modules, const Budget& budget) {
  uint64_t largest = 1;
  for (const Module& module : modules) {
    for (const Image& image : module.images) largest = std::max(largest, scan_memory(image));
  }
  return static_cast<unsigned>(std::clamp<uint64_t>(budget.memory / largest, 1, budget.jobs));
}

void index_modules(std::vector<Module>& modules, Loader& loader, const Steps& steps,
                   const std::vector<Device>& devices) {
  steps.run("scanning", modules.size(), scans_at_once(modules, loader.settings().budget), [&](size_t i) {
    if (modules[i].images.empty() || modules[i].images[0].code.checksum) return;  // It is from a package.
    drop_useless_images(modules[i], devices, loader.settings().rules);
    index_module(modules[i], [&](const Image& image) { return loader.plan_for(image); });
  });
}

void note_toolkits(std::span<Module> modules, const std::vector<Device>& devices) {
  // One toolkit builds a whole library, and reading all the thousands of cubins in some would take many seconds. Those
  // that `kpack retarget` has added are most often compressed in another way.
  constexpr size_t kMostRead = 64;
  std::map<std::pair<Arch, Encoding>, uint32_t> known;
  for (Module& module : modules) {
    for (Image& image : module.images) {
      const auto matters = [&](const Device& device) {
        return !driver_loads(kNewestToolkit, device) && !why_not_sass(image.arch, device.arch);
      };
      if (image.kind != Image::Kind::kSass || image.version != 0 || !image.is_known()) continue;
      if (std::ranges::none_of(devices, matters)) continue;
      uint32_t& toolkit = known[{image.arch, image.code.encoding}];
      if (toolkit == 0 || modules.size() <= kMostRead)
        toolkit = with_context(printable(module.name), [&] { return read_cubin(image.code.read()).toolkit; });
      image.version = toolkit;
    }
  }
}

}  // namespace kpk::ops
