// Records what a compile ahead must know of a load, beyond the names of the kernels that are then looked up. It goes by
// what a GPU with no SASS would need, so that a recording serves whatever GPU it was made on.
#pragma once

#include "adapter/modules/decide.hpp"
#include "adapter/modules/library.hpp"
#include "loader/loader.hpp"
#include "recipes/recorded_module.hpp"
#include "recipes/recording.hpp"

namespace kpk::adapter {

/// Thread-safe.
class LoadRecorder {
 public:
  explicit LoadRecorder(Loader& loader);

  RecordingWriter& recording() { return recording_; }

  /// `name` is the module's in a profile. `library` is null for code in memory.
  void add_load(const std::string& name, const Library* library, const LoadRequest& request, Api api,
                const LoadOptions& options);
  void add_module(const std::string& name, const Module& module, RecordedModule::Need need);

 private:
  Loader& loader_;
  RecordingWriter recording_;
};

}  // namespace kpk::adapter
