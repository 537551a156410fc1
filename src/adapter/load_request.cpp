#include "adapter/load_request.hpp"

#include <algorithm>
#include <cstring>

#include "binary/elf.hpp"
#include "binary/fatbin.hpp"
#include "package/import.hpp"
#include "ptx/clean.hpp"
#include "ptx/outline.hpp"

namespace kpk::adapter {
namespace {

/// What the CUDA runtime passes, as in fatbinary_section.h.
struct Wrapper {
  static constexpr std::string_view kMagic = "\xB1\x43\x62\x46";
  static constexpr int32_t kPlain = 1;

  int32_t magic;
  int32_t version;
  const void* fatbin;
  const void* const* pieces;  ///< After a device link: its inputs, and then null.
};

// Newer headers' CU_JIT_SPLIT_COMPILE and CU_JIT_BINARY_LOADER_THREAD_COUNT, which do not change the code.
constexpr std::array kThreadOptions{34, 35};
constexpr unsigned kDefaultLevel = 4;
constexpr std::string_view kNeedsLink = "it needs a device link (-rdc)";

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
  }
  for (Image& image : request.module.images) {
    if (more.empty() || !image.is_ptx()) continue;
    if (!image.options.empty()) request.reason = "both the fatbin and the call that loads it have compiler options";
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
    const auto is_relocatable = [](const Image& image) { return contains(image.options, "--compile-only"); };
    if (std::ranges::any_of(request.module.images, is_relocatable)) request.reason = kNeedsLink;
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
  const std::string_view magic(bytes, strnlen(bytes, Wrapper::kMagic.size()));
  if (looks_like_elf(magic)) return {.is_inert = true};
  if (magic != Wrapper::kMagic) {
    const bool is_fatbin = looks_like_fatbin(magic);
    LoadRequest request = read_request(SharedBytes{is_fatbin ? fatbin_at(image) : bytes}, options);
    request.form = is_fatbin ? Form::kFatbin : Form::kText;
    return request;
  }
  const auto wrapper = read_at<Wrapper>({bytes, sizeof(Wrapper)}, 0);
  LoadRequest request = read_request(wrapper.fatbin, options);
  request.form = Form::kWrapper;
  if (wrapper.version != Wrapper::kPlain && wrapper.pieces != nullptr && *wrapper.pieces != nullptr) {
    request.reason = kNeedsLink;
    request.is_inert = false;
  }
  return request;
}

}  // namespace kpk::adapter
