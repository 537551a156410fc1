#pragma once

#include <functional>
#include <memory>

#include "package/module.hpp"
#include "package/profile.hpp"

namespace kpk {

/// Modules that a program has not shown to the driver yet, and that can be read one at a time, as those of a library.
/// Thread-safe.
class ModuleSource {
 public:
  virtual ~ModuleSource() = default;

  /// The same in every release and wherever it is installed.
  virtual const std::string& name() const = 0;
  virtual bool is_program() const = 0;

  virtual size_t size() const = 0;
  /// With its names not yet indexed. Throws if it is damaged.
  virtual Module module(size_t index) const = 0;
  /// The same, but one that a device link has made also has the link sets of the source's pieces. It is a guess for
  /// compiling ahead: only the running program knows which pieces went into which module.
  virtual Module module_with_pieces(size_t index) const = 0;
  /// What scanning a module may take.
  virtual uint64_t scan_memory(size_t index) const = 0;

  /// "libggml-cuda.so#12".
  std::string module_name(size_t index) const { return cat(name(), '#', index + 1); }
};

using ModuleSources = std::vector<std::shared_ptr<const ModuleSource>>;

/// The lines that could mean a kernel in `source`, or with null one in memory.
Profile lines_for(const Profile& profile, const ModuleSource* source);

/// The module that a line names by its number.
std::optional<size_t> named_module(const Selector& line, const ModuleSource& source);

/// The part of a line's module before the "#", without its version: "libggml-cuda.so", or kInMemory.
std::string source_named_by(const Selector& line);

}  // namespace kpk
