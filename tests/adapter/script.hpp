#pragma once

// Reaches the driver as the CUDA runtime does, and does what a list of steps says:
//   init            open=LIBRARY     close         load=SYMBOL (a fatbin in that library)
//   call=FUNCTION:TEXT (in that library)            launch (the last kernel)    variable=NAME
//   wrapper=SYMBOL (loads a wrapper in that library)     who=FUNCTION (prints the file that has it)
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
    if (verb == "init") {
      call<decltype(cuInit)>("cuInit", 0U);
    } else if (verb == "open") {
      opened_ = require(dlopen(object.c_str(), RTLD_NOW));
    } else if (verb == "close") {
      dlclose(opened_);
    } else if (verb == "call") {
      const size_t colon = object.find(':');
      auto* const function =
          reinterpret_cast<int (*)(const char*)>(require(dlsym(opened_, object.substr(0, colon).c_str())));
      if (const int result = function(object.c_str() + colon + 1); result != 0) std::exit(result);
    } else if (verb == "load" || verb == "wrapper") {
      const Wrapper wrapper{.fatbin = require(dlsym(opened_, object.c_str()))};
      call<decltype(cuLibraryLoadData)>("cuLibraryLoadData", &library_, verb == "load" ? &wrapper : wrapper.fatbin,
                                        nullptr, nullptr, 0U, nullptr, nullptr, 0U);
    } else if (verb == "launch") {
      void* argument = static_cast<void*>(&opened_);
      call<decltype(cuLaunchKernel)>("cuLaunchKernel", reinterpret_cast<CUfunction>(kernel_), 1U, 1U, 1U, 1U, 1U, 1U,
                                     0U, nullptr, &argument, nullptr);
    } else if (verb == "variable") {
      CUdeviceptr address = 0;
      call<decltype(cuLibraryGetGlobal)>("cuLibraryGetGlobal", &address, nullptr, library_, object.c_str());
    } else if (verb == "who") {
      Dl_info owner{};
      dladdr(find(object.c_str()), &owner);
      std::cout << owner.dli_fname << '\n';
    } else if (verb == "kernel") {
      call<decltype(cuLibraryGetKernel)>("cuLibraryGetKernel", &kernel_, library_, object.c_str());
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

  static void* find(const char* name) {
    static auto* const look_up = reinterpret_cast<decltype(&cuGetProcAddress)>(
        require(dlsym(require(dlopen("libcuda.so.1", RTLD_NOW)), "cuGetProcAddress_v2")));
    void* function = nullptr;
    look_up(name, &function, CUDA_VERSION, 0, nullptr);
    return function;
  }

  template <class Function, class... Arguments>
  static void call(const char* name, Arguments... arguments) {
    if (const CUresult result = reinterpret_cast<Function*>(find(name))(arguments...); result != CUDA_SUCCESS)
      std::exit(result);
  }

  kpk::test::Balance balance_{kpk::test::Balance::Front::kAdapter};
  void* opened_ = nullptr;
  CUlibrary library_ = nullptr;
  CUkernel kernel_ = nullptr;
};
