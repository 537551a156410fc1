#include "ops/retarget_tree.hpp"

#include <algorithm>
#include <ranges>

#include "ops/bundle.hpp"
#include "ops/staging.hpp"
#include "os/files.hpp"

namespace kpk::ops {
namespace {

Chunks chunks_of(std::string text) { return Chunks(SharedBytes::own(std::move(text))); }

void note_signatures(const std::string& record, RetargetNotes& notes) {
  for (const std::string& signature : {record + ".jws", record + ".p7s"}) {
    if (file_status(signature))
      notes.warnings.push_back(cat("the signature ", printable(signature), " is no longer valid; sign it again"));
  }
}

}  // namespace

RetargetTree::RetargetTree(const std::string& root, std::string prefix, const Paths& paths, RetargetNotes& notes)
    : root_(root), prefix_(std::move(prefix)), paths_(paths), notes_(notes), is_one_file_(!is_directory(root)) {
  if (!is_one_file_) {
    real_root_ = join_path(real_path(root), "");
    add_entries("", false);
    return;
  }
  // As from libfoo.so.1 to libfoo.so.1.2: such a link stays, and the file beside it changes.
  if (parent_path(real_path(root)) == real_path(parent_path(root))) root_ = real_path(root);
  entries_[""] = FileKind::kRegular;
}

/// `folder` is a path within the root, with a slash.
void RetargetTree::add_entries(const std::string& folder, bool is_in_container) {
  const bool is_root = is_container_root(path_of(folder));
  for (const auto& [name, kind] : read_folder(path_of(folder))) {
    if (name.starts_with(kStagingPrefix)) continue;
    entries_[folder + name] = kind;
    if (kind == FileKind::kLink && (is_root || is_in_container)) foreign_links_.insert(folder + name);
    const bool is_kernels = is_root && real_root_ == "/" && (name == "proc" || name == "sys" || name == "dev");
    if (kind == FileKind::kDirectory && !is_kernels) add_entries(cat(folder, name, '/'), is_root || is_in_container);
  }
}

std::optional<std::string> RetargetTree::target_inside(const std::string& name) const {
  const std::string target = real_path(path_of(name));
  if (foreign_links_.contains(name) || !file_status(target) || !(target + '/').starts_with(real_root_))
    return std::nullopt;
  return target.substr(std::min(real_root_.size(), target.size()));
}

void RetargetTree::list(const FileVisitor& visit) {
  for (const auto& [name, kind] : entries_) {
    const std::string path = path_of(name);
    const auto is_left_out = [&](std::string_view part) { return paths_.leaves_out(path_of(std::string(part))); };
    bool is_excluded = is_left_out(name);
    for (size_t slash = 0; !is_excluded && (slash = name.find('/', slash + 1)) != std::string::npos;)
      is_excluded = is_left_out(name.substr(0, slash));
    if (is_excluded || (kind == FileKind::kLink && (foreign_links_.contains(name) || target_inside(name)))) continue;
    const FileStatus status = file_status(path).value_or(FileStatus());
    if (kind == FileKind::kLink && status.is_directory && !real_root_.starts_with(join_path(real_path(path), "")))
      linked_folders_.push_back(path);
    if (!status.is_regular) continue;
    const std::string identity = file_identity(path);
    try {
      const std::string start = read_start(path, kStartBytes);
      if (!is_one_file_ && !may_hold_code(name, start) && !looks_like_bundle(start)) continue;
      const auto [file, is_new] = files_.try_emplace(identity, path, prefix_ + name, paths_);
      if (is_new) file->second.list(visit);
      identities_[name] = identity;
    } catch (const Error& error) {
      if (is_one_file_ || error.is_shortage() || error.kind() > ErrorKind::kFormat) throw;
      notes_.unread.emplace_back(error.what());
    }
  }
}

const FileInput* RetargetTree::changed_file(const std::string& name, const Changes& changes) const {
  const FileInput* const file = identities_.contains(name) ? &files_.at(identities_.at(name)) : nullptr;
  return file != nullptr && file->has_changes(changes) ? file : nullptr;
}

/// `written` gets the files that have changed.
void RetargetTree::copy_entries(const Changes& changes, const std::string& copy, const FileVisitor& read_back,
                                Changes& written) {
  std::map<std::string, std::string> copies;  // By the identities of their originals.
  for (const auto& [name, kind] : entries_) {
    const std::string from = path_of(name);
    const std::string to = join_path(copy, name);
    const FileInput* const changed = changed_file(name, changes);
    const bool is_file = changed != nullptr || kind == FileKind::kRegular;
    const std::string& first_copy = is_file ? copies.try_emplace(file_identity(from), to).first->second : to;
    if (kind == FileKind::kDirectory) {
      make_directories(to, Access::kForCopy);
    } else if (first_copy != to) {
      make_hard_link(first_copy, to);
    } else if (changed != nullptr) {
      changed->write(changes, to, read_back, notes_);
    } else {
      copy_entry(from, to);
      keep_attributes(from, to, Times::kKeep, notes_);
    }
    if (changed != nullptr) written[name] = Chunks(map_file(to));
  }
  // A link that reaches its own folder from outside would lead back to the old code.
  for (const auto& [name, kind] : entries_) {
    const std::optional<std::string> target = kind == FileKind::kLink ? target_inside(name) : std::nullopt;
    const std::string link = join_path(copy, name);
    if (!target || is_same_file(link, join_path(copy, *target))) continue;
    remove_file(link);
    make_relative_link(join_path(copy, *target), link);
  }
}

/// The commands of a Python or conda environment have its path written into them.
void RetargetTree::move_environments(const std::string& copy, const std::string& output, Changes& written) {
  for (const auto& [name, kind] : entries_) {
    const size_t folder = ('/' + name).rfind("/bin/");
    if (kind != FileKind::kRegular || folder == std::string::npos) continue;
    const std::string own = name.substr(0, folder);
    if (!entries_.contains(own + "pyvenv.cfg") && !entries_.contains(own + "conda-meta")) continue;
    if (contains(read_start(path_of(name), kStartBytes), {"\0", 1})) continue;
    const std::string before = read_file(path_of(name));
    std::string text = before;
    // Its path may have been written with or without its links followed.
    const std::string typed = plain_name(absolute_path(path_of(own)));
    const std::string old = contains(text, typed) ? typed : real_path(path_of(own));
    for (const char* const after : {"/", "\"", "'", "\n"}) text = replace_all(text, old + after, cat('\0', after));
    text = replace_all(text, {"\0", 1}, plain_name(join_path(output, own)));
    if (text == before) continue;
    write_file(join_path(copy, name), written[name] = chunks_of(text));
    keep_attributes(path_of(name), join_path(copy, name), Times::kLeave, notes_);
  }
}

void RetargetTree::write_copy(const Changes& changes, const std::string& copy, const std::string& output,
                              const FileVisitor& read_back) {
  make_directories(copy, Access::kForCopy);
  Changes written;
  copy_entries(changes, copy, read_back, written);
  move_environments(copy, output, written);
  for (const auto& [name, kind] : entries_) {
    if (!is_package_record(name) || !file_status(path_of(name)).value_or(FileStatus()).is_regular) continue;
    const std::optional<std::string> text = update_record(name, read_file(path_of(name)), written);
    if (!text) continue;
    write_file(join_path(copy, name), chunks_of(*text));
    keep_attributes(real_path(path_of(name)), join_path(copy, name), Times::kLeave, notes_);
    note_signatures(path_of(name), notes_);
  }
  for (const auto& [name, kind] : std::views::reverse(entries_)) {
    if (kind == FileKind::kDirectory) keep_attributes(path_of(name), join_path(copy, name), Times::kKeep, notes_);
  }
  keep_attributes(real_root_, copy, Times::kKeep, notes_);
}

// A file's records change before it does. The same command gives the same bytes, so it completes a run that was killed.
void RetargetTree::write_in_place(const Changes& changes, const FileVisitor& read_back) {
  std::map<std::string, std::string> replaced;  // By the identities of their originals.
  for (const auto& [name, identity] : identities_) {
    const FileInput* const file = changed_file(name, changes);
    if (file == nullptr) continue;
    const std::string path = join_path(real_path(parent_path(path_of(name))), base_name(path_of(name)));
    Staging staging(path);
    const auto [first, is_new] = replaced.try_emplace(identity, path);
    is_new ? file->write(changes, staging.path(), read_back, notes_) : make_hard_link(first->second, staging.path());
    for (const std::string& record : records_above(path)) {
      const std::string before = read_file(record);
      if (!contains(before, base_name(path))) continue;
      const std::optional<std::string> text =
          update_record(record, before, {{plain_name(path), Chunks(map_file(staging.path()))}});
      if (!text) continue;
      const std::string staged = staging.path() + ".record";
      write_file(staged, chunks_of(*text));
      keep_attributes(real_path(record), staged, Times::kLeave, notes_);
      move_file(staged, record);
      note_signatures(record, notes_);
    }
    staging.publish();
  }
}

}  // namespace kpk::ops
