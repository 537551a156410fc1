// Usage: module_user STEP...
//
// Uses the module API through dlsym, or with LINKED through the dynamic linker:
//   private        asks for cuGetExportTable, as NVIDIA's libraries do
//   devices        prints how many GPUs there are
//   module=FILE    library=FILE    load the file's bytes from memory
//   function=NAME  looks a kernel up
//   hidden=NAME    does so past the adapter, as cuFFT does
// It first opens the library that OPEN_FIRST names, for all to see. A call that fails ends the process with its result,
// modulo 256.

#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>

#define SPELL(symbol) #symbol
#ifdef LINKED
#define DRIVER(name) name
#else
#define DRIVER(name) reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), SPELL(name)))
#endif

namespace {

void require(CUresult result) {
  if (result != CUDA_SUCCESS) std::exit(result);
}

void* find_past_adapter(const char* symbol) {
  auto* const libc_dlsym = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34"));
  return libc_dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol);
}

}  // namespace

int main(int argc, char** argv) {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  if (const char* const library = std::getenv("OPEN_FIRST")) dlopen(library, RTLD_NOW | RTLD_GLOBAL);
  require(DRIVER(cuInit)(0));
  require(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
  require(DRIVER(cuCtxSetCurrent)(context));
  for (int i = 1; i < argc; ++i) {
    const std::string step = argv[i];
    const std::string verb = step.substr(0, step.find('='));
    const std::string object = step.substr(step.find('=') + 1);
    std::ifstream file(object, std::ios::binary);
    const std::string image(std::istreambuf_iterator<char>(file), {});
    if (verb == "private") {
      const void* table = nullptr;
      const CUuuid unknown{};
      DRIVER(cuGetExportTable)(&table, &unknown);
    } else if (int count = 0; verb == "devices") {
      require(DRIVER(cuDeviceGetCount)(&count));
      std::cout << count << '\n';
    } else if (verb == "module") {
      require(DRIVER(cuModuleLoadData)(&module, image.c_str()));
    } else if (CUlibrary library = nullptr; verb == "library") {
      require(DRIVER(cuLibraryLoadData)(&library, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
      require(DRIVER(cuLibraryGetModule)(&module, library));
    } else if (verb == "function") {
      require(DRIVER(cuModuleGetFunction)(&function, module, object.c_str()));
    } else {
      auto* const look_up = reinterpret_cast<decltype(&cuModuleGetFunction)>(find_past_adapter("cuModuleGetFunction"));
      require(look_up(&function, module, object.c_str()));
    }
  }
}
