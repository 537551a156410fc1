#pragma once

#include "adapter/modules/data_modules.hpp"
#include "adapter/modules/decide.hpp"
#include "recipes/module_copy.hpp"

namespace kpk::adapter {

/// One library or module of the program's that kpack compiles. If it is whole, the program holds its only unit. If it
/// is split, the program holds a proxy: a real but empty library or module. Each unit is then another real one, so that
/// the handles of loaded kernels are the driver's own. Thread-safe.
class ServedModule {
 public:
  /// As in LoadedModule::Options. With a context it is a module there, and without one a library.
  ServedModule(Front& front, ModuleCopy copy, const Decision& decision, CUcontext context,
               std::function<void(const std::string&)> on_driver_jit, WatchLoad watch_load);

  bool is_split() const { return is_split_; }
  bool is_library() const { return destination_.context == nullptr; }
  /// Null for a library.
  CUcontext context() const { return destination_.context; }
  const Module& module() const { return copy_.module; }
  /// By the route of its PTX.
  const RoutedModule& ptx() const { return ptx_; }

  /// When the units of a split module are loaded.
  enum class Loading { kAtLookUp, kAtOnce, kAtFirstUse };
  /// Returns what the program is to hold, which is also the program's to unload. Compiles as much as is needed to fail
  /// where the driver would. After an error nothing is loaded.
  void* open(const LoadOptions& options, Loading loading);
  void close();

  // For a split module.

  struct Place {
    void* handle;           ///< A library or a module. The proxy for an unknown name, so that the driver answers.
    std::string name;       ///< As it is known there.
    bool is_bound = false;  ///< The handle is of a module in one context, though the program holds a library.
  };
  /// Compiles and loads the unit of a kernel or variable.
  Place locate(std::string_view name);
  /// What locate() would wait for now.
  Recipes recipes_for(std::string_view name);
  void load_all() { loaded_.load_all(); }
  /// The name as it lasts for the module's life, or null if the PTX has no such kernel.
  const std::string* find_kernel(std::string_view name) const;
  /// Null unless variables may be loaded separately from their kernels.
  DataModules* data_modules() { return data_modules_ ? &*data_modules_ : nullptr; }

 private:
  void* open_proxy(const LoadOptions& options, Loading loading);
  void compile_all();
  void validate();

  Front& front_;
  const ModuleCopy copy_;
  const Destination destination_;
  const bool is_split_;
  LoadedModule loaded_;
  const RoutedModule& ptx_;
  // Set by open().
  void* proxy_ = nullptr;
  Recipes side_recipes_;  ///< So that the engine keeps their code for other modules.
  std::optional<DataModules> data_modules_;
};

}  // namespace kpk::adapter
