// What `kpack retarget` is given: one file, a wheel or a folder, as files to look into and a way to write the copy.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "rewrite/splice.hpp"

namespace kpk::ops {

/// New contents, by the paths of the files within the input.
using Changes = std::map<std::string, Chunks>;
using FileVisitor = std::function<void(const std::string& path, const SharedBytes& bytes)>;

/// Every function throws if it cannot read or write.
class RetargetInput {
 public:
  /// The paths of its files are relative to the folder that it is in, or for a folder to itself. A wheel counts as a
  /// folder with "!" after its name.
  static std::unique_ptr<RetargetInput> open(const std::string& path);
  virtual ~RetargetInput() = default;

  /// Shows each file that may hold device code.
  virtual void list(const FileVisitor& visit) = 0;
  /// Writes the copy, with each RECORD brought up to date, and shows the changed files as they read from it.
  virtual void write(const Changes& changes, const std::string& copy, const FileVisitor& read_back) = 0;

  /// After write(): the signatures of a RECORD that has changed.
  std::vector<std::string> broken_signatures;
};

}  // namespace kpk::ops
