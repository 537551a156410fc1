// module = need:u8 name:string list(kind:u32 arch:u32 suffix:u32 version:u32 options:string encoding:u32 size:u64
//          stored:string)
#include "recipes/recorded_module.hpp"

namespace kpk {

std::string encode_recorded_module(const RecordedModule& recorded) {
  ByteWriter out;
  out.put<RecordedModule::Need>(recorded.need);
  out.string(recorded.module.name);
  out.count(recorded.module.images.size());
  for (const Image& image : recorded.module.images) {
    out.put<Image::Kind>(image.kind);
    out.put<Arch>(image.arch);
    out.put<uint32_t>(image.version);
    out.string(image.options);
    out.put<Encoding>(image.code.encoding);
    out.put<uint64_t>(image.code.size);
    out.string(image.is_ptx() ? image.code.stored.view : "");
  }
  return out.take();
}

RecordedModule decode_recorded_module(std::string_view bytes) {
  const auto read_image = [](ByteReader& in) {
    return Image{.kind = in.get<Image::Kind>(),
                 .arch = in.get<Arch>(),
                 .version = in.get<uint32_t>(),
                 .options = std::string(in.string()),
                 .code = {.encoding = in.get<Encoding>()}};
  };
  ByteReader in(bytes);
  RecordedModule recorded{.need = in.get<RecordedModule::Need>()};
  recorded.module.name = in.string();
  recorded.module.images = in.list(
      [&](ByteReader& images) {
        Image image = read_image(images);
        image.code.size = images.get<uint64_t>();
        image.code.stored = SharedBytes::own(std::string(images.string()));
        return image;
      },
      limits::kImagesInModule, "images in a module");
  return recorded;
}

}  // namespace kpk
