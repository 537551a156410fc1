#include "driver/driver.hpp"

#include "support/error.hpp"
#include "support/process.hpp"

namespace kpk {
namespace {

constexpr std::string_view kWithoutGpu = "To compile without a GPU, name an architecture, as in --device sm_90.";

SharedLibrary open_library() {
  try {
    return SharedLibrary("libcuda.so.1");
  } catch (const Error& error) {
    fail(ErrorKind::kNoDevice, "there is no NVIDIA driver (", error.what(),
         ").\nInstall one, or give the container access to the GPU. ", kWithoutGpu);
  }
}

template <class Function>
void resolve(const SharedLibrary& library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(library.find(name));
  if (function == nullptr) {
    fail(ErrorKind::kNoDevice, "the NVIDIA driver is too old: it lacks ", name, ". Install driver 525 or later.");
  }
}

Driver open_driver() {
  const SharedLibrary library = open_library();
  Driver table;
#define KPK_STRING(text) #text
#define KPK_RESOLVE(name) resolve(library, KPK_STRING(name), table.name);
  KPK_DRIVER_FUNCTIONS(KPK_RESOLVE)
#undef KPK_RESOLVE
#undef KPK_STRING

  const CUresult result = table.cuInit(0);
  if (result == CUDA_ERROR_STUB_LIBRARY) {
    fail(ErrorKind::kNoDevice, "libcuda.so.1 is the toolkit's stub, not a driver.\n",
         "Take the toolkit's stubs folder out of LD_LIBRARY_PATH. ", kWithoutGpu);
  }
  if (result != CUDA_SUCCESS) {
    fail(ErrorKind::kNoDevice, "the NVIDIA driver found no usable GPU: ", table.describe(result),
         ".\nCheck nvidia-smi and CUDA_VISIBLE_DEVICES. ", kWithoutGpu);
  }
  int version = 0;
  table.check(table.cuDriverGetVersion(&version), "read the driver's version");
  table.version = static_cast<uint32_t>(version / 1000 * 100 + version % 1000 / 10);
  return table;
}

}  // namespace

std::string Driver::describe(CUresult result) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &meaning);
  if (name == nullptr || meaning == nullptr) return cat("CUDA error ", static_cast<int>(result));
  return cat(name, " (", meaning, ')');
}

void Driver::check(CUresult result, std::string_view action) const {
  if (result == CUDA_SUCCESS) return;
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorKind::kOutOfMemory : ErrorKind::kDriver, "cannot ", action, ": ",
       describe(result),
       result == CUDA_ERROR_NOT_INITIALIZED ? ". CUDA does not work in a child forked after its first use" : "");
}

const Driver& driver() {
  static const Driver table = open_driver();
  return table;
}

}  // namespace kpk
