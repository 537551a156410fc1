#pragma once

// Reaches the driver as the CUDA runtime does, and does what a list of steps says:
//   init            open=LIBRARY     close         load=SYMBOL (a fatbin in that library)
//   call=FUNCTION:TEXT (in that library)            launch (the last kernel)    variable=NAME
//   wrapper=SYMBOL (loads a wrapper in that library)     who=FUNCTION (prints the file that has it)
//   kernel=NAME     unload           pause (prints "paused" and reads a line)
//   use=DEVICE (retains its context and makes that current)      release=DEVICE      balance (fails on leftovers)
//   module=SYMBOL (as load, by cuModuleLoadData)     select=NUMBER (an earlier library or module, from 0)
//   function (the last kernel's)     shared=BYTES (sets its limit)     reset=DEVICE     context (makes a new one)
//   fake=FUNCTION (of the double's)     chdir=FOLDER     move=FROM:TO
// A call that fails ends the process with its result, modulo 256.

#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string>
#include <tuple>
#include <vector>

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
      loaded_.emplace_back(library_, module_ = nullptr);
    } else if (verb == "module") {
      const Wrapper wrapper{.fatbin = require(dlsym(opened_, object.c_str()))};
      call<decltype(cuModuleLoadData)>("cuModuleLoadData", &module_, &wrapper);
      loaded_.emplace_back(library_ = nullptr, module_);
    } else if (verb == "select") {
      std::tie(library_, module_) = loaded_.at(std::stoul(object));
    } else if (verb == "function") {
      if (module_ == nullptr) function();
    } else if (verb == "shared") {
      call<decltype(cuFuncSetAttribute)>("cuFuncSetAttribute", function(),
                                         CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, std::stoi(object));
    } else if (verb == "reset") {
      call<decltype(cuDevicePrimaryCtxReset)>("cuDevicePrimaryCtxReset", std::stoi(object));
    } else if (verb == "context") {
      CUcontext context = nullptr;
      using Create = CUresult(CUcontext*, void*, unsigned, CUdevice);
      reinterpret_cast<Create*>(require(dlsym(driver(), "cuCtxCreate_v4")))(&context, nullptr, 0, 0);
    } else if (verb == "fake") {
      reinterpret_cast<void (*)()>(require(dlsym(driver(), ("fake_" + object).c_str())))();
    } else if (verb == "chdir") {
      std::filesystem::current_path(object);
    } else if (verb == "move") {
      std::filesystem::rename(object.substr(0, object.find(':')), object.substr(object.find(':') + 1));
    } else if (verb == "kernel" && module_ != nullptr) {
      call<decltype(cuModuleGetFunction)>("cuModuleGetFunction", reinterpret_cast<CUfunction*>(&kernel_), module_,
                                          object.c_str());
    } else if (verb == "variable" && module_ != nullptr) {
      CUdeviceptr address = 0;
      call<decltype(cuModuleGetGlobal)>("cuModuleGetGlobal", &address, nullptr, module_, object.c_str());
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

  CUfunction function() {
    auto* found = reinterpret_cast<CUfunction>(kernel_);
    if (module_ == nullptr) call<decltype(cuKernelGetFunction)>("cuKernelGetFunction", &found, kernel_);
    return found;
  }

  static void* driver() { return require(dlopen("libcuda.so.1", RTLD_NOW)); }

  static void* find(const char* name) {
    static auto* const look_up =
        reinterpret_cast<decltype(&cuGetProcAddress)>(require(dlsym(driver(), "cuGetProcAddress_v2")));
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
  CUmodule module_ = nullptr;
  std::vector<std::pair<CUlibrary, CUmodule>> loaded_;
  CUkernel kernel_ = nullptr;
};
