// A double of libcuda.so.1. It runs no kernel, but keeps the driver's books and refuses what the driver
// refuses: driver/conformance_test.cpp runs against both. FAKE_CUDA_DEVICES lists its GPUs, and FAKE_CUDA_VERSION
// is its version, such as 12040. At exit it writes to the file that FAKE_CUDA_BOOKS names a line for each GPU: how many
// references its primary context has, and how often that has been made. With FAKE_CUDA_CAPTURING, a blocking stream
// counts as being captured, and a call that would end the capture aborts.
//
// It shares no code with kpack, so that a mistake in kpack is not made on both sides.
//
// A kernel with "waiter" in its name runs until one with "releaser" is launched, or fake_release() is called. The real
// driver makes every load wait for it. The double fails such a load with CUDA_ERROR_LAUNCH_TIMEOUT in place of hanging,
// after as many seconds as FAKE_CUDA_PATIENCE says.
#pragma once

#include <string>
#include <thread>
#include <vector>

namespace fake {

constexpr const char* kDefaultDevices = "90,86,120,90";

/// nvPTXCompiler refuses it, and the fake driver's compiler ignores it.
constexpr const char* kDriverOnlyInstruction = "driver.only;";

struct Launch {
  std::string kernel;
  int device = 0;
  std::vector<unsigned> shape;  ///< Grid, block and shared bytes.
  std::vector<std::string> arguments;
  bool cooperative = false;
  /// Of cuLaunchKernelEx: each one's ID, and the first three words of its value.
  std::vector<std::vector<unsigned>> attributes{};
};

struct Record {
  bool initialised = false;
  int library_loads = 0;
  int links = 0;  ///< Completed by cuLinkComplete.
  int live_libraries = 0;
  int context_loads = 0;  ///< Kernels brought into a context. The real driver waits for running ones then.
  std::vector<std::thread::id> loading_threads;
  std::vector<Launch> launches;
};

[[gnu::visibility("default")]] Record record();

/// The next `count` images are refused with that CUresult, which by default calls them invalid.
[[gnu::visibility("default")]] void refuse_loads(int count, int result = 200);

/// The next `count` calls of cuLinkAddData fail with that CUresult, whatever their input.
[[gnu::visibility("default")]] void refuse_links(int count, int result);

/// Stands for the private call by which the runtimes of CUDA 11 load a module. It sets a CUmodule.
extern "C" [[gnu::visibility("default")]] int fake_load_privately(void* module, const void* image);

/// Ends the kernels that wait.
extern "C" [[gnu::visibility("default")]] void fake_release();

/// From now on, no module with 2 MiB of variables or more can be loaded into a context.
extern "C" [[gnu::visibility("default")]] void fake_fill_memory();

/// A line for each cuLaunchKernel and cuStreamWaitEvent since the last call: "launch on 7" or "7 waits for 9".
extern "C" [[gnu::visibility("default")]] const char* fake_take_stream_log();

/// The next cuLibraryUnload fails. It has a C name so that a program can look for it.
extern "C" [[gnu::visibility("default")]] void fake_refuse_unload();

}  // namespace fake
