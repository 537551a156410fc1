// The hooks that exchange a deferred handle for the driver's own. Their signatures are in hook_list.hpp.

#include "adapter/hook_list.hpp"
#include "adapter/hooks/guarded.hpp"
#include "adapter/hooks/hook_table.hpp"
#include "adapter/look_up.hpp"

namespace kpk::adapter {
namespace {

using OldKernelNode = CUDA_KERNEL_NODE_PARAMS_v1;
using KernelNode = CUDA_KERNEL_NODE_PARAMS_v2;

/// CUgraphNodeParams, which older headers lack. `kernel` counts only in a kernel's node.
struct AnyNode {
  int type;
  int reserved[3];
  KernelNode kernel;
  char rest[240 - sizeof(KernelNode)];
};
#if CUDA_VERSION >= 12020
static_assert(sizeof(AnyNode) == sizeof(CUgraphNodeParams));
static_assert(sizeof(KernelNode) == sizeof(CUDA_KERNEL_NODE_PARAMS_v3));
#endif

/// What a call does with a kernel. A graph may launch its nodes at any time.
enum class Purpose { kAsk, kLaunch };

CUfunction exchanged(CUfunction function, CUstream stream, Purpose purpose) {
  Placeholder* const placeholder = Placeholder::of(function);
  if (placeholder == nullptr) return function;
  DeferredKernel& kernel = placeholder->kernel;
  if (purpose == Purpose::kLaunch && kernel.may_wait())
    return static_cast<CUfunction>(kernel.function_to_launch(*placeholder, stream));
  void* const real = placeholder->real;
  return static_cast<CUfunction>(real != nullptr ? real : kernel.real_function(*placeholder, stream));
}

CUkernel exchanged(CUkernel kernel, CUdevice device) {
  Placeholder* const placeholder = Placeholder::of(kernel);
  if (placeholder == nullptr || placeholder->kernel.is_function(*placeholder)) return kernel;
  return placeholder->kernel.real_kernel(find_device(device));
}

void exchange_in(OldKernelNode& node) { node.func = exchanged(node.func, nullptr, Purpose::kLaunch); }

void exchange_in(KernelNode& node) {
  Placeholder* const placeholder = Placeholder::of(node.kern);
  if (node.func != nullptr) {
    node.func = exchanged(node.func, nullptr, Purpose::kLaunch);
    if (placeholder != nullptr) node.kern = nullptr;  // It counts only without a function.
  } else if (placeholder != nullptr) {
    void* const real = placeholder->kernel.function_to_launch(*placeholder, nullptr, node.ctx);
    const bool is_function = placeholder->kernel.is_per_context();
    node.func = is_function ? static_cast<CUfunction>(real) : nullptr;
    node.kern = is_function ? nullptr : static_cast<CUkernel>(real);
  }
}

void exchange_in(AnyNode& node) { exchange_in(node.kernel); }

bool is_kernel_node(const AnyNode* node) { return node != nullptr && node->type == CU_GRAPH_NODE_TYPE_KERNEL; }
bool is_kernel_node(const void* node) { return node != nullptr; }

/// An argument as the driver is to get it.
template <class Argument>
struct Exchanged {
  Exchanged(Argument given, CUstream stream, Purpose purpose) : value(given) {
    if constexpr (std::is_same_v<Argument, CUfunction>) value = exchanged(given, stream, purpose);
    if constexpr (std::is_same_v<Argument, CUkernel>) value = exchanged(given, -1);
  }
  Argument value;
};

/// The driver writes to the parameters of some other kinds of node, so only those of a kernel are copied.
template <class Node>
  requires requires(Node& node) { exchange_in(node); }
struct Exchanged<const Node*> {
  Exchanged(const Node* given, CUstream /*stream*/, Purpose /*purpose*/) : value(given) {
    if (!is_kernel_node(given)) return;
    exchange_in(copy = *given);
    value = &copy;
  }
  Node copy{};
  const Node* value;
};

/// The stream among a call's arguments, or null.
template <class... Arguments>
CUstream stream_among(Arguments... arguments) {
  CUstream stream = nullptr;
  const auto look_at = [&]<class Argument>(Argument argument) {
    if constexpr (std::is_same_v<Argument, CUstream>) stream = argument;
    if constexpr (std::is_same_v<Argument, const CUlaunchConfig*>)
      stream = argument != nullptr ? argument->hStream : nullptr;
  };
  (look_at(arguments), ...);
  return stream;
}

/// The handle that the program knows for one that the driver has given back.
template <class Handle>
void restore(Handle& handle) {
  const HandleRecord record = handle != nullptr ? record_of(handle) : HandleRecord();
  if (!record.owner || !record.owner->deferred || record.kernel == nullptr) return;
  DeferredKernel& kernel = *DeferredKernels::find(record.owner, record.kernel);
  handle = record.context != nullptr ? reinterpret_cast<Handle>(kernel.function_handle(record.context))
                                     : reinterpret_cast<Handle>(kernel.kernel_handle());
}

void restore_in(OldKernelNode& node) { restore(node.func); }

void restore_in(KernelNode& node) {
  restore(node.func);
  restore(node.kern);
  // A unit whose variables lie apart is a module to the driver, which therefore does not name the library's kernel.
  Placeholder* const function = Placeholder::of(node.func);
  if (function != nullptr && function->kernel.is_in_library()) node.kern = function->kernel.kernel_handle();
}

void restore_in(AnyNode& node) {
  if (is_kernel_node(&node)) restore_in(node.kernel);
}

// The kinds of hook. `Symbol` gives each of the driver's functions an instance, and so a chain, of its own.

/// A call that needs the real kernel.
template <Purpose Why, class... Arguments>
struct NeedKernel {
  template <class Symbol>
  static CUresult hook(Arguments... arguments) {
    return caught([&] {
      CUstream stream = stream_among(arguments...);
      return pass<hook<Symbol>>(Exchanged<Arguments>(arguments, stream, Why).value...);
    });
  }
};

template <class... Arguments>
using Use = NeedKernel<Purpose::kAsk, Arguments...>;

template <class... Arguments>
using Run = NeedKernel<Purpose::kLaunch, Arguments...>;

template <class... Rest>
using Launch = Run<CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, Rest...>;

struct LaunchOnMany {
  template <class Symbol>
  static CUresult hook(CUDA_LAUNCH_PARAMS* launches, unsigned count, unsigned flags) {
    if (launches == nullptr || count == 0) return pass<hook<Symbol>>(launches, count, flags);
    return caught([&] {
      std::vector<CUDA_LAUNCH_PARAMS> copies(launches, launches + count);
      for (CUDA_LAUNCH_PARAMS& launch : copies)
        launch.function = exchanged(launch.function, launch.hStream, Purpose::kLaunch);
      return pass<hook<Symbol>>(copies.data(), count, flags);
    });
  }
};

template <class Node>
struct GetNode {
  template <class Symbol>
  static CUresult hook(CUgraphNode node, Node* parameters) {
    const CUresult result = pass<hook<Symbol>>(node, parameters);
    if (result != CUDA_SUCCESS || !Adapter::is_running()) return result;
    return caught([&] { return restore_in(*parameters), result; });
  }
};

struct GetKernelAttribute {
  template <class Symbol>
  static CUresult hook(int* value, int attribute, CUkernel kernel, CUdevice device) {
    return caught([&] {
      if (Placeholder::of(kernel) != nullptr && static_cast<size_t>(device) >= all_devices().size())
        return CUDA_ERROR_INVALID_DEVICE;
      return pass<hook<Symbol>>(value, attribute, exchanged(kernel, device), device);
    });
  }
};

/// `pass_on` is given the driver's handle, unless `handle` is a deferred one of the kind that the call is for.
template <class Handle, class PassOn>
CUresult set_attribute(Handle handle, DeferredKernel::Attribute attribute, const PassOn& pass_on) {
  constexpr bool kIsForFunction = std::is_same_v<Handle, CUfunction>;
  return caught([&] {
    Placeholder* const placeholder = Placeholder::of(handle);
    if (placeholder != nullptr && placeholder->kernel.is_function(*placeholder) == kIsForFunction)
      return placeholder->kernel.set(*placeholder, attribute);
    return pass_on(Exchanged<Handle>(handle, nullptr, Purpose::kAsk).value);
  });
}

struct SetFunctionAttribute {
  template <class Symbol>
  static CUresult hook(CUfunction function, int attribute, int value) {
    if (attribute < 0) return CUDA_ERROR_INVALID_VALUE;
    return set_attribute(function, {attribute, value},
                         [&](CUfunction real) { return pass<hook<Symbol>>(real, attribute, value); });
  }
};

struct SetFunctionCache {
  template <class Symbol>
  static CUresult hook(CUfunction function, int config) {
    return set_attribute(function, {DeferredKernel::Attribute::kCacheConfig, config},
                         [&](CUfunction real) { return pass<hook<Symbol>>(real, config); });
  }
};

struct SetKernelAttribute {
  template <class Symbol>
  static CUresult hook(int attribute, int value, CUkernel kernel, CUdevice device) {
    if (attribute < 0) return CUDA_ERROR_INVALID_VALUE;
    return set_attribute(kernel, {attribute, value, device},
                         [&](CUkernel real) { return pass<hook<Symbol>>(attribute, value, real, device); });
  }
};

struct SetKernelCache {
  template <class Symbol>
  static CUresult hook(CUkernel kernel, int config, CUdevice device) {
    return set_attribute(kernel, {DeferredKernel::Attribute::kCacheConfig, config, device},
                         [&](CUkernel real) { return pass<hook<Symbol>>(real, config, device); });
  }
};

}  // namespace

std::vector<HookEntry> handle_hooks() {
#define KPK_ENTRY(symbol, name, since, ...) entry_for<__VA_ARGS__::hook<struct symbol##Symbol>>(#symbol, #name, since),
  return {KPK_HANDLE_HOOKS(KPK_ENTRY)};
#undef KPK_ENTRY
}

}  // namespace kpk::adapter
