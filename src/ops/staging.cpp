#include "ops/staging.hpp"

#include "base/hash.hpp"

namespace kpk::ops {

Staging::Staging(std::string output)
    : output_(std::move(output)),
      is_inside_(file_status(output_).value_or(FileStatus()).is_directory),
      folder_(join_path(is_inside_ ? output_ : parent_path(output_),
                        cat(kStagingPrefix, hash128(base_name(output_)).hex().substr(0, 16)))) {
  make_directories(parent_path(output_), Access::kDefault);
  make_directories(folder_, Access::kForCopy);
  const std::string lock = folder_ + "/lock";
  lock_ = LockFile::open(lock, Access::kPrivate);
  if (!lock_) fail(ErrorKind::kIo, "cannot write in ", folder_, "; remove it, or choose another output");
  if (lock_->try_lock(0, 1) == LockFile::Outcome::kBusy || !lock_->is_at(lock))
    fail(ErrorKind::kIo, "another kpack is writing ", output_, "; wait for it, or choose another output");
  removal_.emplace(folder_);
  for (const std::string& name : list_directory(folder_)) {
    if (name != "lock") remove_tree(join_path(folder_, name));
  }
}

Staging::~Staging() {
  if (remove_tree(folder_)) return;
  // On some file systems a removed file keeps its folder from going for as long as it is open.
  lock_.reset();
  remove_tree(folder_);
}

void Staging::publish() {
  if (!is_inside_) return move_file(path(), output_);
  for (const FolderEntry& entry : read_folder(path()))
    move_file(join_path(path(), entry.name), join_path(output_, entry.name));
}

}  // namespace kpk::ops
