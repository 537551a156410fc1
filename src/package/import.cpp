#include "package/import.hpp"

#include <algorithm>
#include <set>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "binary/archive.hpp"
#include "binary/cubin.hpp"
#include "binary/elf.hpp"
#include "binary/pe.hpp"
#include "os/files.hpp"
#include "package/link_set.hpp"
#include "ptx/clean.hpp"
#include "ptx/outline.hpp"

namespace kpk {
namespace {

constexpr std::string_view kNeedsLink =
    "relocatable device code (-rdc) with no PTX; add PTX to its -gencode flags, or import the linked program or "
    "library";
constexpr std::string_view kOnlyLtoIr =
    "only LTO-IR, which needs a device link; make a package of it with 'kpack build'";

/// The SASS that a device link made of the same code: it has no PTX, and some of the same kernels.
Module* find_linked(std::span<Module> modules, const Image& link_set) {
  const std::vector<std::string> kernels = plan_link_set(link_set.read_ptx()).uncut().units[0].kernels;
  const auto found = std::ranges::find_if(modules, [&](const Module& module) {
    if (std::ranges::any_of(module.images, &Image::is_ptx) || !module.images[0].is_known()) return false;
    return std::ranges::any_of(read_cubin(module.images[0].code.read()).kernels, [&](const CubinKernel& kernel) {
      return std::ranges::binary_search(kernels, kernel.name);
    });
  });
  return found == modules.end() ? nullptr : &*found;
}

class Importer {
 public:
  explicit Importer(std::shared_ptr<const void> owner) : owner_(std::move(owner)) {}

  void add_fatbin_file(std::string_view bytes, std::string_view name) {
    std::vector<Module> modules = read_modules(bytes, name);
    add_lto_pieces(bytes, name);
    for (Module& module : modules)
      (is_relocatable(module) ? result_.pieces : result_.modules).push_back(std::move(module));
  }

  void add_elf(std::string_view bytes, std::string_view name) {
    const ElfFile elf(bytes);
    const auto section = [&](std::string_view called) {
      const ElfFile::Section* const found = elf.find_section(called);
      return found != nullptr ? found->data : std::string_view();
    };
    add_sections(section(kElfFatbins), section(kElfPieces), name);
  }

  void add_pe(std::string_view bytes, std::string_view name) {
    const std::vector<PeSection> sections = read_pe(bytes);
    const auto section = [&](std::string_view called) {
      const auto found = std::ranges::find(sections, called, &PeSection::name);
      return found != sections.end() ? found->data : std::string_view();
    };
    add_sections(section(kPeFatbins), section(kPePieces), name);
  }

  void add_archive(std::string_view bytes) {
    for (const ArchiveMember& member : read_archive(bytes)) {
      if (!looks_like_elf(member.data)) continue;
      with_context(printable(member.name), [&] { add_elf(member.data, last_part(member.name)); });
    }
  }

  Import finish() && { return std::move(result_); }

 private:
  std::vector<Module> read_modules(std::string_view bytes, std::string_view name) {
    std::vector<Module> modules;
    size_t blanked = 0;
    size_t position = 0;
    for (const Fatbin& fatbin : read_fatbins(bytes)) {
      ++position;
      Module module{.images = images_of(fatbin, owner_)};
      blanked += std::erase_if(module.images, is_blanked);
      if (const Image* const opaque = module.opaque_image())
        warn(name, cat(describe_unreadable(*opaque), ". Such a module is left to the driver, whole"));
      if (!module.images.empty() && (!is_link_stub(module.images) || is_relocatable(module))) {
        module.name =
            fatbin[0].source.empty() ? cat(stem_of(name), '#', position) : std::string(last_part(fatbin[0].source));
        modules.push_back(std::move(module));
      }
    }
    if (blanked > 0) warn(name, cat(count_of(blanked, "image"), " overwritten with zeros"));
    if (modules.size() == 1 && modules[0].name.starts_with(stem_of(name) + '#')) modules[0].name = stem_of(name);
    return modules;
  }

