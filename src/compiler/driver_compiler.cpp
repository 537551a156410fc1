#include "compiler/driver_compiler.hpp"

#include <algorithm>
#include <array>
#include <memory>

#include "base/once.hpp"
#include "binary/fatbin.hpp"
#include "compiler/link_contexts.hpp"
#include "driver/driver.hpp"
#include "package/module.hpp"
#include "ptx/outline.hpp"

namespace kpk {
namespace {

// CU_JIT_SPLIT_COMPILE, which older headers lack.
constexpr int kSplitCompileOption = 34;
constexpr uint32_t kFirstWithSplitCompile = 1300;

/// Whether a call of the driver's linker has failed for the code that it was given. The other results are about the
/// GPU, the context or the system, and may pass. The driver has no result of its own for some faults of a link.
bool refuses_code(CUresult result, bool has_log) {
  constexpr std::array kRefusals{CUDA_ERROR_INVALID_PTX,    CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                                 CUDA_ERROR_INVALID_IMAGE,  CUDA_ERROR_NO_BINARY_FOR_GPU,
                                 CUDA_ERROR_INVALID_SOURCE, CUDA_ERROR_NOT_FOUND,
                                 CUDA_ERROR_NOT_SUPPORTED,  CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND};
  return std::ranges::count(kRefusals, result) > 0 || (result == CUDA_ERROR_UNKNOWN && has_log);
}

class DriverCompiler final : public Compiler {
 public:
  explicit DriverCompiler(const Driver& cuda) : cuda_(cuda) {}

  std::string identity() const override { return cat("driver ", cuda_.version, ' ', cuda_.build); }

  std::vector<std::string> translate_options(std::string_view recorded) const override {
    const std::vector<std::string_view> options = split(recorded, " ");
    return {options.begin(), options.end()};
  }

  // The driver opens libraries when it makes its first context, and again at its first link.
  void prepare(Arch target, int ordinal) const override {
    try {
      const LinkContext context(target, current_ordinal().value_or(ordinal));
      if (!is_prepared_) link(wrap_for_driver(kEmptyModule, ""), target, 1);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the cache may have every unit.
    }
    is_prepared_ = true;
  }
  bool is_prepared() const override { return is_prepared_; }

 private:
  std::string run(const CompileInput& input) const override {
    const std::string fatbins = looks_like_fatbin(input.text)
                                    ? std::string(input.text)
                                    : wrap_for_driver(input.text, join(input.options.ptxas, " "));
    const LinkContext context(input.options.target);
    return link(fatbins, input.options.target, input.threads);
  }

  std::string link(std::string_view fatbins, Arch target, unsigned threads) const;

  const Driver& cuda_;
  mutable std::atomic<bool> is_prepared_ = false;
};

std::string DriverCompiler::link(std::string_view fatbins, Arch target, unsigned threads) const {
  std::array<char, 4096> log{};
  std::array names{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                   std::bit_cast<CUjit_option>(kSplitCompileOption)};
  std::array<void*, 3> values{log.data(), reinterpret_cast<void*>(log.size() - 1),
                              reinterpret_cast<void*>(uintptr_t{threads})};
  const bool splits = threads > 1 && cuda_.version >= kFirstWithSplitCompile;
  CUlinkState state = nullptr;
  cuda_.check(cuda_.cuLinkCreate(splits ? 3 : 2, names.data(), values.data(), &state), "start the driver's compiler");
  const std::unique_ptr<CUlinkState_st, decltype(cuda_.cuLinkDestroy)> owner(state, cuda_.cuLinkDestroy);

  const auto check = [&](CUresult result) {
    if (result == CUDA_SUCCESS) return;
    const bool is_refusal = refuses_code(result, log[0] != '\0');
    std::string message =
        cat("the driver for CUDA ", format_version(cuda_.version),
            is_refusal ? " refused the PTX for " : " failed for ", target.sm_name(), ": ", cuda_.describe(result));
    for (const std::string_view line : split(log.data(), "\n")) message += cat("\n  ", printable(line, 400));
    if (result == CUDA_ERROR_OUT_OF_MEMORY) fail(ErrorKind::kOutOfMemory, message);
    if (!is_refusal) fail(ErrorKind::kDriver, message);
    refuse_ptx(message);
  };
  for (const std::string_view piece : split_fatbins(fatbins)) {
    check(cuda_.cuLinkAddData(state, CU_JIT_INPUT_FATBINARY, const_cast<char*>(piece.data()), piece.size(), "unit", 0,
                              nullptr, nullptr));
  }
  void* cubin = nullptr;
  size_t size = 0;
  check(cuda_.cuLinkComplete(state, &cubin, &size));
  return {static_cast<const char*>(cubin), size};
}

}  // namespace

const Compiler& driver_compiler() {
  return make_once([] { return DriverCompiler(driver()); });
}

std::string wrap_for_driver(std::string_view text, std::string_view ptxas) {
  const ptx::Header header = ptx::read_header(text);
  const std::string options = ptxas.empty() ? "" : cat(' ', ptxas, ' ');
  return write_fatbin({{.kind = FatbinEntry::Kind::kPtx,
                        .arch = header.target,
                        .isa = header.isa,
                        .options = options,
                        .stored = text}});
}

}  // namespace kpk
