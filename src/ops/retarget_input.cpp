#include "ops/retarget_input.hpp"

#include <algorithm>

#include "ops/bundle.hpp"
#include "ops/zip_file.hpp"

namespace kpk::ops {
namespace {

/// Visits as many members as the directory lists.
void for_each_member(const SharedBytes& zip, size_t count, const std::function<void(size_t, BundleReader&)>& visit) {
  UnpackLimit limit(zip.view.size());
  BundleReader reader(zip, limit);
  for (size_t position = 0; position <= count; ++position) {
    if (reader.next() != (position < count))
      fail(ErrorKind::kFormat, "its directory is damaged; download or make it again");
    if (position < count) visit(position, reader);
  }
}

}  // namespace

void write_file(const std::string& path, const Chunks& contents) {
  FileReplacement file(path, Access::kForCopy);
  contents.stream([&](std::string_view bytes) { file.write(bytes); });
  file.commit(Durability::kSynced);
}

void keep_attributes(const std::string& original, const std::string& copy, Times times, RetargetNotes& notes) {
  constexpr size_t kMostWarnings = 20;
  const std::vector<std::string> lost = copy_attributes(original, copy, times);
  if (lost.empty() || notes.warnings.size() > kMostWarnings) return;
  notes.warnings.push_back(cat("the copy of ", printable(original), " has lost ", join(lost, ", "),
                               notes.warnings.size() == kMostWarnings ? "; so may the files after it" : ""));
}

FileInput::FileInput(std::string path, std::string name, const Paths& paths)
    : path_(std::move(path)), name_(std::move(name)), paths_(paths), is_zip_(read_start(path_, 4) == "PK\3\4") {}

void FileInput::list(const FileVisitor& visit) {
  const SharedBytes file = map_replaceable_file(path_);
  if (!is_zip_) return visit(name_, file);
  // Nothing is shown unless all can be read.
  std::vector<std::pair<std::string, SharedBytes>> found;
  with_context(printable(path_), [&] {
    for (const std::string& name : ZipFile(file).names()) members_.push_back(plain_name(replace_all(name, "\\", "/")));
    for_each_member(file, members_.size(), [&](size_t position, BundleReader& member) {
      const std::string& own = members_[position];
      if (is_package_record(own)) {
        records_[position] = member.extract();
      } else if (may_hold_code(own, member.start()) || looks_like_bundle(member.start())) {
        if (!paths_.leaves_out(cat(path_, '!', own))) found.emplace_back(cat(name_, '!', own), member.extract());
      }
    });
  });
  for (const auto& [name, bytes] : found) visit(name, bytes);
}

bool FileInput::has_changes(const Changes& changes) const {
  const auto next = changes.lower_bound(name_ + '!');
  return is_zip_ ? next != changes.end() && next->first.starts_with(name_ + '!') : changes.contains(name_);
}

void FileInput::write(const Changes& changes, const std::string& copy, const FileVisitor& read_back,
                      RetargetNotes& notes) const {
  const bool is_changed = has_changes(changes);
  if (!is_changed) {
    copy_entry(real_path(path_), copy);
  } else if (is_zip_) {
    write_zip(changes, copy, read_back, notes);
  } else {
    write_file(copy, changes.at(name_));
    read_back(name_, map_file(copy));
  }
  keep_attributes(real_path(path_), copy, is_changed ? Times::kLeave : Times::kKeep, notes);
}

void FileInput::write_zip(const Changes& changes, const std::string& copy, const FileVisitor& read_back,
                          RetargetNotes& notes) const {
  Changes own;
  std::map<size_t, Chunks> replacements;
  for (size_t i = 0; i < members_.size(); ++i) {
    const std::string name = cat(name_, '!', members_[i]);
    if (is_signature(members_[i]))
      notes.warnings.push_back(cat("the signature ", printable(name), " is no longer valid; sign the copy again"));
    const auto change = changes.find(name);
    if (change == changes.end()) continue;
    if (!own.emplace(members_[i], change->second).second)
      fail(ErrorKind::kFormat, path_, " has two members called ", printable(members_[i]), "; make it again");
    replacements[i] = change->second;
  }
  for (const auto& [position, record] : records_) {
    if (auto text = update_record(members_[position], record.view, own))
      replacements[position] = Chunks(SharedBytes::own(std::move(*text)));
  }
  FileReplacement file(copy, Access::kForCopy);
  ZipFile(map_file(path_)).copy(replacements, [&](std::string_view bytes) { file.write(bytes); });
  file.commit(Durability::kSynced);
  // Reading a member checks its checksum.
  for_each_member(map_file(copy), members_.size(), [&](size_t position, BundleReader& member) {
    const std::string& name = members_[position];
    own.contains(name) ? read_back(cat(name_, '!', name), member.extract()) : member.read([](std::string_view) {});
  });
}

}  // namespace kpk::ops
