#pragma once

// Reaches the driver as the CUDA runtime does, and does what a list of steps says:
//   init            open=LIBRARY     close         load=SYMBOL (a fatbin in that library)
//   kernel=NAME     unload           pause (prints "paused" and reads a line)
//   use=DEVICE (retains its context and makes that current)      release=DEVICE      balance (fails on leftovers)
// A call that fails ends the process with its result, modulo 256.

#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <iostream>
#include <string>

#include "helpers/balance.hpp"

class Script {
 public:
  void run(const std::string& step) {
    const std::string verb = step.substr(0, step.find('='));
    const std::string object = step.substr(step.find('=') + 1);
    CUkernel kernel = nullptr;
    if (verb == "init") {
      call<decltype(cuInit)>("cuInit", 0U);
    } else if (verb == "open") {
      opened_ = require(dlopen(object.c_str(), RTLD_NOW));
    } else if (verb == "close") {
      dlclose(opened_);
    } else if (verb == "load") {
      const Wrapper wrapper{.fatbin = require(dlsym(opened_, object.c_str()))};
      call<decltype(cuLibraryLoadData)>("cuLibraryLoadData", &library_, &wrapper, nullptr, nullptr, 0U, nullptr,
                                        nullptr, 0U);
    } else if (verb == "kernel") {
      call<decltype(cuLibraryGetKernel)>("cuLibraryGetKernel", &kernel, library_, object.c_str());
    } else if (verb == "unload") {
      call<decltype(cuLibraryUnload)>("cuLibraryUnload", library_);
    } else if (verb == "use") {
      CUcontext context = nullptr;
      call<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain", &context, std::stoi(object));
      call<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent", context);
    } else if (verb == "release") {
      call<decltype(cuDevicePrimaryCtxRelease)>("cuDevicePrimaryCtxRelease", std::stoi(object));
    } else if (verb == "balance") {
      const std::string left = balance_.leftovers();
      std::cerr << left;
      if (!left.empty()) std::exit(1);
    } else {
      std::string line;
      std::cout << "paused\n" << std::flush;
      std::getline(std::cin, line);
    }
  }

 private:
  struct Wrapper {
    int magic = 0x466243B1;
    int version = 1;
    const void* fatbin = nullptr;
    const void* unused = nullptr;
  };

  static void* require(void* found) {
    if (found != nullptr) return found;
    std::cerr << dlerror() << '\n';
    std::exit(1);
  }

  template <class Function, class... Arguments>
  static void call(const char* name, Arguments... arguments) {
    static auto* const look_up = reinterpret_cast<decltype(&cuGetProcAddress)>(
        require(dlsym(require(dlopen("libcuda.so.1", RTLD_NOW)), "cuGetProcAddress_v2")));
    void* function = nullptr;
    look_up(name, &function, CUDA_VERSION, 0, nullptr);
    if (const CUresult result = reinterpret_cast<Function*>(function)(arguments...); result != CUDA_SUCCESS)
      std::exit(result);
  }

  kpk::test::Balance balance_{kpk::test::Balance::Front::kAdapter};
  void* opened_ = nullptr;
  CUlibrary library_ = nullptr;
};
