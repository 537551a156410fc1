// Deferred handles: a look-up is answered at once, and the kernel is compiled at its first real use.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <set>

#include "adapter/deferred/placeholder.hpp"
#include "driver/device.hpp"
#include "os/mutex.hpp"

namespace kpk::adapter {

struct TrackedModule;

/// One kernel of one module: its handle as a library's kernel, and its function in each context. Thread-safe. No lock
/// is held during a compile, and a launch of a loaded kernel takes none. Failures are thrown.
class DeferredKernel {
 public:
  /// What the program has set, for a function or with a device for the library's kernel.
  struct Attribute {
    static constexpr int kCacheConfig = -1;  ///< In place of a CUfunction_attribute.

    int attribute;
    int value;
    CUdevice device = -1;
  };

  DeferredKernel(std::weak_ptr<TrackedModule> owner, std::string name, bool may_wait);

  const std::string& name() const { return name_; }
  bool is_function(const Placeholder& placeholder) const { return &placeholder != &as_kernel_; }

  bool is_in_library() const;
  bool may_wait() const { return may_wait_; }

  /// For the program's own look-up, at which the driver would have loaded the kernel. It compiles only what LoadAhead
  /// finds due.
  CUfunction look_up_function(CUcontext context) KPK_EXCLUDES(mutex_);

  // These compile nothing.
  CUkernel kernel_handle();
  CUfunction function_handle(CUcontext context) KPK_EXCLUDES(mutex_);
  void forget(CUcontext ended) KPK_EXCLUDES(mutex_);

  /// The driver's handle, for a call that takes a CUfunction. A library's kernel is meant for `context`, or if that is
  /// null for the stream's.
  void* real_function(Placeholder& placeholder, CUstream stream, CUcontext context = nullptr) KPK_EXCLUDES(mutex_);
  /// The same for a launch or a graph node.
  void* function_to_launch(Placeholder& placeholder, CUstream stream, CUcontext context = nullptr) KPK_EXCLUDES(mutex_);
  /// The driver's handle, for a call that asks about a CUkernel.
  CUkernel real_kernel(const Device& device) KPK_EXCLUDES(mutex_);
  /// Whether real_function() gives the library's kernel as a function, since no one CUkernel serves every context.
  bool is_per_context() const { return is_per_context_; }

  /// Notes the attribute for later if the driver is sure to accept it, and otherwise loads the kernel to ask.
  CUresult set(Placeholder& placeholder, Attribute attribute) KPK_EXCLUDES(mutex_);

 private:
  struct Function {
    explicit Function(DeferredKernel& owner) : placeholder(owner) {}
    Placeholder placeholder;
    CUdevice device = 0;
    std::vector<Attribute> attributes;
  };

  std::shared_ptr<TrackedModule> owner() const;
  Placeholder* find_function(CUcontext context) const;
  Function& function_of(const Placeholder& placeholder) KPK_REQUIRES(mutex_);
  Placeholder& function_for(Placeholder& placeholder, CUstream stream, CUcontext context) KPK_EXCLUDES(mutex_);
  bool is_sure_to_be_accepted(const Attribute& given, CUdevice device) const;
  void* load_function(Placeholder& placeholder) KPK_EXCLUDES(mutex_);
  void* load_for_all_contexts() KPK_EXCLUDES(mutex_);
  void replay(const Function& function, void* real) KPK_REQUIRES(mutex_);
  CUresult set_for_function(Placeholder& placeholder, Attribute attribute) KPK_EXCLUDES(mutex_);
  CUresult set_for_kernel(Attribute attribute) KPK_EXCLUDES(mutex_);

  const std::weak_ptr<TrackedModule> owner_;
  const std::string name_;
  const bool may_wait_;
  Placeholder as_kernel_{*this};  ///< Its `next` starts the list of functions, from which none is ever taken.
  std::atomic<bool> is_per_context_ = false;

  Mutex mutex_;
  std::list<Function> functions_ KPK_GUARDED_BY(mutex_);
  std::vector<Attribute> attributes_ KPK_GUARDED_BY(mutex_);
  std::set<CUkernel> real_kernels_ KPK_GUARDED_BY(mutex_);
};

/// The deferred kernels of one module. Thread-safe.
class DeferredKernels {
 public:
  /// Null if the module has no such kernel.
  static DeferredKernel* find(const std::shared_ptr<TrackedModule>& module, std::string_view name);
  void forget(CUcontext ended) KPK_EXCLUDES(mutex_);

 private:
  Mutex mutex_;
  std::map<std::string, DeferredKernel, std::less<>> kernels_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::adapter
