#include "package/import.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "binary/archive.hpp"
#include "binary/cubin.hpp"
#include "binary/elf.hpp"
#include "ptx/clean.hpp"
#include "ptx/outline.hpp"
#include "support/files.hpp"

namespace kpk {
namespace {

constexpr std::string_view kNeedsLink =
    "relocatable device code (-rdc), which needs a device link; import the linked program or library instead";
constexpr std::string_view kOnlyLtoIr = "only LTO-IR, which needs a device link; add PTX or SASS to its -gencode flags";

bool is_relocatable(const Image& image) {
  if (image.is_ptx()) return contains(image.options, "--compile-only");
  return read_cubin(image.code.read()).relocatable;
}

/// Zeroing the images that are not needed is how a linked library is made to compress well.
bool is_blanked(const Image& image) { return image.code.stored.view.find_first_not_of('\0') == std::string_view::npos; }

class Importer {
 public:
  explicit Importer(std::shared_ptr<const void> owner) : owner_(std::move(owner)) {}

  void add_fatbins(std::string_view bytes, std::string_view name, bool may_be_relocatable) {
    const std::vector<Fatbin> fatbins = read_fatbins(bytes);
    const size_t first = result_.modules.size();
    size_t blanked = 0;
    size_t position = 0;
    for (const Fatbin& fatbin : fatbins) {
      ++position;
      Module module{.images = images_of(fatbin, owner_)};
      blanked += std::erase_if(module.images, is_blanked);
      if (module.images.empty()) {
        if (std::ranges::count(fatbin, FatbinEntry::Kind::kLtoIr, &FatbinEntry::kind) > 0) leave_out(name, kOnlyLtoIr);
      } else if (may_be_relocatable && is_relocatable(module.images[0])) {
        leave_out(name, kNeedsLink);
      } else if (!is_link_stub(module.images)) {
        module.name = fatbin[0].source.empty() ? cat(stem_of(name), '#', position) : std::string(base_name(fatbin[0].source));
        result_.modules.push_back(std::move(module));
      }
    }
    if (blanked > 0) leave_out(name, cat(count_of(blanked, "image"), " overwritten with zeros"));
    if (result_.modules.size() == first + 1 && result_.modules[first].name.starts_with(stem_of(name) + '#')) {
      result_.modules[first].name = stem_of(name);
    }
  }

  void add_elf(std::string_view bytes, std::string_view name) {
    const ElfFile elf(bytes);
    const size_t before = result_.modules.size();
    for (const ElfFile::Section& section : elf.sections()) {
      if (section.name == ".nv_fatbin") add_fatbins(section.data, name, false);
    }
    // A linked file keeps this section beside the linked code.
    if (result_.modules.size() == before && elf.find_section("__nv_relfatbin") != nullptr) leave_out(name, kNeedsLink);
  }

  void add_archive(std::string_view bytes) {
    for (const ArchiveMember& member : read_archive(bytes)) {
      if (!looks_like_elf(member.data)) continue;
      with_context(printable(member.name), [&] { add_elf(member.data, base_name(member.name)); });
    }
  }

  Import finish() && {
    if (!result_.modules.empty()) return std::move(result_);
    fail(ErrorKind::kFormat, result_.warnings.empty() ? "it holds no CUDA code" : result_.warnings[0]);
  }

 private:
  void leave_out(std::string_view name, std::string_view why) {
    result_.warnings.push_back(cat(printable(name), " holds ", why));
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
  return images;
}

bool is_link_stub(const std::vector<Image>& images) {
  constexpr uint64_t kLargestStub = 8192;
  const auto is_small = [](const Image& image) { return !image.is_ptx() && image.code.size <= kLargestStub; };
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

Import import_file(const SharedBytes& file, std::string_view name) {
  if (looks_like_cubin(file.view) || ptx::looks_like_ptx(file.view)) {
    return {.modules = {{.name = std::string(name), .images = {bare_image(file)}}}, .is_bare_image = true};
  }
  Importer importer(file.owner);
  if (looks_like_fatbin(file.view)) {
    importer.add_fatbins(file.view, name, true);
  } else if (looks_like_elf(file.view)) {
    importer.add_elf(file.view, name);
  } else if (looks_like_archive(file.view)) {
    importer.add_archive(file.view);
  } else {
    fail(ErrorKind::kFormat, file.view.empty() ? "it is empty" : "it is of no kind that kpack reads",
         "; give a package, PTX that starts with .version, a cubin, a fatbin, or a Linux object, archive, library "
         "or program");
  }
  return std::move(importer).finish();
}

std::string stem_of(std::string_view path) {
  constexpr size_t kHashDigits = 8;  // What auditwheel adds to a library in a wheel.
  const std::string_view name = base_name(path);
  const size_t end = name.ends_with(".so") ? name.size() - 3 : name.find(".so.");
  if (end == std::string_view::npos) return std::string(name);
  const std::string_view stem = name.substr(0, end);
  const size_t dash = stem.rfind('-');
  const bool has_hash = dash != std::string_view::npos && end - dash == kHashDigits + 1 && std::ranges::all_of(stem.substr(dash + 1), is_hex_digit);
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
