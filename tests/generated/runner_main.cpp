// Carries out a generated program, and prints the error code and the values of each step.
//
//   generated_runner FOLDER MILLISECONDS STEP...
//
// FOLDER holds the modules. MILLISECONDS bounds each wait on the device. programs.py describes the steps. Nothing here
// knows of kpack.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "board.h"

namespace {

using Words = std::vector<std::string>;

/// Ends a step with the first error code that it meets.
struct Failure {
  int code;
};

void check(int code) {
  if (code != 0) throw Failure{code};
}

/// One of the ways in which a program gets at the kernels and variables of a module.
class Module {
 public:
  virtual ~Module() = default;
  virtual void launch(const std::string& kernel, void** arguments, cudaStream_t stream) = 0;
  virtual void* address(const std::string& variable) = 0;
  /// Static shared memory, local memory and the largest block.
  virtual std::array<int, 3> attributes(const std::string& kernel) = 0;
  virtual void allow_shared(const std::string& kernel, int bytes) = 0;

 protected:
  static constexpr unsigned kThreads = 32;
};

class RuntimeModule : public Module {
 public:
  explicit RuntimeModule(const std::string& stem) : library_(dlopen((stem + ".so").c_str(), RTLD_NOW)) {
    if (library_ == nullptr) std::abort();
  }
  void launch(const std::string& kernel, void** arguments, cudaStream_t stream) override {
    check(cudaLaunchKernel(find(kernel), dim3(1), dim3(kThreads), arguments, 0, stream));
  }
  void* address(const std::string& variable) override {
    void* found = nullptr;
    check(cudaGetSymbolAddress(&found, find(variable)));
    return found;
  }
  std::array<int, 3> attributes(const std::string& kernel) override {
    cudaFuncAttributes all{};
    check(cudaFuncGetAttributes(&all, find(kernel)));
    return {static_cast<int>(all.sharedSizeBytes), static_cast<int>(all.localSizeBytes), all.maxThreadsPerBlock};
  }
  void allow_shared(const std::string& kernel, int bytes) override {
    check(cudaFuncSetAttribute(find(kernel), cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  }

 private:
  const void* find(const std::string& name) const {
    return reinterpret_cast<const void* (*)(const char*)>(dlsym(library_, "find_symbol"))(name.c_str());
  }

  void* library_;
};

class DriverModule : public Module {
 public:
  void launch(const std::string& kernel, void** arguments, cudaStream_t stream) override {
    check(cuLaunchKernel(launchable(kernel), 1, 1, 1, kThreads, 1, 1, 0, stream, arguments, nullptr));
  }
  std::array<int, 3> attributes(const std::string& kernel) override {
    const auto get = [&](CUfunction_attribute attribute) {
      int value = 0;
      check(cuFuncGetAttribute(&value, attribute, function(kernel)));
      return value;
    };
    return {get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES), get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
            get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)};
  }
  void allow_shared(const std::string& kernel, int bytes) override {
    check(cuFuncSetAttribute(function(kernel), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes));
  }

 protected:
  virtual CUfunction function(const std::string& name) = 0;
  virtual CUfunction launchable(const std::string& name) { return function(name); }

  static void* pointer_to(CUdeviceptr address) {
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
};

class ContextModule : public DriverModule {
 public:
  explicit ContextModule(const std::string& stem) { check(cuModuleLoad(&module_, (stem + ".fatbin").c_str())); }
  void* address(const std::string& variable) override {
    CUdeviceptr found = 0;
    check(cuModuleGetGlobal(&found, nullptr, module_, variable.c_str()));
    return pointer_to(found);
  }

 private:
  CUfunction function(const std::string& name) override {
    CUfunction found = nullptr;
    check(cuModuleGetFunction(&found, module_, name.c_str()));
    return found;
  }

