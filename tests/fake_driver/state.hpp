#pragma once

// The fake driver's books. Nothing is ever freed, so that a stale handle is recognised.

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop
#include <unistd.h>

#include <list>
#include <map>
#include <mutex>
#include <set>

#include "fake_driver/cubins.hpp"
#include "fake_driver/fake_driver.hpp"
#include "fake_driver/system.hpp"

struct CUctx_st {
  int device;
  int retained = 0;
  int generation = 0;     ///< Raised when it is reset or destroyed, which ends its modules.
  bool is_green = false;  ///< Its modules are then the primary context's.
  int times_made = 0;
  bool has_waiter = false;  ///< A kernel is running that does not end by itself.
};

/// Also what a CUfunction points to.
struct CUkern_st {
  CUlib_st* library;
  std::string name;
  CUmod_st* module = nullptr;                     ///< Null for a CUkernel.
  std::map<std::pair<int, int>, int> attributes;  ///< By device and attribute.
};

struct CUmod_st {
  CUlib_st* library;
  CUctx_st* context;
  int generation;
  std::map<std::string, CUkern_st> functions;
  std::map<std::string, uint64_t> variables;  ///< Each holds 1 if it has an initialiser.
  /// The kernels whose code has been sent to the GPU, and for each whether it is still queued behind a running one.
  std::map<std::string, bool> sent;
};

/// A library, or the code of a module.
struct CUlib_st {
  std::map<int, fake::Cubin> cubins;  ///< By device.
  CUresult fault = CUDA_SUCCESS;      ///< What a device without a cubin is told.
  std::map<std::string, CUkern_st> kernels;
  std::list<CUmod_st> modules;
  const void* preserved = nullptr;  ///< The caller's bytes, which must stay until it is unloaded.
  char first_byte = 0;
  bool is_module = false;
  bool unloaded = false;
};

namespace fake {

constexpr int kLargestShared = 227 * 1024;

struct State {
  std::mutex mutex;
  Record record;
  pid_t process = 0;
  int loads_to_refuse = 0;
  CUresult refusal_result = CUDA_ERROR_INVALID_IMAGE;
  bool refuses_unload = false;
  bool is_memory_full = false;
  std::string stream_log;
  std::vector<unsigned> archs;
  std::vector<CUctx_st> primary_contexts;
  std::list<CUctx_st> other_contexts;
  std::list<CUlib_st> libraries;
};
State& state();

/// Null if the thread has none.
CUcontext current();

template <class Body>
CUresult call(const Body& body) {
  const std::lock_guard lock(state().mutex);
  return state().process == getpid() ? body(state()) : CUDA_ERROR_NOT_INITIALIZED;
}

template <class Body>
CUresult on_device(int device, const Body& body) {
  return call([&](State& s) {
    if (static_cast<size_t>(device) >= s.archs.size()) return CUDA_ERROR_INVALID_DEVICE;
    body(s);
    return CUDA_SUCCESS;
  });
}

bool loads_eagerly();
/// The context that owns the current one's modules. Null if the thread has none.
CUcontext owner_of_current();
/// Brings every library into a new context, if loading is eager.
void after_context_made(State& s, CUcontext context);
void release_waiters(State& s);

CUresult module_in_context(CUlib_st& library, CUmodule& module);
CUfunction function_in(CUmodule module, const std::string& name);
CUresult bring_into_context(State& s, CUkern_st& kernel, CUmodule& module);

/// The real driver does not wait here, but the kernel's first launch does.
void send_kernel(State& s, CUmodule module, const std::string& name);
/// What a call gives that would hang behind a running kernel.
CUresult held_up();

/// Null for what is no function or kernel, which the real driver refuses too if it points at zeros.
inline CUkern_st* kernel_of(void* handle) {
  return handle != nullptr && *static_cast<void**>(handle) != nullptr ? static_cast<CUkern_st*>(handle) : nullptr;
}

/// The cubin that an image of any kind gives on a GPU, by compiling if need be.
CUresult code_for(const void* image, unsigned arch, std::string& cubin, std::string* log = nullptr);

}  // namespace fake
