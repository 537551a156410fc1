#pragma once

#include <memory>

#include "os/file_tree.hpp"
#include "os/lock_file.hpp"

namespace kpk::ops {

/// What the hidden folders are called.
constexpr std::string_view kStagingPrefix = ".kpack-";

/// Where a file or folder is made, in a hidden folder beside its final place, so that it appears whole or not at all.
/// Ctrl-C removes that, and what a killed process has left there is removed by the next. Every function throws with the
/// path.
///
/// An output folder that exists may be a mount point, or a shell's working folder. So it is filled and never replaced,
/// from a hidden folder inside it.
class Staging {
 public:
  explicit Staging(std::string output);
  ~Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  /// Nothing is there yet.
  std::string path() const { return folder_ + "/copy"; }
  void publish();

 private:
  const std::string output_;
  const bool is_inside_;
  const std::string folder_;
  std::unique_ptr<LockFile> lock_;
  std::optional<RemovedOnInterrupt> removal_;
};

}  // namespace kpk::ops
