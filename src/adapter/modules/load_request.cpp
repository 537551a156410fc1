#include "adapter/modules/load_request.hpp"

#include <algorithm>
#include <cstring>

#include "arch/compatibility.hpp"
#include "binary/elf.hpp"
#include "binary/fatbin.hpp"
#include "os/files.hpp"
#include "package/import.hpp"
#include "package/link_set.hpp"
#include "ptx/clean.hpp"
#include "ptx/outline.hpp"

namespace kpk::adapter {
namespace {

// Newer headers' CU_JIT_SPLIT_COMPILE and CU_JIT_BINARY_LOADER_THREAD_COUNT, which do not change the code.
constexpr std::array kThreadOptions{34, 35};
constexpr unsigned kDefaultLevel = 4;

/// The ptxas option that does the same: empty if none is needed, and nothing if there is none.
std::optional<std::string> as_ptxas_option(int option, void* given) {
  const auto value = static_cast<unsigned>(reinterpret_cast<uintptr_t>(given));
  auto if_off = value == 0 ? std::optional<std::string>("") : std::nullopt;
  switch (option) {
    case CU_JIT_MAX_REGISTERS:
      return value > 0 ? cat("-maxrregcount=", value) : "";
    case CU_JIT_OPTIMIZATION_LEVEL:
      return value > kDefaultLevel ? std::nullopt : std::optional(value < kDefaultLevel ? cat("-O", value) : "");
    case CU_JIT_GENERATE_LINE_INFO:
      return value != 0 ? "-lineinfo" : "";
    case CU_JIT_CACHE_MODE:
      if (value == CU_JIT_CACHE_OPTION_CG) return "-dlcm=cg";
      return value == CU_JIT_CACHE_OPTION_CA ? "-dlcm=ca" : if_off;
    case CU_JIT_GENERATE_DEBUG_INFO:
    case CU_JIT_LOG_VERBOSE:
      return if_off;
    case CU_JIT_TARGET:  // The caller compares it with the GPU.
    case CU_JIT_WALL_TIME:
    case CU_JIT_INFO_LOG_BUFFER:
    case CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES:
    case CU_JIT_ERROR_LOG_BUFFER:
    case CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES:
    case CU_JIT_TARGET_FROM_CUCONTEXT:
      return "";
    default:
      return std::ranges::count(kThreadOptions, option) > 0 ? std::optional<std::string>("") : std::nullopt;
  }
}

bool has_host_tables(const void* given) {
  const auto* const tables = static_cast<const CUlibraryHostUniversalFunctionAndDataTable*>(given);
  return tables != nullptr && (tables->functionWindowSize > 0 || tables->dataWindowSize > 0);
}

/// A CUjit_target is an architecture's number, plus a constant for each suffix.
void apply_target(unsigned target, LoadRequest& request) {
  constexpr unsigned kSpecific = 0x10000;
  constexpr unsigned kFamily = 0x20000;
  const unsigned suffix = target & ~(kSpecific - 1);
  request.target = suffix == kSpecific || suffix == kFamily ? target - suffix : target;
  if (suffix != kSpecific) return;
  // Plain PTX is then compiled for that one architecture, which allows it more static shared memory.
  Image* newest = nullptr;
  for (Image& image : request.module.images) {
    const bool fits = image.is_ptx() && !why_not_ptx(image.arch, {request.target});
    if (fits && (newest == nullptr || image.arch > newest->arch)) newest = &image;
  }
  if (newest != nullptr) newest->arch = {request.target, Arch::Suffix::kSpecific};
}

void apply(const LoadOptions& options, LoadRequest& request) {
  for (size_t i = 0; i < options.library.size(); ++i) {
    const int option = options.library[i];
    if (option == CU_LIBRARY_BINARY_IS_PRESERVED) continue;
    if (option == CU_LIBRARY_HOST_UNIVERSAL_FUNCTION_AND_DATA_TABLE && !has_host_tables(options.library_values[i]))
      continue;
    request.reason = cat("it is loaded with CUlibraryOption ", option, ", which only the driver can honour");
  }
  std::vector<std::string> more;
  for (size_t i = 0; i < options.jit.size(); ++i) {
    const int option = options.jit[i];
    const std::optional<std::string> ptxas = as_ptxas_option(option, options.jit_values[i]);
    if (!ptxas) request.reason = cat("it is loaded with CUjit_option ", option, ", which only the driver can honour");
    if (ptxas && !ptxas->empty()) more.push_back(*ptxas);
    if (option == CU_JIT_TARGET)
      apply_target(static_cast<unsigned>(reinterpret_cast<uintptr_t>(options.jit_values[i])), request);
  }
  request.has_compiler_options = !more.empty();
  for (Image& image : request.module.images) {
    if (more.empty() || !image.is_ptx()) continue;
    if (!image.options.empty() && image.options != kRelocatableOption)
      request.reason = "both the fatbin and the call that loads it have compiler options";
    image.options = join(more, " ");
  }
}

}  // namespace

bool LoadOptions::has_error_log() const { return std::ranges::count(jit, CU_JIT_ERROR_LOG_BUFFER) > 0; }

void LoadOptions::report_success() const {
  const auto value_of = [&](CUjit_option option) {
    const auto found = std::ranges::find(jit, option);
    return found == jit.end() ? nullptr : &jit_values[found - jit.begin()];
  };
  if (void** const time = value_of(CU_JIT_WALL_TIME)) *time = nullptr;  // The bits of 0.0F.
  for (const auto& [buffer_option, size_option] :
       {std::pair(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES),
        std::pair(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)}) {
    void** const buffer = value_of(buffer_option);
    void** const size = value_of(size_option);
    if (buffer == nullptr || *buffer == nullptr || size == nullptr || *size == nullptr) continue;
    *static_cast<char*>(*buffer) = '\0';
    *size = nullptr;
  }
}

LoadRequest read_request(const SharedBytes& file, const LoadOptions& options) {
  LoadRequest request;
  if (looks_like_fatbin(file.view)) {
    const Fatbin fatbin = read_fatbin(file.view);
    request = {.module = {.images = images_of(fatbin, nullptr)}, .fatbin = file.view.data()};
    if (std::ranges::count(fatbin, FatbinEntry::Kind::kLtoIr, &FatbinEntry::kind) > 0)
      request.reason = "it holds LTO-IR";
    request.is_inert = request.reason.empty() && is_link_stub(request.module.images);
    const auto is_relocatable = [](const Image& image) { return contains(image.options, kRelocatableOption); };
    request.is_piece = std::ranges::any_of(request.module.images, is_relocatable);
  } else if (ptx::looks_like_ptx(file.view)) {
    const std::string_view text = c_string_at(file.view, 0);
    const ptx::Header header = ptx::read_header(ptx::clean_header(text));
    request.module.images = {
        {.kind = Image::Kind::kPtx, .arch = header.target, .version = header.isa, .code = Blob::raw({text})}};
  } else {
    request.is_inert = true;
  }
  apply(options, request);
  return request;
}

LoadRequest read_request(const void* image, const LoadOptions& options) {
  const auto* const bytes = static_cast<const char*>(image);
  const std::string_view magic(bytes, strnlen(bytes, sizeof FatbinWrapper::kMagic));
  if (looks_like_elf(magic)) return {.is_inert = true};
  if (!is_wrapper(image)) {
    const bool is_fatbin = looks_like_fatbin(magic);
    LoadRequest request = read_request(SharedBytes{is_fatbin ? fatbin_at(image) : bytes}, options);
    request.form = is_fatbin ? Form::kFatbin : Form::kText;
    return request;
  }
  const auto wrapper = read_at<FatbinWrapper>({bytes, sizeof(FatbinWrapper)}, 0);
  LoadRequest request = read_request(wrapper.fatbin, options);
  request.form = Form::kWrapper;
  if (wrapper.version == FatbinWrapper::kPlain || wrapper.pieces == nullptr) return request;
  for (const void* const* piece = wrapper.pieces; *piece != nullptr; ++piece) request.pieces.push_back(*piece);
  // In the order of the file, as `kpack warm` finds them.
  std::ranges::sort(request.pieces, std::less());
  request.is_inert = request.is_inert && request.pieces.empty();
  return request;
}

SharedBytes read_image_file(const char* path) {
  // The driver reads the file too if it gets the module, which a pipe would not allow.
  const std::optional<FileStatus> status = file_status(path);
  return status && status->is_regular ? SharedBytes::own(read_file(path, limits::kImageBytes)) : SharedBytes();
}

bool is_wrapper(const void* image) { return std::strncmp(static_cast<const char*>(image), "\xB1\x43\x62\x46", 4) == 0; }

void LoadRequest::add_link_sets() {
  std::vector<Module> modules;
  for (const void* const piece : pieces) {
    LoadRequest one = read_request(piece, {});
    if (!one.reason.empty()) reason = one.reason;
    if (const Image* const opaque = one.module.opaque_image()) reason = "it holds " + describe_unreadable(*opaque);
    modules.push_back(std::move(one.module));
  }
  if (has_compiler_options) reason = "it needs a device link (-rdc), and is loaded with compiler options";
  std::ranges::move(make_link_sets(modules), std::back_inserter(module.images));
}

}  // namespace kpk::adapter
