// package = header section* checksum:u64 <the sections' bytes>
// header  = magic[8] version:u32 section_count:u32 file_size:u64
// section = tag[4] flags:u32 offset:u64 size:u64 checksum:u64
// MODS    = list(record(name:string kernels:list(string) variables:list(string) list(record(image)) minimum_ptx:u32))
// image   = kind:u32 arch:u32 suffix:u32 version:u32 options:string code:blob splitter:u32 plan:blob base:u32
// blob    = encoding:u32 offset:u64 stored_size:u64 size:u64 checksum:u64, with the offset inside DATA
// A record starts with its length, and a reader skips the fields at its end that it does not know.
#include "package/format.hpp"

#include <algorithm>
#include <array>

#include "base/hash.hpp"

namespace kpk {
namespace {

constexpr uint32_t kFormatVersion = 1;
constexpr uint64_t kHeaderSize = 24;

using Tag = std::array<char, 4>;
constexpr Tag kModulesTag{'M', 'O', 'D', 'S'};
constexpr Tag kProfileTag{'P', 'R', 'O', 'F'};
constexpr Tag kDataTag{'D', 'A', 'T', 'A'};

/// A reader that does not know the section must refuse the package.
constexpr uint32_t kRequired = 1;
/// The section holds blobs, which have checksums of their own, so opening need not read it.
constexpr uint32_t kUnchecked = 2;

struct Section {
  Tag tag;
  uint32_t flags;
  uint64_t offset;
  uint64_t size;
  uint64_t checksum;
};

[[noreturn]] void fail_damaged(std::string_view how) {
  fail(ErrorKind::kFormat, "the package is damaged (", how, "); copy or build it again");
}

std::vector<Section> read_sections(std::string_view file) {
  if (!looks_like_package(file)) {
    fail(ErrorKind::kFormat, file.empty() ? "it is empty" : "it is not a kpack package",
         "; make one with 'kpack build'");
  }
  if (file.size() < kHeaderSize) fail_damaged("it ends inside its header");
  ByteReader in(file.substr(kPackageMagic.size()));
  if (const auto version = in.get<uint32_t>(); version != kFormatVersion) {
    fail(ErrorKind::kFormat, "the package has format ", version, " and this kpack reads format ", kFormatVersion,
         "; upgrade kpack");
  }
  const auto count = in.get<uint32_t>();
  limits::check(count, limits::kPackageSections, "sections");
  const auto size = in.get<uint64_t>();
  // More bytes than the header says are allowed: embedding tools pad.
  if (size > file.size()) fail_damaged(cat("it is truncated to ", file.size(), " of ", size, " bytes"));
  if (!package_length(file)) fail_damaged("its header's checksum does not match");
  std::vector<Section> sections(count);
  for (Section& section : sections) section = in.get<Section>();
  return sections;
}

Blob read_blob(ByteReader& in, const SharedBytes& data) {
  Blob blob;
  blob.encoding = in.get<Encoding>();
  const auto offset = in.get<uint64_t>();
  blob.stored = {slice(data.view, offset, in.get<uint64_t>()), data.owner};
  blob.size = in.get<uint64_t>();
  blob.checksum = in.get<uint64_t>();
  return blob;
}

Image read_image(ByteReader in, const SharedBytes& data, const std::vector<Blob>& earlier) {
  Image image;
  image.kind = in.get<Image::Kind>();
  image.arch = in.get<Arch>();
  image.version = in.get<uint32_t>();
  image.options = in.string();
  image.code = read_blob(in, data);
  image.splitter_version = in.get<uint32_t>();
  image.plan = read_blob(in, data);
  const auto base = in.get<uint32_t>();
  if (image.code.encoding != Encoding::kZstdDelta) return image;
  if (base >= earlier.size() || earlier[base].base) fail_damaged("an image refers to one that cannot be its base");
  image.code.base = std::make_shared<const Blob>(earlier[base]);
  return image;
}

Module read_module(ByteReader in, const SharedBytes& data) {
  Module module;
  module.name = in.string();
  module.kernels = in.strings();
  module.variables = in.strings();
  std::vector<Blob> earlier;
  const auto read_next = [&](ByteReader& images) {
    Image image = read_image(ByteReader(images.string()), data, earlier);
    earlier.push_back(image.code);
    return image;
  };
  module.images = in.list(read_next, limits::kImagesInModule, "images in a module");
  module.minimum_ptx = in.get<uint32_t>();
  return module;
}

class ModuleTableWriter {
 public:
  std::string write(const std::vector<Module>& modules) {
    ByteWriter table;
    limits::check(modules.size(), limits::kModules, "modules");
    table.count(modules.size());
    for (const Module& module : modules) {
      ByteWriter out;
      out.string(module.name);
      out.strings(module.kernels);
      out.strings(module.variables);
      limits::check(module.images.size(), limits::kImagesInModule, "images in a module");
      out.count(module.images.size());
      for (const Image& image : module.images) out.string(write(image, module.images));
      out.put<uint32_t>(module.minimum_ptx);
      table.string(out.bytes());
    }
    return table.take();
  }
  const std::vector<SharedBytes>& data() const { return data_; }
  uint64_t data_size() const { return data_size_; }

