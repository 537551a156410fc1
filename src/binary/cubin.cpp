#include "binary/cubin.hpp"

#include <elf.h>

#include <algorithm>
#include <memory_resource>
#include <unordered_map>

#include "base/bytes.hpp"
#include "binary/elf.hpp"
#include "ptx/normalise.hpp"

namespace kpk {
namespace {

constexpr uint8_t kEntryFlag = 0x10;    // In a symbol's st_other.
constexpr uint8_t kCudaObject = 13;     // A variable's symbol type, in some toolkits.
constexpr uint8_t kCompatSpecific = 9;  // In .nv.compat.

// Attributes in .nv.info and .nv.info.KERNEL.
constexpr uint8_t kFrameSize = 0x11;
constexpr uint8_t kParameter = 0x17;
constexpr uint8_t kRegisterCount = 0x2f;
constexpr uint8_t kLargeParameter = 0x45;
constexpr uint8_t kAnnotations = 0x55;
constexpr uint32_t kSpillAnnotation = 1;

// From sm_90 on, a kernel's shared section starts with this much for the system.
constexpr uint64_t kReservedShared = 1024;
constexpr uint64_t kMostRepeats = 8;

/// attribute = format:u8 id:u8 value:u16, where in format 4 the value is the length of what follows.
template <class Visit>
void for_each_attribute(const ElfFile::Section* section, const Visit& visit) {
  if (section == nullptr) return;
  for (ByteReader in(section->data); !in.rest().empty();) {
    const auto format = in.get<uint8_t>();
    const auto id = in.get<uint8_t>();
    const std::string_view value = in.take(2);
    visit(id, format == 4 ? in.take(read_at<uint16_t>(value, 0)) : value);
  }
}

std::string_view note_contents(const ElfFile::Section& section) {
  const auto header = read_at<Elf64_Nhdr>(section.data, 0);
  return slice(section.data, sizeof header + (uint64_t{header.n_namesz} + 3) / 4 * 4, header.n_descsz);
}

void read_target(const ElfFile& elf, Cubin& cubin) {
  const auto toolkit = [](uint32_t tenths) { return tenths / 10 * 100 + tenths % 10; };
  bool specific = false;
  if (elf.abi_version() <= 7) {
    cubin.arch.number = elf.flags() & 0xff;
    cubin.virtual_arch = (elf.flags() >> 16) & 0xff;
    cubin.toolkit = toolkit(elf.version());
    specific = (elf.flags() & 0x800) != 0;
  } else if (const auto* info = elf.find_section(".note.nv.cuinfo")) {
    cubin.arch.number = (elf.flags() >> 8) & 0xff;
    cubin.virtual_arch = read_at<uint16_t>(note_contents(*info), 2);
    cubin.toolkit = toolkit(read_at<uint32_t>(note_contents(*info), 4));
    for_each_attribute(elf.find_section(".nv.compat"), [&](uint8_t id, std::string_view value) {
      if (id == kCompatSpecific) specific = value.starts_with('\1');
    });
  } else {
    cubin.arch.number = (elf.flags() >> 8) & 0xff;
    if (const auto* version = elf.find_section(".note.nv.cuver")) {
      cubin.virtual_arch = read_at<uint16_t>(note_contents(*version), 2);
      cubin.toolkit = 1208;  // Only CUDA 12.8 and 12.9 wrote this note.
    }
    specific = (elf.flags() & 0x8) != 0;
  }
  if (specific) cubin.arch.suffix = Arch::Suffix::kSpecific;
}

void read_kernel_info(const ElfFile::Section* info, KernelResources& resources) {
  for_each_attribute(info, [&](uint8_t id, std::string_view value) {
    if (id == kParameter || id == kLargeParameter) {
      const auto ordinal = read_at<uint16_t>(value, 4);
      const auto packed = read_at<uint32_t>(value, 8);
      if (ordinal >= info->data.size()) fail(ErrorKind::kFormat, "the cubin's parameter list is damaged");
      if (ordinal >= resources.parameter_sizes.size()) resources.parameter_sizes.resize(size_t{ordinal} + 1);
      resources.parameter_sizes[ordinal] = id == kParameter ? packed >> 18 : packed & 0xffff;
    } else if (id == kAnnotations) {
      // Pairs of a kind and an instruction's offset. Other kinds may have other lengths.
      for (size_t at = 0; at + 8 <= value.size() && read_at<uint32_t>(value, at) == kSpillAnnotation; at += 8) {
        resources.spills = resources.spills.value_or(0) + 1;
      }
    }
  });
}

bool is_variable(const ElfFile& elf, const ElfFile::Symbol& symbol) {
  if ((symbol.type != STT_OBJECT && symbol.type != kCudaObject) || symbol.section >= elf.sections().size()) {
    return false;
  }
  const std::string_view section = elf.sections()[symbol.section].name;
  return (section.starts_with(".nv.global") || section == ".nv.constant3") && !ptx::is_literal_name(symbol.name) &&
         !symbol.name.starts_with(ptx::kFillerPrefix);
}

}  // namespace

const CubinKernel* Cubin::find_kernel(std::string_view name) const {
  const auto found = std::ranges::lower_bound(kernels, name, {}, &CubinKernel::name);
  return found == kernels.end() || found->name != name ? nullptr : &*found;
}

bool looks_like_cubin(std::string_view bytes) {
  return looks_like_elf(bytes) && bytes.size() >= sizeof(Elf64_Ehdr) &&
         read_at<Elf64_Ehdr>(bytes, 0).e_machine == EM_CUDA;
}

Cubin read_cubin(std::string_view bytes) {
  if (!looks_like_cubin(bytes)) fail(ErrorKind::kFormat, "this is not a cubin");
  const ElfFile elf(bytes);
  Cubin cubin;
  cubin.relocatable = elf.type() == ET_REL;
  read_target(elf, cubin);

  struct OwnSections {
    const ElfFile::Section* info = nullptr;
    const ElfFile::Section* shared = nullptr;
  };
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_map<std::string_view, OwnSections> by_kernel(elf.sections().size() / 2, &arena);
  for (const ElfFile::Section& section : elf.sections()) {
    if (std::string_view name = section.name; consume_prefix(name, ".nv.info.")) {
      by_kernel[name].info = &section;
    } else if (consume_prefix(name, ".nv.shared.")) {
      by_kernel[name].shared = &section;
    }
  }
  cubin.kernels.reserve(by_kernel.size());

  const std::vector<ElfFile::Symbol> symbols = elf.symbols();
  std::vector<KernelResources> by_symbol(symbols.size());
  for_each_attribute(elf.find_section(".nv.info"), [&](uint8_t id, std::string_view value) {
    if (id != kRegisterCount && id != kFrameSize) return;
    const auto symbol = read_at<uint32_t>(value, 0);
    if (symbol >= by_symbol.size()) fail(ErrorKind::kFormat, "the cubin's kernel attributes are damaged");
    (id == kRegisterCount ? by_symbol[symbol].registers : by_symbol[symbol].stack_bytes) = read_at<uint32_t>(value, 4);
  });

  // Symbols can share a name or a section, and so ask for far more than the file's size.
  uint64_t work = 0;
  for (size_t i = 0; i < symbols.size(); ++i) {
    const ElfFile::Symbol& symbol = symbols[i];
    limits::check(work += symbol.name.size(), kMostRepeats * bytes.size(), "bytes of names and attributes");
    if (is_variable(elf, symbol)) cubin.variables.emplace_back(symbol.name);
    if (symbol.type != STT_FUNC || (symbol.other & kEntryFlag) == 0 || symbol.section == SHN_UNDEF) continue;

    KernelResources& resources = by_symbol[i];
    if (cubin.toolkit >= 1300 || resources.stack_bytes == 0) resources.spills = 0;
    const auto [info, shared] = by_kernel[symbol.name];
    work += info != nullptr ? info->data.size() : 0;
    read_kernel_info(info, resources);
    if (shared != nullptr) {
      const bool has_reserve = cubin.arch.number >= 90 && !cubin.relocatable && shared->size >= kReservedShared;
      resources.shared_bytes = static_cast<uint32_t>(shared->size - (has_reserve ? kReservedShared : 0));
    }
    cubin.kernels.push_back({std::string(symbol.name), std::move(resources)});
  }
  std::ranges::sort(cubin.kernels, {}, &CubinKernel::name);
  return cubin;
}

}  // namespace kpk
