#pragma once

#include <memory>

#include "os/lock_file.hpp"

namespace kpk::ops {

/// Where a file or folder is made, in a hidden folder beside its final place, so that it appears whole or not at all.
/// What a killed process has left there is removed by the next. Every function throws with the path.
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
  const std::string folder_;
  std::unique_ptr<LockFile> lock_;
};

}  // namespace kpk::ops
