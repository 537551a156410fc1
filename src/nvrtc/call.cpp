// call = library:string toolkit:u32 folder:string gpu:u32 has_name:u8 name:string source:string
//        list(name:string text:string) options:list(string) expressions:list(string)
#include "nvrtc/call.hpp"

#include "base/bytes.hpp"

namespace kpk::nvrtc {

std::string encode_call(const Call& call) {
  ByteWriter out;
  out.string(call.library);
  out.put<uint32_t>(call.toolkit);
  out.string(call.folder);
  out.put<uint32_t>(call.gpu);
  out.put<uint8_t>(call.name ? 1 : 0);
  out.string(call.name.value_or(""));
  out.string(call.source);
  out.count(call.headers.size());
  for (const Header& header : call.headers) {
    out.string(header.name);
    out.string(header.text);
  }
  out.strings(call.options);
  out.strings(call.expressions);
  return out.take();
}

Call decode_call(std::string_view bytes) {
  const auto text = [](ByteReader& from) { return std::string(from.string()); };
  ByteReader in(bytes);
  Call call;
  call.library = text(in);
  call.toolkit = in.get<uint32_t>();
  call.folder = text(in);
  call.gpu = in.get<uint32_t>();
  const bool has_name = in.get<uint8_t>() != 0;
  if (std::string name = text(in); has_name) call.name = std::move(name);
  call.source = text(in);
  call.headers = in.list([&](ByteReader& headers) { return Header{text(headers), text(headers)}; });
  call.options = in.list(text);
  call.expressions = in.list(text);
  return call;
}

}  // namespace kpk::nvrtc