  void add_lto_pieces(std::string_view bytes, std::string_view name) {
    for (const Fatbin& fatbin : read_fatbins(bytes)) {
      std::set<Arch> archs;
      for (const FatbinEntry& entry : fatbin) {
        if (entry.kind == FatbinEntry::Kind::kLtoIr) archs.insert(entry.arch);
      }
      if (archs.empty()) continue;
      result_.lto_pieces.push_back(
          {std::string(name), {fatbin[0].container, owner_}, *archs.begin(), !images_of(fatbin, owner_).empty()});
    }
  }

  /// A linked file keeps its relocatable code beside the linked SASS, as the way to other GPUs.
  void add_sections(std::string_view ready, std::string_view relocatable, std::string_view name) {
    std::vector<Module> modules = read_modules(ready, name);
    std::vector<Module> pieces = read_modules(relocatable, name);
    if (modules.empty()) add_lto_pieces(relocatable.empty() ? ready : relocatable, name);
    const std::vector<Image> link_sets = modules.empty() ? std::vector<Image>() : make_link_sets(pieces);
    if (Module* const linked = link_sets.empty() ? nullptr : find_linked(modules, link_sets[0])) {
      linked->images.insert(linked->images.end(), link_sets.begin(), link_sets.end());
    } else if (modules.empty() || !link_sets.empty()) {
      std::ranges::move(pieces, std::back_inserter(result_.pieces));
    }
    std::ranges::move(modules, std::back_inserter(result_.modules));
  }

  void warn(std::string_view name, std::string_view why) {
    const std::string warning = cat(printable(name), " holds ", why);
    if (std::ranges::count(result_.warnings, warning) == 0) result_.warnings.push_back(warning);
  }

