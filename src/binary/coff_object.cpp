#include "binary/coff_object.hpp"

#include "base/bytes.hpp"
#include "binary/pe.hpp"

namespace kpk {
namespace {

struct CoffHeader {
  uint16_t machine = 0x8664;
  uint16_t section_count = 1;
  uint32_t time = 0;
  uint32_t symbols_offset = 0;
  uint32_t symbol_count = 0;
  uint16_t optional_header_size = 0;
  uint16_t flags = 0;
};

/// Its name is at `name_offset` in the table of strings, and it stands at `offset` in the only section.
void put_symbol(ByteWriter& out, size_t name_offset, size_t offset) {
  constexpr uint8_t kExternal = 2;
  out.put<uint32_t>(0);  // In place of a short name.
  out.count(name_offset);
  out.count(offset);
  out.put<uint16_t>(1);  // The section.
  out.put<uint16_t>(0);  // No type.
  out.put<uint8_t>(kExternal);
  out.put<uint8_t>(0);  // No further records.
}

}  // namespace

std::string coff_object(std::string_view data, std::string_view start_symbol, std::string_view end_symbol) {
  constexpr uint32_t kAlignedReadOnlyData = 0x40500040;
  constexpr uint32_t kDataOffset = sizeof(CoffHeader) + sizeof(PeSectionHeader);
  if (data.size() > INT32_MAX - kDataOffset)
    fail(ErrorKind::kInvalidArgument,
         "a Windows program cannot hold more than 2 GiB; leave the package in its own file");
  const auto size = static_cast<uint32_t>(data.size());
  ByteWriter out;
  out.put<CoffHeader>({.symbols_offset = kDataOffset + size, .symbol_count = 2});
  out.put<PeSectionHeader>(
      {.name = {".rdata"}, .stored_size = size, .offset = kDataOffset, .flags = kAlignedReadOnlyData});
  out.raw(data);
  // The table of strings starts with its own size.
  const std::string names = cat(start_symbol, '\0', end_symbol, '\0');
  put_symbol(out, sizeof(uint32_t), 0);
  put_symbol(out, sizeof(uint32_t) + start_symbol.size() + 1, size);
  out.count(sizeof(uint32_t) + names.size());
  out.raw(names);
  return out.take();
}

}  // namespace kpk
