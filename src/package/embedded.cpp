#include "package/embedded.hpp"

#include <elf.h>

#include <algorithm>
#include <array>

#include "binary/archive.hpp"
#include "binary/elf.hpp"
#include "binary/pe.hpp"
#include "os/files.hpp"
#include "os/mapping.hpp"
#include "package/format.hpp"
#include "package/import.hpp"
#include "ptx/clean.hpp"
#include "ptx/outline.hpp"

namespace kpk {
namespace {

/// How each Embedded::Kind starts. A fatbin's magic is followed by its version and the size of its header.
constexpr std::array<std::string_view, 3> kStarts{std::string_view("\x50\xED\x55\xBA\1\0\x10\0", 8), kPackageMagic,
                                                  ".version"};

std::vector<std::string_view> places_for_data(std::string_view file) {
  std::vector<std::string_view> places;
  if (looks_like_elf(file)) {
    const ElfFile elf(file);
    if (elf.sections().empty()) return {file};
    for (const ElfFile::Section& section : elf.sections()) {
      const bool is_nvccs = section.name == kElfFatbins || section.name == kElfPieces;
      if (section.type == SHT_PROGBITS && (section.flags & SHF_ALLOC) != 0 && !is_nvccs) places.push_back(section.data);
    }
  } else if (looks_like_pe(file)) {
    for (const PeSection& section : read_pe(file)) {
      if (section.name != kPeFatbins && section.name != kPePieces) places.push_back(section.data);
    }
  } else {
    return {file};
  }
  // The sections of a damaged file may overlap, and nothing is to be searched twice.
  std::ranges::sort(places, {}, [](std::string_view place) { return place.data(); });
  uint64_t end = 0;
  std::erase_if(places, [&](std::string_view place) {
    if (place.empty() || offset_in(file, place) < end) return true;
    end = offset_in(file, place) + place.size();
    return false;
  });
  return places;
}

/// Compilers hold the same starts as patterns and templates, so only what can be read counts.
bool is_code(const Embedded& candidate) {
  try {
    if (candidate.kind == Embedded::Kind::kFatbin) return !read_fatbin(candidate.bytes).empty();
    if (candidate.kind == Embedded::Kind::kPackage) return package_length(candidate.bytes).has_value();
    if (!contains(candidate.bytes, ".entry")) return false;
    const ptx::Outline outline = ptx::read_outline(ptx::clean(candidate.bytes));
    return std::ranges::count(outline.items, ptx::Item::Kind::kKernel, &ptx::Item::kind) > 0;
  } catch (const Error&) {
    return false;
  }
}

std::string_view extent_of(Embedded::Kind kind, std::string_view rest) {
  if (kind == Embedded::Kind::kPtx) return c_string_at(rest, 0);
  if (kind == Embedded::Kind::kPackage) return rest.substr(0, package_length(rest).value_or(0));
  constexpr uint64_t kHeader = 16;
  return rest.substr(0, rest.size() < kHeader ? 0 : kHeader + read_at<uint64_t>(rest, 8));
}

/// Goes a window at a time, so that a large file is never in memory as a whole.
void search_data(const SharedBytes& data, std::vector<Embedded>& found) {
  constexpr size_t kWindow = size_t{16} << 20;
  std::array<size_t, kStarts.size()> resume_at{};
  for (size_t window = 0; window < data.view.size(); window += kWindow) {
    std::vector<std::pair<size_t, size_t>> starts;
    for (size_t kind = 0; kind < kStarts.size(); ++kind) {
      const std::string_view text = data.view.substr(0, window + kWindow + kStarts[kind].size() - 1);
      for (size_t at = window; (at = find_text(text, kStarts[kind], at)) != std::string_view::npos; ++at)
        starts.emplace_back(at, kind);
    }
    std::ranges::sort(starts);
    for (const auto& [at, kind] : starts) {
      if (at < resume_at[kind]) continue;
      Embedded candidate{static_cast<Embedded::Kind>(kind)};
      candidate.bytes = extent_of(candidate.kind, data.view.substr(at));
      if (candidate.kind == Embedded::Kind::kPtx) resume_at[kind] = at + candidate.bytes.size();
      if (!is_code(candidate)) continue;
      found.push_back(candidate);
      resume_at.fill(at + candidate.bytes.size());
    }
    release_pages({data.view.substr(window, kWindow), data.owner});
  }
}

}  // namespace

std::vector<Embedded> find_embedded(const SharedBytes& file) {
  std::vector<Embedded> found;
  const std::vector<ArchiveMember> alone{{"", file.view}};
  for (const ArchiveMember& member : looks_like_archive(file.view) ? read_archive(file.view) : alone) {
    for (const std::string_view place : places_for_data(member.data)) search_data({place, file.owner}, found);
  }
  return found;
}

Contents read_embedded(const Embedded& code, const SharedBytes& file, const std::string& name) {
  const SharedBytes bytes{code.bytes, file.owner};
  if (code.kind == Embedded::Kind::kPackage) return read_package(bytes);
  if (code.kind == Embedded::Kind::kPtx) return {{{name, {bare_image(bytes)}}}};
  const Fatbin fatbin = read_fatbin(code.bytes);
  Module module{fatbin[0].source.empty() ? name : std::string(last_part(fatbin[0].source)),
                images_of(fatbin, file.owner)};
  std::erase_if(module.images, is_blanked);
  return module.images.empty() || is_link_stub(module.images) ? Contents() : Contents{{std::move(module)}};
}

}  // namespace kpk
