// The fake driver's own compiler, which is nvPTXCompiler underneath.

#include <elf.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "base/bytes.hpp"
#include "binary/fatbin.hpp"
#include "compiler/linker.hpp"
#include "compiler/nvptx_compiler.hpp"
#include "compiler/ptxas_options.hpp"
#include "fake_driver/images.hpp"
#include "fake_driver/state.hpp"
#include "os/conventions.hpp"
#include "os/process.hpp"
#include "os/shared_library.hpp"
#include "ptx/clean.hpp"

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

bool runs_on(unsigned built, bool is_arch_specific, unsigned arch) {
  return is_arch_specific ? built == arch : built / 10 == arch / 10 && built <= arch;
}

/// The driver is given no length, and trusts the header.
std::string_view cubin_at(const char* image) {
  const auto h = kpk::read_at<Elf64_Ehdr>({image, sizeof(Elf64_Ehdr)}, 0);
  return {image,
          std::max(h.e_shoff + size_t{h.e_shnum} * h.e_shentsize, h.e_phoff + size_t{h.e_phnum} * h.e_phentsize)};
}

CUresult compile(std::string_view text, std::string_view options, unsigned arch, std::string& cubin, std::string* log) {
  if (kpk::environment_variable("CUDA_DISABLE_PTX_JIT") == "1") return CUDA_ERROR_JIT_COMPILATION_DISABLED;
  try {
    const bool is_piece = kpk::contains(options, "--compile-only");
    cubin =
        kpk::compile_ptx(kpk::replace_all(kpk::ptx::clean(text), kDriverOnlyInstruction, ""),
                         {{arch}, (is_piece ? kpk::translate_piece_options : kpk::translate_ptxas_options)(options)});
    return CUDA_SUCCESS;
  } catch (const kpk::Error& error) {
    if (log != nullptr) *log = error.what();
    return CUDA_ERROR_INVALID_PTX;
  }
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
  if (pieces.size() == 1 && !kpk::read_cubin(pieces[0]).relocatable) return cubin = pieces[0], CUDA_SUCCESS;
  std::string fatbins;
  for (const std::string& piece : pieces)
    fatbins += kpk::write_fatbin({{.kind = kpk::FatbinEntry::Kind::kSass, .arch = {arch}, .stored = piece}});
  try {
    cubin = kpk::nvjitlink().compile({fatbins, {{arch}}});
    return CUDA_SUCCESS;
  } catch (const kpk::Error& error) {
    if (log != nullptr) *log = error.what();
    return CUDA_ERROR_INVALID_PTX;
  }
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
  kpk::nvjitlink().prepare({arch}, -1);
  return join_pieces(pieces, arch, cubin, log);
}

}  // namespace

CUresult fake::code_for(const void* image, unsigned arch, std::string& cubin, std::string* log) {
  const auto* const bytes = static_cast<const char*>(image);
  const std::string_view magic(bytes, strnlen(bytes, 4));
  if (magic == "\xB1\x43\x62\x46") return unwrap(static_cast<const void* const*>(image), arch, cubin, log);
  if (is_fatbin(image)) return choose(unpack_fatbin(image), arch, cubin, log);
  if (magic != ELFMAG)
    return kpk::ptx::looks_like_ptx(bytes) ? compile(bytes, "", arch, cubin, log) : CUDA_ERROR_INVALID_IMAGE;
  cubin = cubin_at(bytes);
  const kpk::Arch built = kpk::read_cubin(cubin).arch;
  return runs_on(built.number, built.suffix == kpk::Arch::Suffix::kSpecific, arch) ? CUDA_SUCCESS
                                                                                   : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult cuLinkCreate(unsigned count, CUjit_option* options, void** values, CUlinkState* link) {
  // The real driver opens its compiler's library now, and so waits for any thread that is inside dlopen.
  static std::atomic<bool> has_compiler = false;
  if (!has_compiler) has_compiler = kpk::SharedLibrary(kpk::kDriverLibrary).find("cuInit") != nullptr;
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
  if (kpk::read_cubin(state->pieces.at(0)).relocatable) kpk::nvjitlink().prepare({state->arch}, -1);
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