  CUmodule module_ = nullptr;
};

class LibraryModule : public DriverModule {
 public:
  explicit LibraryModule(const std::string& stem) {
    check(cuLibraryLoadFromFile(&library_, (stem + ".fatbin").c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  }
  void* address(const std::string& variable) override {
    CUdeviceptr found = 0;
    check((variable == "managed" ? cuLibraryGetManaged : cuLibraryGetGlobal)(&found, nullptr, library_,
                                                                             variable.c_str()));
    return pointer_to(found);
  }

 private:
  CUkernel kernel(const std::string& name) {
    CUkernel found = nullptr;
    check(cuLibraryGetKernel(&found, library_, name.c_str()));
    return found;
  }
  CUfunction function(const std::string& name) override {
    CUfunction found = nullptr;
    check(cuKernelGetFunction(&found, kernel(name)));
    return found;
  }
  CUfunction launchable(const std::string& name) override { return reinterpret_cast<CUfunction>(kernel(name)); }

  CUlibrary library_ = nullptr;
};

class Runner {
 public:
  Runner(std::string folder, int bound) : folder_(std::move(folder)), bound_(bound) { start(); }

  void run(const std::string& step) {
    Words words;
    std::istringstream text(step);
    for (std::string word; std::getline(text, word, ':');) words.push_back(word);
    std::printf("%s ->", step.c_str());
    try {
      (this->*steps().at(words.at(0)))(words);
    } catch (const Failure& failure) {
      std::printf(" error %d", failure.code);
      cudaGetLastError();
    }
    std::puts("");
  }

 private:
  using Step = void (Runner::*)(const Words&);

  static const std::map<std::string, Step>& steps() {
    static const std::map<std::string, Step> all{
        {"open", &Runner::open},     {"launch", &Runner::launch},   {"graph", &Runner::graph},
        {"get", &Runner::get},       {"set", &Runner::set},         {"attributes", &Runner::attributes},
        {"shared", &Runner::shared}, {"wait", &Runner::wait},       {"release", &Runner::release},
        {"join", &Runner::join},     {"results", &Runner::results}, {"reset", &Runner::reset},
        {"fill", &Runner::fill}};
    return all;
  }

  void start() {
    check(cudaHostAlloc(reinterpret_cast<void**>(&board_), sizeof(Board), cudaHostAllocMapped));
    *board_ = {};
    check(cudaHostAlloc(reinterpret_cast<void**>(&word_), sizeof(int), cudaHostAllocDefault));
    check(cudaMalloc(&flag_, sizeof(int)));
    check(cudaEventCreateWithFlags(&order_, cudaEventDisableTiming));
    for (cudaStream_t& stream : streams_) check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaStreamCreateWithFlags(&waiting_stream_, cudaStreamNonBlocking));
  }

  Module& module(const Words& words) {
    const auto found = modules_.find(words.at(1));
    if (found == modules_.end()) throw Failure{cudaErrorInvalidResourceHandle};  // It could not be opened.
    return *found->second;
  }

  /// The streams take turns, and an event keeps their work in the order of the steps.
  void enqueue(const std::function<void(cudaStream_t)>& work) {
    cudaStream_t stream = streams_.at(turn_++ % streams_.size());
    check(cudaStreamWaitEvent(stream, order_));
    work(stream);
    check(cudaEventRecord(order_, stream));
  }

  void launch_on(cudaStream_t stream, const Words& words, size_t kernel, int value) {
    int slot = launches_++ % kSlots;
    std::array<void*, 4> arguments{static_cast<void*>(&board_), static_cast<void*>(&flag_), &slot, &value};
    module(words).launch(words.at(kernel), arguments.data(), stream);
  }

  void copy(void* to, const void* from) {
    enqueue([&](cudaStream_t stream) { check(cudaMemcpyAsync(to, from, sizeof(int), cudaMemcpyDefault, stream)); });
    check(cudaEventSynchronize(order_));
  }

  void store(void* address, int value) {
    *word_ = value;
    copy(address, word_);
  }

  void open(const Words& words) {
    const std::string stem = folder_ + "/" + words.at(1);
    if (words.at(2) == "runtime") modules_[words[1]] = std::make_unique<RuntimeModule>(stem);
    if (words.at(2) == "library") modules_[words[1]] = std::make_unique<LibraryModule>(stem);
    if (words.at(2) == "module") modules_[words[1]] = std::make_unique<ContextModule>(stem);
  }

  void launch(const Words& words) {
    enqueue([&](cudaStream_t stream) { launch_on(stream, words, 2, std::stoi(words.at(3))); });
  }

  void graph(const Words& words) {
    enqueue([&](cudaStream_t stream) {
      check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
      int code = 0;
      try {
        for (size_t kernel = 2; kernel < words.size(); ++kernel) launch_on(stream, words, kernel, 3);
      } catch (const Failure& failure) {
        code = failure.code;
      }
      cudaGraph_t captured = nullptr;
      check(cudaStreamEndCapture(stream, &captured));
      check(code);
      cudaGraphExec_t ready = nullptr;
      check(cudaGraphInstantiate(&ready, captured, 0));
      for (int round = 0; round < 2; ++round) check(cudaGraphLaunch(ready, stream));
    });
  }

  void get(const Words& words) {
    copy(word_, module(words).address(words.at(2)));
    std::printf(" %d", *word_);
  }

  void set(const Words& words) { store(module(words).address(words.at(2)), std::stoi(words.at(3))); }

  void attributes(const Words& words) {
    for (const int value : module(words).attributes(words.at(2))) std::printf(" %d", value);
  }

  void shared(const Words& words) { module(words).allow_shared(words.at(2), std::stoi(words.at(3))); }

  void wait(const Words& words) {
    store(flag_, 0);
    board_->started = board_->seen = 0;
    launch_on(waiting_stream_, words, 2, bound_);
    const volatile int& started = board_->started;
    while (started == 0 && cudaStreamQuery(waiting_stream_) == cudaErrorNotReady) {
    }
  }

  void release(const Words& /*words*/) { store(flag_, 1); }

  void join(const Words& /*words*/) {
    check(cudaStreamSynchronize(waiting_stream_));
    std::printf(board_->seen != 0 ? " released" : " timed out");
  }

  void results(const Words& /*words*/) {
    check(cudaEventSynchronize(order_));
    for (int slot = 0; slot < launches_ && slot < kSlots; ++slot) std::printf(" %d", board_->results[slot]);
  }

  void reset(const Words& /*words*/) {
    check(cudaDeviceReset());
    start();
  }

  void fill(const Words& /*words*/) {  // NOLINT(readability-convert-member-functions-to-static): it is a Step.
    constexpr size_t kLeftFree = 16 << 20;
    void* spared = nullptr;
    check(cudaMalloc(&spared, kLeftFree));
    void* block = nullptr;
    for (size_t size = size_t{1} << 38; size >= (2 << 20); size /= 2) {
      while (cudaMalloc(&block, size) == cudaSuccess) {
      }
    }
    cudaGetLastError();
    check(cudaFree(spared));
  }

  const std::string folder_;
  const int bound_;
  std::map<std::string, std::unique_ptr<Module>> modules_;
  Board* board_ = nullptr;
  int* word_ = nullptr;  ///< Pinned, so that a copy does not wait for other streams.
  void* flag_ = nullptr;
  cudaEvent_t order_ = nullptr;
  std::array<cudaStream_t, 2> streams_{};
  cudaStream_t waiting_stream_ = nullptr;
  size_t turn_ = 0;
  int launches_ = 0;
};

}  // namespace

int main(int count, char** arguments) try {
  if (count < 3) return 2;
  Runner runner(arguments[1], std::stoi(arguments[2]));
  for (int step = 3; step < count; ++step) runner.run(arguments[step]);
} catch (const Failure& failure) {
  std::printf("cannot start: error %d\n", failure.code);
  return 1;
}
