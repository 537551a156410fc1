// The files of a folder, for `kpack retarget`: to be copied with their changes, or changed where they are.
//
// Installers share files between environments, by hard links or by links into a store. So a changed file is always a
// new one, which takes the place of the link, and nothing is ever written into a file that was there.
#pragma once

#include <set>

#include "ops/retarget_input.hpp"

namespace kpk::ops {

class RetargetTree {
 public:
  /// `root` is a folder, or for changing in place also one file. The visitors get its files' names after `prefix`.
  RetargetTree(const std::string& root, std::string prefix, const Paths& paths, RetargetNotes& notes);

  /// Shows each file that may hold device code, once however many names it has.
  void list(const FileVisitor& visit);
  /// After list(): the folders outside the root that links lead to.
  const std::vector<std::string>& linked_folders() const { return linked_folders_; }

  /// `output` is where `copy` is going to be.
  void write_copy(const Changes& changes, const std::string& copy, const std::string& output,
                  const FileVisitor& read_back);
  void write_in_place(const Changes& changes, const FileVisitor& read_back);

 private:
  void add_entries(const std::string& folder, bool is_in_container);
  std::string path_of(const std::string& name) const { return name.empty() ? root_ : join_path(root_, name); }
  /// Where a link leads, from the root. Empty if that is outside it, or the link is in a container's root.
  std::optional<std::string> target_inside(const std::string& name) const;
  const FileInput* changed_file(const std::string& name, const Changes& changes) const;
  void copy_entries(const Changes& changes, const std::string& copy, const FileVisitor& read_back, Changes& written);
  void move_environments(const std::string& copy, const std::string& output, Changes& written);

  std::string root_;
  std::string real_root_;  ///< With a slash.
  const std::string prefix_;
  const Paths& paths_;
  RetargetNotes& notes_;
  const bool is_one_file_;
  std::map<std::string, FileKind> entries_;        ///< A folder sorts before what it holds.
  std::set<std::string> foreign_links_;            ///< Those that mean something only inside a container.
  std::map<std::string, FileInput> files_;         ///< By file_identity().
  std::map<std::string, std::string> identities_;  ///< Of the entries that stand for those files.
  std::vector<std::string> linked_folders_;
};

}  // namespace kpk::ops
