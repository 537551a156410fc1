// libFuzzer targets for the project's parsers. FUZZ_TARGET chooses one. An Error is the right answer to bad input;
// anything else that goes wrong is a finding.

#include <cstdlib>
#include <map>

#include "arch/arch_list.hpp"
#include "binary/elf.hpp"
#include "compiler/ptxas_options.hpp"
#include "loader/settings.hpp"
#include "nvrtc/outcome.hpp"
#include "ops/bundle.hpp"
#include "ops/package_records.hpp"
#include "ops/zip_file.hpp"
#include "os/process.hpp"
#include "package/format.hpp"
#include "package/import.hpp"
#include "package/name_index.hpp"
#include "package/pack.hpp"
#include "package/spelling.hpp"
#include "ptx/clean.hpp"
#include "ptx/split.hpp"
#include "recipes/recorded_module.hpp"
#include "recipes/recording.hpp"
#include "rewrite/fatbin_edit.hpp"
#include "rewrite/host_file.hpp"
#include "select/route.hpp"
#include "store/export.hpp"

namespace {

using namespace kpk;

void require(bool holds) {
  if (!holds) std::abort();
}

template <class T>
void patch(std::string& bytes, uint64_t offset, T value) {
  slice(bytes, offset, sizeof value);
  std::memcpy(&bytes[offset], &value, sizeof value);
}

void use_modules(std::vector<Module> modules) {
  for (Module& module : modules) {
    explain_no_route(module, {{90}, 1300}, {});
    explain_choice(module, {{121}}, {Policy::kUpgrade});
    for (Image& image : module.images) {
      image.code.checksum = image.plan.checksum = std::nullopt;
      if (!image.is_ptx() || !image.has_current_plan()) continue;
      const ptx::Plan plan = plan_of(image);
      if (!plan.units.empty()) ptx::unit_text(image.read_ptx(), plan, plan.units[0]);
    }
    for (const std::string& name : module.kernels) short_name(name);
    index_module(module, plan_of);
  }
}

/// No mutation would get past a checksum, so they are made right first.
void package(std::string bytes) {
  constexpr uint64_t kHeader = 24;
  constexpr uint64_t kSection = 32;
  const uint64_t table_end = kHeader + kSection * std::min(read_at<uint32_t>(bytes, 12), 300U);
  for (uint64_t at = kHeader; at < table_end; at += kSection) {
    patch(bytes, at + 24, checksum(slice(bytes, read_at<uint64_t>(bytes, at + 8), read_at<uint64_t>(bytes, at + 16))));
  }
  patch(bytes, table_end, checksum(slice(bytes, 0, table_end)));
  use_modules(read_package({bytes}).modules);
}

void seal_entry(std::string& bytes, uint64_t start, uint64_t size) {
  patch(bytes, start + size - 8, checksum(slice(bytes, start, size - 8)));
}

void entry(std::string bytes) {
  seal_entry(bytes, 0, bytes.size());
  if (!entry_fault(bytes, entry_key(bytes))) ptx::decode_plan(decode_entry(bytes));
}

void exported(std::string bytes) {
  for (uint64_t at = 12;;) {
    const auto size = read_at<uint64_t>(bytes, at);
    if (size == 0) break;
    seal_entry(bytes, at + 8, size);
    at += 8 + size;
  }
  for (const std::string_view each : read_export(bytes)) decode_entry(each);
}

void imported(std::string_view magic, std::string bytes) {
  use_modules(import_file({bytes.replace(0, magic.size(), magic)}, "input").modules);
}

/// Gives each fatbin that can move a copy of its first entry, or takes that away, and packs the others anew.
void rewritten(std::string_view magic, std::string bytes) {
  const SharedBytes file{bytes.replace(0, magic.size(), magic)};
  const std::unique_ptr<HostFile> host = HostFile::open(file);
  for (const Embedded& code : host->other_code()) read_embedded(code, file, "input");
  Replacements replacements;
  for (const Site& site : host->sites()) {
    std::vector<SharedBytes> entries;
    for (const FatbinEntry& entry : read_fatbin(site.fatbin)) {
      entries.push_back(repack_entry(entry, {}).value_or(SharedBytes{entry.whole}));
      if (site.can_move && entry.kind == FatbinEntry::Kind::kSass && entry.encoding == Encoding::kRaw &&
          looks_like_elf(entry.stored))
        entries.push_back(make_sass_entry(entry.stored, {120}, entry, {}));
    }
    if (entries.empty()) continue;
    if (site.can_move && bytes.size() % 2 == 0) entries.push_back({read_fatbin(site.fatbin)[0].whole});
    if (site.can_move && bytes.size() % 2 != 0) entries = {entries.back()};
    const Chunks fatbin = join_entries(entries, site.can_move ? 0 : site.fatbin.size());
    require(read_fatbin(fatbin.joined()).size() == entries.size());
    replacements[site.fatbin.data()] = fatbin;
  }
  require(host->rewrite({}).joined() == bytes);
  const std::string copy = host->rewrite(replacements).joined();
  HostFile::open({copy});
}

void bundle(const std::string& bytes) {
  const std::map<std::string, Chunks> changed{{"k/a.so", Chunks({"new"})}};
  ops::update_record("k.dist-info/RECORD", bytes, changed);
  ops::UnpackLimit limit(bytes.size());
  limit.count_bytes(limits::kBundleAllowance);  // So that a bomb ends soon.
  for (ops::BundleReader reader({bytes}, limit); reader.next();) reader.read([](std::string_view) {});
  if (bytes.starts_with("PK")) ops::ZipFile({bytes}).copy({{1, changed.begin()->second}}, [](std::string_view) {});
}

/// No mutation would get past the compression of a record, so the input is also read as one.
void recording(const std::string& bytes) {
  for (const StoredRecord& stored : parse_recording(bytes).records) stored.read();
  if (bytes.size() % 2 == 0) use_modules({decode_recorded_module(bytes).module});
  const nvrtc::Call call = nvrtc::decode_call(bytes);
  nvrtc::identity_in_recording(nvrtc::for_gpu(nvrtc::for_older_library(call).value_or(call), 90));
}

void ptx_text(const std::string& bytes) {
  const std::string text = ptx::clean(bytes);
  const ptx::Plan plan = ptx::split_module(text);
  require(ptx::clean(text) == text && ptx::decode_plan(ptx::encode_plan(plan)) == plan);
  for (const ptx::Unit& unit : plan.units) require(hash128(ptx::unit_text(text, plan, unit)) == unit.hash);
}

void profile(const std::string& bytes) {
  static const std::vector<Module> modules{{.name = "m.cu", .kernels = {"_Z4gemmI6__halfLi128EEvPKT_i", "plain"}}};
  const NameIndex kernels(modules, NameIndex::Subject::kKernels);
  for (const Selector& line : parse_profile(bytes)) {
    comparable(demangle(line.name));
    kernels.match_line(line);
    require(!contains(line.text(), "\n"));
  }
  kernels.match_one(Selector::parse(bytes));
}

void arch_list(const std::string& bytes) {
  if (bytes.size() % 2 == 0) parse_device_list(bytes);
  parse_arch_list(bytes, [] { return std::vector<Arch>{{90}}; });
}

/// A line for each variable, in turn.
void settings(const std::string& bytes) {
  const std::vector<std::string_view> lines = split(bytes, "\n");
  size_t line = 0;
  for (const auto& [name, value] : describe_settings({}))
    set_environment_variable(name.c_str(), line < lines.size() ? std::string(lines[line++]) : "");
  const Settings read = read_settings();
  require(read.budget.jobs >= 1 && read.budget.jobs <= kMostJobs && read.budget.memory > 0);
  describe_settings(read);
  translate_ptxas_options(bytes);
}

const std::map<std::string, std::function<void(std::string)>> kTargets{
    {"package", package},
    {"entry", entry},
    {"export", exported},
    {"fatbin", [](std::string bytes) { imported("\x50\xED\x55\xBA", std::move(bytes)); }},
    {"elf", [](const std::string& bytes) { imported(bytes.starts_with('!') ? "!<arch>\n" : "\177ELF", bytes); }},
    {"pe", [](std::string bytes) { imported("MZ", std::move(bytes)); }},
    {"linked", [](std::string bytes) { rewritten("\177ELF", std::move(bytes)); }},
    {"objects", [](std::string bytes) { rewritten("", std::move(bytes)); }},
    {"dll", [](std::string bytes) { rewritten("MZ", std::move(bytes)); }},
    {"bundle", bundle},
    {"recording", recording},
    {"ptx", ptx_text},
    {"profile", profile},
    {"arch", arch_list},
    {"settings", settings},
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {  // NOLINT(readability-identifier-naming)
  static const auto& target = kTargets.at(environment_variable("FUZZ_TARGET").value_or(""));
  try {
    target({bytes, size});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
