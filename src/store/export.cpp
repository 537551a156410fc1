#include "store/export.hpp"

#include "base/bytes.hpp"
#include "binary/elf.hpp"

namespace kpk {
namespace {

// export = magic[8] version:u32 (size:u64 entry)* 0:u64 count:u64
constexpr std::string_view kExportMagic = "\x89KPX\r\n\x1a\n";
constexpr uint32_t kExportVersion = 1;
// embedded seed = magic[8] profile:string export
constexpr std::string_view kEmbeddedSeedMagic = "\x89KPSEED1";

}  // namespace

ExportWriter::ExportWriter(std::function<void(std::string_view)> write) : write_(std::move(write)) {
  ByteWriter head;
  head.raw(kExportMagic);
  head.put<uint32_t>(kExportVersion);
  write_(head.bytes());
}

void ExportWriter::add(std::string_view entry) {
  ByteWriter out;
  out.put<uint64_t>(entry.size());
  out.raw(entry);
  write_(out.bytes());
  ++count_;
}

void ExportWriter::finish() {
  ByteWriter tail;
  tail.put<uint64_t>(0);
  tail.put<uint64_t>(count_);
  write_(tail.bytes());
}

bool looks_like_export(std::string_view file) { return file.starts_with(kExportMagic); }

std::vector<std::string_view> read_export(std::string_view file) {
  if (!consume_prefix(file, kExportMagic))
    fail(ErrorKind::kFormat, "it is not an export; make one with 'kpack cache export'");
  ByteReader in(file);
  if (const auto version = in.get<uint32_t>(); version != kExportVersion) {
    fail(ErrorKind::kFormat, "the export has format ", version, " and this kpack reads format ", kExportVersion,
         "; upgrade kpack");
  }
  std::vector<std::string_view> entries;
  while (const auto size = in.get<uint64_t>()) {
    const std::string_view entry = entries.emplace_back(in.take(size));
    if (const auto fault = entry_fault(entry, entry_key(entry))) {
      fail(ErrorKind::kFormat, "entry ", entries.size(), " is damaged: ", *fault, "; copy the export again");
    }
  }
  if (in.get<uint64_t>() != entries.size() || !in.rest().empty())
    fail(ErrorKind::kFormat, "the export's end is damaged; copy it again");
  return entries;
}

std::string encode_embedded_seed(const EmbeddedSeed& seed) {
  ByteWriter out;
  out.raw(kEmbeddedSeedMagic);
  out.string(seed.profile);
  out.raw(seed.entries);
  return out.take();
}

std::optional<EmbeddedSeed> find_embedded_seed(std::string_view file) {
  if (!looks_like_elf(file)) return std::nullopt;
  const ElfFile elf(file);
  const ElfFile::Section* const section = elf.find_section(kEmbeddedSeedSection);
  if (section == nullptr) return std::nullopt;
  ByteReader in(section->data);
  if (in.take(kEmbeddedSeedMagic.size()) != kEmbeddedSeedMagic)
    fail(ErrorKind::kFormat, "it is damaged, or from a newer kpack");
  return EmbeddedSeed{in.string(), in.rest()};
}

}  // namespace kpk
