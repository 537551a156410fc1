#include "compile/driver_compiler.hpp"

#include <array>
#include <memory>
#include <mutex>

#include "binary/fatbin.hpp"
#include "compile/pool.hpp"
#include "driver/device.hpp"
#include "driver/driver.hpp"
#include "package/module.hpp"
#include "ptx/outline.hpp"

namespace kpk {
namespace {

// CU_JIT_SPLIT_COMPILE, which older headers lack.
constexpr int kSplitCompileOption = 34;
constexpr uint32_t kFirstWithSplitCompile = 1300;

std::shared_mutex contexts_in_use;

int choose_device(Arch target) {
  std::optional<int> idle;
  for (const Device& device : all_devices()) {
    if (device.arch.number != target.number) continue;
    if (active_primary_context(device.ordinal) != nullptr) return device.ordinal;
    if (!idle) idle = device.ordinal;
  }
  if (idle) return *idle;
  fail(ErrorKind::kNoDevice, "the driver compiles only for this machine's GPUs, and none is ", target.sm_name(),
       ". Run this on such a GPU, or build kpack with a toolkit that knows it.");
}

struct DestroyLink {
  void operator()(CUlinkState link) const { driver().cuLinkDestroy(link); }
};

std::string link(std::string_view input, Arch target, unsigned threads) {
  const Driver& cuda = driver();
  std::array<char, 4096> log{};
  std::array names{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                   std::bit_cast<CUjit_option>(kSplitCompileOption)};
  std::array<void*, 3> values{log.data(), reinterpret_cast<void*>(log.size() - 1),
                              reinterpret_cast<void*>(uintptr_t{threads})};
  const bool splits = threads > 1 && cuda.version >= kFirstWithSplitCompile;
  CUlinkState state = nullptr;
  cuda.check(cuda.cuLinkCreate(splits ? 3 : 2, names.data(), values.data(), &state), "start the driver's compiler");
  const std::unique_ptr<CUlinkState_st, DestroyLink> owner(state);

  const auto check = [&](CUresult result) {
    if (result == CUDA_SUCCESS) return;
    std::string lines;
    for (const std::string_view line : split(log.data(), "\n")) lines += cat("\n  ", printable(line, 400));
    fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorKind::kOutOfMemory : ErrorKind::kCompile, "the driver for CUDA ",
         format_version(cuda.version), " refused the PTX for ", target.sm_name(), ": ", cuda.describe(result), lines);
  };
  for (const std::string_view piece : split_fatbins(input)) {
    check(cuda.cuLinkAddData(state, CU_JIT_INPUT_FATBINARY, const_cast<char*>(piece.data()), piece.size(), "unit", 0,
                             nullptr, nullptr));
  }
  void* cubin = nullptr;
  size_t size = 0;
  check(cuda.cuLinkComplete(state, &cubin, &size));
  return {static_cast<const char*>(cubin), size};
}

}  // namespace

std::string wrap_for_driver(std::string_view text, std::string_view ptxas) {
  const ptx::Header header = ptx::read_header(text);
  const std::string options = ptxas.empty() ? "" : cat(' ', ptxas, ' ');
  return write_fatbin({{.kind = FatbinEntry::Kind::kPtx,
                        .arch = header.target,
                        .isa = header.isa,
                        .options = options,
                        .stored = text}});
}

std::string compile_with_driver(std::string_view text, const CompileOptions& options, CompileControl control) {
  const std::string input =
      looks_like_fatbin(text) ? std::string(text) : wrap_for_driver(text, join(options.ptxas, " "));
  const std::shared_lock lock(contexts_in_use);
  const ScopedRelaxedCapture relaxed;
  const ScopedContext context(choose_device(options.target));

  // The driver and its compiler register their exit handlers at first use, and those must not run beside a compile.
  [[maybe_unused]] static const bool is_prepared = [&] {
    link(wrap_for_driver(kEmptyModule, ""), options.target, 1);
    Pool::hook_exit();
    return true;
  }();
  return link(input, options.target, control.threads);
}

std::unique_lock<std::shared_mutex> hold_driver_compiles() { return std::unique_lock(contexts_in_use); }

}  // namespace kpk
