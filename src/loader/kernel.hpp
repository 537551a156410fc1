#pragma once

#include <kpack/kpack.h>

#include <string>

#include "loader/loaded_module.hpp"

namespace kpk {

/// A loaded kernel on one device. A value that never changes; its package must outlive it.
struct Kernel {
  LoadedModule::Kernel loaded;
  const std::string* name = nullptr;
  int device = 0;

  /// Unless it fails, it takes no lock and allocates nothing. `sizes` may be null.
  void launch(const kpk_launch_config& config, void** arguments, const size_t* sizes, size_t count) const;

  void set_attribute(int attribute, int value) const;

  /// Has the driver finish loading it into the current context now, and not at the first launch.
  void load_into_context() const;
};

}  // namespace kpk