  std::shared_ptr<const void> owner_;
  Import result_;
};

}  // namespace

std::vector<Image> images_of(const Fatbin& fatbin, const std::shared_ptr<const void>& owner) {
  std::vector<Image> images;
  for (const FatbinEntry& entry : fatbin) {
    if (entry.kind != FatbinEntry::Kind::kPtx && entry.kind != FatbinEntry::Kind::kSass) continue;
    images.push_back({
        .kind = entry.kind == FatbinEntry::Kind::kPtx ? Image::Kind::kPtx : Image::Kind::kSass,
        .arch = entry.arch,
        .version = entry.isa,
        .options = join(split(entry.options, " "), " "),
        .code = {.encoding = entry.encoding, .stored = {entry.stored, owner}, .size = entry.size},
    });
  }
  if (const auto unknown = std::ranges::find(fatbin, FatbinEntry::Kind::kOther, &FatbinEntry::kind);
      unknown != fatbin.end()) {
    images.push_back({.kind = Image::Kind::kFatbin,
                      .version = unknown->kind_number,
                      .code = Blob::raw({unknown->container, owner})});
  }
  return images;
}

bool is_relocatable(const Module& module) {
  const auto ptx = std::ranges::find_if(module.images, &Image::is_ptx);
  if (ptx != module.images.end()) return contains(ptx->options, kRelocatableOption);
  return module.images[0].is_known() && read_cubin(module.images[0].code.read()).relocatable;
}

bool is_blanked(const Image& image) { return image.code.stored.view.find_first_not_of('\0') == std::string_view::npos; }

bool is_link_stub(const std::vector<Image>& images) {
  constexpr uint64_t kLargestStub = 8192;
  const auto is_small = [](const Image& image) {
    return image.kind == Image::Kind::kSass && image.code.size <= kLargestStub;
  };
  return std::ranges::all_of(images, is_small) && std::ranges::all_of(images, [](const Image& image) {
           const Cubin cubin = read_cubin(image.code.read());
           return cubin.kernels.empty() && cubin.variables.empty();
         });
}

Image bare_image(const SharedBytes& file) {
  if (looks_like_cubin(file.view)) {
    const Cubin cubin = read_cubin(file.view);
    if (cubin.relocatable) fail(ErrorKind::kFormat, "it holds ", kNeedsLink);
    return {.kind = Image::Kind::kSass, .arch = cubin.arch, .version = cubin.toolkit, .code = Blob::raw(file)};
  }
  SharedBytes text = SharedBytes::own(ptx::clean(file.view));
  const ptx::Header header = ptx::read_header(text.view);
  return {.kind = Image::Kind::kPtx, .arch = header.target, .version = header.isa, .code = Blob::raw(std::move(text))};
}

Import scan_file(const SharedBytes& file, std::string_view name) {
  if (looks_like_cubin(file.view) || ptx::looks_like_ptx(file.view)) {
    return {.modules = {{.name = std::string(name), .images = {bare_image(file)}}}, .is_bare_image = true};
  }
  Importer importer(file.owner);
  if (looks_like_fatbin(file.view)) {
    // "gemm.cu.fatbin" is the module gemm.cu.
    importer.add_fatbin_file(file.view, name.ends_with(".cu.fatbin") ? name.substr(0, name.rfind('.')) : name);
  } else if (looks_like_elf(file.view)) {
    importer.add_elf(file.view, name);
  } else if (looks_like_pe(file.view)) {
    importer.add_pe(file.view, name);
  } else if (looks_like_archive(file.view)) {
    importer.add_archive(file.view);
  } else {
    fail(ErrorKind::kFormat, file.view.empty() ? "it is empty" : "it is of no kind that kpack reads",
         "; give a package, PTX that starts with .version, a cubin, a fatbin, a Linux object or archive, or a library "
         "or program");
  }
  return std::move(importer).finish();
}

Module link_pieces(const std::vector<Module>& pieces) {
  Module module{.name = name_of_link(pieces[0].name, pieces.size()), .images = make_link_sets(pieces)};
  if (module.images.empty()) fail(ErrorKind::kFormat, printable(module.name), " holds ", kNeedsLink);
  return module;
}

void Import::require_code() const {
  if (modules.empty() && pieces.empty() && lto_pieces.empty())
    fail(ErrorKind::kFormat, warnings.empty() ? "it holds no CUDA code" : warnings[0]);
}

void Import::link() {
  for (const LtoPiece& piece : std::exchange(lto_pieces, {})) {
    if (piece.has_other_code) continue;
    if (modules.empty() && pieces.empty()) fail(ErrorKind::kFormat, "it holds ", kOnlyLtoIr);
    warnings.push_back(cat(printable(piece.name), " holds ", kOnlyLtoIr));
    break;
  }
  if (!pieces.empty()) modules.push_back(link_pieces(std::exchange(pieces, {})));
}

Import import_file(const SharedBytes& file, std::string_view name) {
  Import found = scan_file(file, name);
  found.require_code();
  found.link();
  return found;
}

std::string stem_of(std::string_view path) {
  constexpr size_t kHashDigits = 8;  // What auditwheel adds to a library in a wheel.
  const std::string_view name = base_name(path);
  const size_t end = name.ends_with(".so") ? name.size() - 3 : name.find(".so.");
  if (end == std::string_view::npos) return std::string(name);
  const std::string_view stem = name.substr(0, end);
  const size_t dash = stem.rfind('-');
  const bool has_hash = dash != std::string_view::npos && end - dash == kHashDigits + 1 &&
                        std::ranges::all_of(stem.substr(dash + 1), is_hex_digit);
  return cat(has_hash ? stem.substr(0, dash) : stem, ".so");
}

void make_names_unique(std::vector<Module>& modules) {
  std::unordered_set<std::string> taken;
  std::unordered_map<std::string, size_t> repeats;
  for (Module& module : modules) {
    const std::string name = module.name;
    while (!taken.insert(module.name).second) module.name = cat(name, '#', ++repeats[name] + 1);
  }
}

}  // namespace kpk
