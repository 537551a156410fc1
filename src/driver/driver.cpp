#include "driver/driver.hpp"

#include <bit>

#include "base/error.hpp"
#include "base/once.hpp"
#include "base/scoped_value.hpp"
#include "driver/interposers.hpp"
#include "os/files.hpp"
#include "os/shared_library.hpp"

namespace kpk {
namespace {

constexpr std::string_view kWithoutGpu = "To compile without a GPU, name an architecture, as in --device sm_90.";

SharedLibrary open_library() {
  try {
    return SharedLibrary(kDriverLibrary);
  } catch (const Error& error) {
    fail(ErrorKind::kNoDevice, "there is no NVIDIA driver (", error.what(),
         ").\nInstall one, or give the container access to the GPU. ", kWithoutGpu);
  }
}

/// Fills in one member of the table.
template <auto Member, class... Arguments>
void resolve(const char* name, CUresult (*&entry)(Arguments...)) {
  static std::atomic<CUresult (*)(Arguments...)> function = nullptr;
  void* const found = driver_function(name);
  if (found == nullptr) {
    fail(ErrorKind::kNoDevice, "the NVIDIA driver is too old: it lacks ", name, ". Install driver 525 or later.");
  }
  function = entry = reinterpret_cast<CUresult (*)(Arguments...)>(found);
  if (is_drivers(found)) return;
  // An interposer may pass the call on to one of the adapter's hooks, which must not take it for the program's.
  entry = [](Arguments... arguments) {
    const ScopedValue<bool> own(is_own_call(), true);
    return function.load()(arguments...);
  };
}

std::string identify_build(const void* function) {
  const std::string path = real_path(object_containing(function).value_or(LoadedObject{}).path);
  return cat(base_name(path), ", ", file_status(path).value_or(FileStatus{}).size, " bytes");
}

Driver open_driver() {
  const SharedLibrary library = open_library();
  Driver table;
#define KPK_STRING(text) #text
#define KPK_RESOLVE(name) resolve<&Driver::name>(KPK_STRING(name), table.name);
  KPK_DRIVER_FUNCTIONS(KPK_RESOLVE)
#undef KPK_RESOLVE
#undef KPK_STRING
  table.get_green_context = reinterpret_cast<decltype(table.get_green_context)>(driver_function("cuStreamGetGreenCtx"));

  const CUresult result = table.cuInit(0);
  if (result == CUDA_ERROR_STUB_LIBRARY) {
    fail(ErrorKind::kNoDevice, kDriverLibrary, " is the toolkit's stub, not a driver.\n",
         "Take the toolkit's stubs folder out of ", kLibraryPathVariable, ". ", kWithoutGpu);
  }
  if (result != CUDA_SUCCESS) {
    fail(ErrorKind::kNoDevice, "the NVIDIA driver found no usable GPU: ", table.describe(result),
         ".\nCheck nvidia-smi and CUDA_VISIBLE_DEVICES. ", kWithoutGpu);
  }
  int version = 0;
  table.check(table.cuDriverGetVersion(&version), "read the driver's version");
  table.version = to_version_number(version);
  table.build = identify_build(library.find("cuLinkComplete"));
  return table;
}

}  // namespace

CUresult Driver::load_library(CUlibrary& library, const void* image, const char* kernel, Bytes bytes) const {
  CUlibraryOption option = CU_LIBRARY_BINARY_IS_PRESERVED;
  void* yes = std::bit_cast<void*>(uintptr_t{1});
  CUresult result =
      cuLibraryLoadData(&library, image, nullptr, nullptr, 0, &option, &yes, bytes == Bytes::kKept ? 1 : 0);
  if (result != CUDA_SUCCESS || kernel == nullptr) return result;
  CUkernel found = nullptr;
  result = cuLibraryGetKernel(&found, library, kernel);
  if (result != CUDA_SUCCESS) cuLibraryUnload(library);
  return result;
}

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
  // Any other result is about the state of the GPU or the context, which no other image would change.
  const bool blames_image = result == CUDA_ERROR_INVALID_IMAGE || result == CUDA_ERROR_NO_BINARY_FOR_GPU ||
                            result == CUDA_ERROR_INVALID_SOURCE || result == CUDA_ERROR_INVALID_PTX ||
                            result == CUDA_ERROR_NOT_FOUND;
  const char* const hint =
      result == CUDA_ERROR_NOT_INITIALIZED ? ". CUDA does not work in a child forked after its first use" : "";
  throw Error(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorKind::kOutOfMemory : ErrorKind::kDriver,
              cat("cannot ", action, ": ", describe(result), hint), {result, blames_image});
}

const Driver& driver() {
  return make_once([] { return open_driver(); });
}

}  // namespace kpk