 private:
  std::string write(const Image& image, const std::vector<Image>& all) {
    ByteWriter out;
    out.put<Image::Kind>(image.kind);
    out.put<Arch>(image.arch);
    out.put<uint32_t>(image.version);
    out.string(image.options);
    write(image.code, out);
    out.put<uint32_t>(image.splitter_version);
    write(image.plan, out);
    const auto is_base = [&](const Image& other) {
      return !image.code.base || other.code.stored.view.data() == image.code.base->stored.view.data();
    };
    const auto base = std::ranges::find_if(all, is_base);
    if (base == all.end()) fail(ErrorKind::kInternal, "an image has lost its base");
    out.count(static_cast<size_t>(base - all.begin()));
    return out.take();
  }

  void write(const Blob& blob, ByteWriter& out) {
    out.put<Encoding>(blob.encoding);
    out.put<uint64_t>(data_size_);
    out.put<uint64_t>(blob.stored.view.size());
    out.put<uint64_t>(blob.size);
    out.put<uint64_t>(blob.checksum ? *blob.checksum : checksum(blob.stored.view));
    data_.push_back(blob.stored);
    data_size_ += blob.stored.view.size();
  }

  std::vector<SharedBytes> data_;
  uint64_t data_size_ = 0;
};

}  // namespace

bool looks_like_package(std::string_view bytes) { return bytes.starts_with(kPackageMagic); }

std::optional<uint64_t> package_length(std::string_view bytes) {
  if (bytes.size() < kHeaderSize) return std::nullopt;
  const uint64_t count = read_at<uint32_t>(bytes, 12);
  const auto size = read_at<uint64_t>(bytes, 16);
  const uint64_t table_end = kHeaderSize + count * sizeof(Section);
  const bool is_intact = count <= limits::kPackageSections &&
                         table_end + sizeof(uint64_t) <= std::min<uint64_t>(size, bytes.size()) &&
                         read_at<uint64_t>(bytes, table_end) == checksum(bytes.substr(0, table_end));
  return is_intact ? std::optional(size) : std::nullopt;
}

Contents read_package(const SharedBytes& file) {
  Contents contents;
  std::string_view modules;
  SharedBytes data{{}, file.owner};
  for (const Section& section : read_sections(file.view)) {
    const std::string tag = printable({section.tag.data(), section.tag.size()});
    const std::string_view bytes = slice(file.view, section.offset, section.size);
    if ((section.flags & kUnchecked) == 0 && checksum(bytes) != section.checksum) {
      fail_damaged(cat("the checksum of section ", tag, " does not match"));
    }
    if (section.tag == kModulesTag) {
      modules = bytes;
    } else if (section.tag == kProfileTag) {
      contents.profile = bytes;
    } else if (section.tag == kDataTag) {
      data.view = bytes;
    } else if ((section.flags & kRequired) != 0) {
      fail(ErrorKind::kFormat, "the package needs section ", tag, ", which this kpack does not know; upgrade kpack");
    }
  }
  contents.modules = ByteReader(modules).list(
      [&](ByteReader& in) { return read_module(ByteReader(in.string()), data); }, limits::kModules, "modules");
  return contents;
}

std::vector<std::string_view> EncodedPackage::views() const {
  std::vector<std::string_view> views;
  views.reserve(pieces.size());
  for (const SharedBytes& piece : pieces) views.push_back(piece.view);
  return views;
}

EncodedPackage encode_package(const Contents& contents) {
  ModuleTableWriter writer;
  const std::string modules = writer.write(contents.modules);
  std::array sections{
      Section{kModulesTag, kRequired, 0, modules.size(), checksum(modules)},
      Section{kProfileTag, 0, 0, contents.profile.size(), checksum(contents.profile)},
      Section{kDataTag, kRequired | kUnchecked, 0, writer.data_size(), 0},
  };
  uint64_t end = kHeaderSize + sizeof sections + sizeof(uint64_t);
  for (Section& section : sections) {
    section.offset = end;
    end += section.size;
  }

  ByteWriter head;
  head.raw(kPackageMagic);
  head.put<uint32_t>(kFormatVersion);
  head.count(sections.size());
  head.put<uint64_t>(end);
  for (const Section& section : sections) head.put<Section>(section);
  head.put<uint64_t>(checksum(head.bytes()));
  head.raw(modules);
  head.raw(contents.profile);

  EncodedPackage package{{SharedBytes::own(head.take())}};
  package.pieces.insert(package.pieces.end(), writer.data().begin(), writer.data().end());
  return package;
}

}  // namespace kpk
