// The fake driver's own compiler and linker, which are NVIDIA's underneath. PTX and its recorded options reach them as
// they were given.

#include <atomic>
#include <sstream>

#include "fake_driver/images.hpp"
#include "fake_driver/state.hpp"

using namespace fake;

struct CUlinkState_st {
  unsigned arch;
  std::vector<std::string> pieces;
  std::string cubin;
  char* log = nullptr;
  size_t log_size = 0;
};

namespace {

std::atomic<int> open_links = 0;
std::atomic<int> links_to_refuse = 0;
std::atomic<int> link_refusal = 0;

bool runs_on(unsigned built, bool is_arch_specific, unsigned arch) {
  return is_arch_specific ? built == arch : built / 10 == arch / 10 && built <= arch;
}

CUresult compile(std::string text, const std::string& options, unsigned arch, std::string& cubin, std::string* log) {
  if (variable("CUDA_DISABLE_PTX_JIT") == "1") return CUDA_ERROR_JIT_COMPILATION_DISABLED;
  text.resize(std::strlen(text.c_str()));
  for (size_t at = 0; (at = text.find(kDriverOnlyInstruction, at)) != std::string::npos;)
    text.erase(at, std::strlen(kDriverOnlyInstruction));
  const std::string gpu = "sm_" + std::to_string(arch);
  const bool is_arch_specific = text.find(".target " + gpu + 'a') != std::string::npos;
  std::vector<std::string> arguments{"--gpu-name=" + gpu + (is_arch_specific ? "a" : "")};
  std::istringstream words(options);
  for (std::string word; words >> word;) arguments.push_back(word);

  std::string said;
  const std::optional<std::string> made = assemble(text, arguments, said);
  if (log != nullptr) *log = said;
  cubin = made.value_or("");
  return made ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

/// Every function of nvJitLink returns 0 for success.
template <class... Arguments>
bool call_linker(const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(find_linker_function(name))(arguments...) == 0;
}

CUresult choose(const std::vector<Image>& images, unsigned arch, std::string& cubin, std::string* log) {
  const Image* ptx = nullptr;
  for (const Image& image : images) {
    if (image.is_ptx && image.arch <= arch) ptx = &image;
    if (image.is_ptx || !runs_on(image.arch, image.is_arch_specific, arch)) continue;
    cubin = image.code;
    return CUDA_SUCCESS;
  }
  if (ptx == nullptr) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  // The real driver reads PTX up to its NUL.
  if (ptx->code.find('\0') == std::string::npos) return CUDA_ERROR_INVALID_PTX;
  return compile(ptx->code, ptx->options, arch, cubin, log);
}

/// A whole module needs no link.
CUresult join_pieces(const std::vector<std::string>& pieces, unsigned arch, std::string& cubin, std::string* log) {
  constexpr int kCubinInput = 1;
  if (pieces.size() == 1 && !parse_cubin(pieces[0]).is_relocatable) {
    cubin = pieces[0];
    return CUDA_SUCCESS;
  }
  const std::string gpu = "-arch=sm_" + std::to_string(arch);
  const char* options[] = {gpu.c_str(), "-no-cache"};
  void* link = nullptr;
  bool is_well = call_linker("nvJitLinkCreate", &link, uint32_t{2}, +options);
  for (const std::string& piece : pieces)
    is_well = is_well && call_linker("nvJitLinkAddData", link, kCubinInput, piece.data(), piece.size(), "piece");
  size_t size = 0;
  is_well =
      is_well && call_linker("nvJitLinkComplete", link) && call_linker("nvJitLinkGetLinkedCubinSize", link, &size);
  cubin.resize(size);
  is_well = is_well && call_linker("nvJitLinkGetLinkedCubin", link, cubin.data());
  call_linker("nvJitLinkDestroy", &link);
  if (!is_well && log != nullptr) *log = "the link failed";
  return is_well ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

CUresult unwrap(const void* const* wrapper, unsigned arch, std::string& cubin, std::string* log) {
  const CUresult result = code_for(wrapper[1], arch, cubin, log);
  const auto* piece = static_cast<const void* const*>(wrapper[2]);
  if (result != CUDA_ERROR_NO_BINARY_FOR_GPU || piece == nullptr) return result;
  std::vector<std::string> pieces;
  for (; *piece != nullptr; ++piece) {
    if (const CUresult failure = code_for(*piece, arch, pieces.emplace_back(), log); failure != CUDA_SUCCESS)
      return failure;
  }
  return join_pieces(pieces, arch, cubin, log);
}

}  // namespace

CUresult fake::code_for(const void* image, unsigned arch, std::string& cubin, std::string* log) {
  const auto* const bytes = static_cast<const char*>(image);
  const std::string_view magic(bytes, strnlen(bytes, 4));
  if (magic == "\xB1\x43\x62\x46") return unwrap(static_cast<const void* const*>(image), arch, cubin, log);
  if (is_fatbin(image)) return choose(unpack_fatbin(image), arch, cubin, log);
  if (!is_cubin(image))
    return std::strstr(bytes, ".version") != nullptr ? compile(bytes, "", arch, cubin, log) : CUDA_ERROR_INVALID_IMAGE;
  cubin = cubin_at(image);
  const Cubin built = parse_cubin(cubin);
  return runs_on(built.arch, built.is_arch_specific, arch) ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

void fake::refuse_links(int count, int result) {
  link_refusal = result;
  links_to_refuse = count;
}

CUresult cuLinkCreate(unsigned count, CUjit_option* options, void** values, CUlinkState* link) {
  // The real driver opens its compiler's library now, and so waits for any thread that is inside dlopen.
  static std::atomic<bool> has_compiler = false;
  if (!has_compiler) has_compiler = find_own_function("cuInit") != nullptr;
  return call([&](State& s) {
    if (current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    // The real driver shuts down at exit too, and a link that is running then corrupts the heap.
    [[maybe_unused]] static const int registered = std::atexit([] {
      if (open_links > 0) std::abort();
    });
    ++open_links;
    *link = new CUlinkState_st{s.archs[current()->device]};
    for (unsigned i = 0; i < count; ++i) {
      if (options[i] == CU_JIT_ERROR_LOG_BUFFER) (*link)->log = static_cast<char*>(values[i]);
      if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) (*link)->log_size = reinterpret_cast<size_t>(values[i]);
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuLinkAddData(CUlinkState link, CUjitInputType type, void* image, size_t size, const char* /*name*/,
                       unsigned /*count*/, CUjit_option* /*options*/, void** /*values*/) {
  if (links_to_refuse-- > 0) return static_cast<CUresult>(link_refusal.load());
  std::string log;
  std::string cubin;
  const CUresult result = type == CU_JIT_INPUT_PTX ? compile({static_cast<const char*>(image), size}, "--compile-only",
                                                             link->arch, cubin, &log)
                                                   : code_for(image, link->arch, cubin, &log);
  if (link->log_size > 0) link->log[log.copy(link->log, link->log_size - 1)] = '\0';
  if (result == CUDA_SUCCESS) link->pieces.push_back(cubin);
  return result;
}

CUresult cuLinkComplete(CUlinkState state, void** cubin, size_t* size) {
  if (const CUresult result = join_pieces(state->pieces, state->arch, state->cubin, nullptr); result != CUDA_SUCCESS)
    return result;
  *cubin = state->cubin.data();
  *size = state->cubin.size();
  return on_device(0, [](State& s) { ++s.record.links; });
}

CUresult cuLinkDestroy(CUlinkState link) {
  delete link;
  --open_links;
  return CUDA_SUCCESS;
}
