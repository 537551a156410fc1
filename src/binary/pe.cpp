#include "binary/pe.hpp"

#include <algorithm>

#include "base/bytes.hpp"

namespace kpk {
namespace {

// file    = "MZ" ... at 0x3c: offset:u32 ... at offset: header optional_header section*
// header  = "PE\0\0" machine:u16 section_count:u16 [12] optional_header_size:u16 [2]
constexpr uint64_t kHeaderPointer = 0x3c;
constexpr uint64_t kHeaderSize = 24;

}  // namespace

bool looks_like_pe(std::string_view bytes) { return bytes.starts_with("MZ") && bytes.size() > kHeaderPointer; }

uint64_t find_pe_header(std::string_view bytes) {
  const uint64_t start = read_at<uint32_t>(bytes, kHeaderPointer);
  if (!slice(bytes, start, kHeaderSize).starts_with(std::string_view("PE\0\0", 4)))
    fail(ErrorKind::kFormat, "its Windows header is damaged");
  return start;
}

std::vector<PeSection> read_pe(std::string_view bytes) {
  const uint64_t start = find_pe_header(bytes);
  const uint64_t table = start + kHeaderSize + read_at<uint16_t>(bytes, start + 20);
  std::vector<PeSection> sections;
  for (uint64_t i = 0; i < read_at<uint16_t>(bytes, start + 6); ++i) {
    const uint64_t at = table + i * sizeof(PeSectionHeader);
    const auto header = read_at<PeSectionHeader>(bytes, at);
    sections.push_back({c_string_at(bytes.substr(at, header.name.size()), 0),
                        slice(bytes, header.offset, std::min(header.loaded_size, header.stored_size)), header.address,
                        at});
  }
  return sections;
}

}  // namespace kpk
