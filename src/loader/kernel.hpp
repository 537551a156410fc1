#pragma once

#include <kpack/kpack.h>

#include <string>

#include "loader/loaded_module.hpp"

namespace kpk {

/// A loaded kernel on one device. A value that never changes; its package must outlive it.
struct Kernel {
  CUkernel handle = nullptr;
  const std::string* name = nullptr;
  int device = 0;
  const LoadedModule::Unit* unit = nullptr;
  const KernelResources* resources = nullptr;  ///< Null if only the driver can read the image.
  std::vector<kpk_type> parameter_types;       ///< One for each parameter, or none if they are not to be checked.

  /// Unless it fails, it takes no lock and allocates nothing. `sizes` may be null.
  void launch(const kpk_launch_config& config, void** arguments, const size_t* sizes, size_t count) const;

  void set_attribute(int attribute, int value) const;
  int attribute(int attribute) const;
  int max_active_blocks(int block_threads, size_t shared_bytes) const;

  /// Has the driver finish loading it into the current context now, and not at the first launch.
  void load_into_context() const;
};

struct Variable {
  CUdeviceptr address = 0;
  size_t size = 0;
};

// For a module that is loaded as libraries.

/// Whether the image has the kernel, which may have been built for other architectures only.
bool has_kernel(LoadedModule& module, std::string_view name);
/// Empty only if the time runs out. Throws if the image lacks the kernel. `name` must outlive the result.
std::optional<Kernel> find_kernel(LoadedModule& module, const std::string& name, int ordinal, Timeout timeout);
/// In the current context. Empty if the image lacks the variable.
std::optional<Variable> find_device_variable(LoadedModule& module, std::string_view name);

}  // namespace kpk
