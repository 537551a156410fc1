#include "binary/pe.hpp"

#include <algorithm>

#include "support/bytes.hpp"

namespace kpk {
namespace {

// file    = "MZ" ... at 0x3c: offset:u32 ... at offset: header optional_header section*
// header  = "PE\0\0" machine:u16 section_count:u16 [12] optional_header_size:u16 [2]
// section = name[8] loaded_size:u32 address:u32 stored_size:u32 offset:u32 [16]
constexpr uint64_t kHeaderPointer = 0x3c;
constexpr uint64_t kHeaderSize = 24;
constexpr uint64_t kSectionSize = 40;

}  // namespace

bool looks_like_pe(std::string_view bytes) { return bytes.starts_with("MZ") && bytes.size() > kHeaderPointer; }

std::vector<PeSection> read_pe(std::string_view bytes) {
  const uint64_t start = read_at<uint32_t>(bytes, kHeaderPointer);
  const std::string_view header = slice(bytes, start, kHeaderSize);
  if (!header.starts_with(std::string_view("PE\0\0", 4))) fail(ErrorKind::kFormat, "its Windows header is damaged");
  const uint64_t count = read_at<uint16_t>(header, 6);
  std::vector<PeSection> sections;
  for (ByteReader in(slice(bytes, start + kHeaderSize + read_at<uint16_t>(header, 20), count * kSectionSize));
       !in.rest().empty();) {
    const std::string_view section = in.take(kSectionSize);
    const uint32_t size = std::min(read_at<uint32_t>(section, 8), read_at<uint32_t>(section, 16));
    sections.push_back({c_string_at(section.substr(0, 8), 0), slice(bytes, read_at<uint32_t>(section, 20), size)});
  }
  return sections;
}

}  // namespace kpk
