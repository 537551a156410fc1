// What `kpack retarget` is given, as files to look into and a way to write them again: a file, a wheel or a folder.
#pragma once

#include <functional>
#include <memory>

#include "ops/package_records.hpp"
#include "ops/survey.hpp"
#include "os/file_tree.hpp"

namespace kpk::ops {

using FileVisitor = std::function<void(const std::string& name, const SharedBytes& bytes)>;

/// What the user is to hear of, beside the changes.
struct RetargetNotes {
  std::vector<std::string> warnings;
  std::vector<std::string> unread;  ///< Why each such file of a folder stays as it is.
};

/// One regular file, which may be a zip file. Every function throws if it cannot read or write.
class FileInput {
 public:
  /// `name` is what the visitors and the changes call it. A member of a zip file has "!" and its own name after that.
  FileInput(std::string path, std::string name, const Paths& paths);

  const std::string& path() const { return path_; }

  /// Shows each file that may hold device code.
  void list(const FileVisitor& visit);
  bool has_changes(const Changes& changes) const;
  /// Writes the file with its changes, and with a wheel's RECORD brought up to date. Shows the changed files as they
  /// read from the copy.
  void write(const Changes& changes, const std::string& copy, const FileVisitor& read_back, RetargetNotes& notes) const;

 private:
  void write_zip(const Changes& changes, const std::string& copy, const FileVisitor& read_back,
                 RetargetNotes& notes) const;

  std::string path_;
  std::string name_;
  const Paths& paths_;
  bool is_zip_ = false;
  std::vector<std::string> members_;
  std::map<size_t, SharedBytes> records_;  ///< By their positions.
};

/// Gives `copy` the owner, mode and attributes of `original`, and notes what it cannot.
void keep_attributes(const std::string& original, const std::string& copy, Times times, RetargetNotes& notes);

void write_file(const std::string& path, const Chunks& contents);

}  // namespace kpk::ops
