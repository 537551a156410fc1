#include "ops/retarget_input.hpp"

#include <algorithm>

#include "ops/bundle.hpp"
#include "ops/input.hpp"
#include "ops/wheel_record.hpp"
#include "os/file_tree.hpp"
#include "os/files.hpp"

namespace kpk::ops {
namespace {

void write_changed(const std::string& from, const std::string& to,
                   const std::function<void(const ByteSink&)>& produce) {
  FileReplacement file(to, Access::kForCopy);
  produce([&](std::string_view bytes) { file.write(bytes); });
  file.commit(Durability::kSynced);
  copy_permissions(from, to);
}

bool is_worth_a_look(std::string_view path, std::string_view start) {
  return may_hold_code(path, start) || (looks_like_bundle(start) && is_named_like_bundle(path));
}

class PlainFile final : public RetargetInput {
 public:
  PlainFile(std::string file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}

  void list(const FileVisitor& visit) override { visit(name_, map_file(file_)); }

  void write(const Changes& changes, const std::string& copy, const FileVisitor& read_back) override {
    const auto change = changes.find(name_);
    if (change == changes.end()) {
      copy_file(file_, copy);
      return;
    }
    write_changed(file_, copy, [&](const auto& out) { change->second.stream(out); });
    read_back(name_, map_file(copy));
  }

 private:
  const std::string file_;
  const std::string name_;
};

class Wheel final : public RetargetInput {
 public:
  Wheel(std::string file, const std::string& name) : file_(std::move(file)), prefix_(name + '!') {}

  void list(const FileVisitor& visit) override {
    for_each_member(file_, [&](BundleReader& member) {
      names_.push_back(plain_name(member.name()));
      if (is_record(member.name())) records_[names_.size() - 1] = member.extract();
      if (!is_record(member.name()) && is_worth_a_look(member.name(), member.start()))
        visit(prefix_ + names_.back(), member.extract());
    });
  }

  void write(const Changes& changes, const std::string& copy, const FileVisitor& read_back) override {
    Changes own;
    std::map<size_t, Chunks> replacements;
    for (size_t i = 0; i < names_.size(); ++i) {
      const auto change = changes.find(prefix_ + names_[i]);
      if (change == changes.end()) continue;
      if (!own.emplace(names_[i], change->second).second)
        fail(ErrorKind::kFormat, file_, " has two members called ", printable(names_[i]), "; make it again");
      replacements[i] = change->second;
    }
    if (own.empty()) {
      copy_file(file_, copy);
      return;
    }
    for (const auto& [position, record] : records_) {
      if (auto text = update_record(names_[position], record.view, own))
        replacements[position] = Chunks(SharedBytes::own(std::move(*text)));
    }
    for (const std::string& name : names_) {
      if (is_record_signature(name)) broken_signatures.push_back(prefix_ + name);
    }

    const SharedBytes bytes = map_file(file_);
    UnpackLimit limit(bytes.view.size());
    write_changed(file_, copy, [&](const auto& out) { BundleReader(bytes, limit).copy_as_zip(replacements, out); });
    size_t position = 0;
    for_each_member(copy, [&](BundleReader& member) {
      const std::string& name = names_.at(position++);
      // Reading a member checks its checksum.
      own.contains(name) ? read_back(prefix_ + name, member.extract()) : member.read([](std::string_view) {});
    });
    if (position != names_.size()) fail(ErrorKind::kInternal, "the copy of ", file_, " has lost a member");
  }

 private:
  void for_each_member(const std::string& file, const std::function<void(BundleReader&)>& visit) const {
    const SharedBytes bytes = map_file(file);
    UnpackLimit limit(bytes.view.size());
    with_context(file_, [&] {
      for (BundleReader reader(bytes, limit); reader.next();) visit(reader);
    });
  }

  const std::string file_;
  const std::string prefix_;
  std::vector<std::string> names_;
  std::map<size_t, SharedBytes> records_;  ///< By their positions.
};

std::unique_ptr<RetargetInput> open_file(const std::string& file, const std::string& name, bool is_zip) {
  if (is_zip) return std::make_unique<Wheel>(file, name);
  return std::make_unique<PlainFile>(file, name);
}

/// Links are copied as links, and never followed.
class Folder final : public RetargetInput {
 public:
  explicit Folder(std::string root) : root_(std::move(root)) {}

  void list(const FileVisitor& visit) override {
    add_entries("");
    for (const auto& [name, type] : entries_) {
      if (type != FileKind::kRegular) continue;
      const std::string start = read_start(join_path(root_, name), kStartBytes);
      if (!is_worth_a_look(name, start)) continue;
      files_[name] = open_file(join_path(root_, name), name, start.starts_with("PK"));
      files_[name]->list(visit);
    }
  }

  void write(const Changes& changes, const std::string& copy, const FileVisitor& read_back) override {
    make_directories(copy, Access::kDefault);
    for (const auto& [name, type] : entries_) {
      if (type == FileKind::kDirectory) make_directories(join_path(copy, name), Access::kDefault);
      if (type == FileKind::kLink) copy_link(join_path(root_, name), join_path(copy, name));
      if (type == FileKind::kRegular) write_file(name, changes, join_path(copy, name), read_back);
    }
    for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
      if (entry->second == FileKind::kDirectory)
        copy_permissions(join_path(root_, entry->first), join_path(copy, entry->first));
    }
    copy_permissions(root_, copy);
  }

 private:
  /// `prefix` is a folder's path within the root, and a slash.
  void add_entries(const std::string& prefix) {
    for (const auto& [name, kind] : read_folder(join_path(root_, prefix))) {
      entries_[prefix + name] = kind;
      if (kind == FileKind::kDirectory) add_entries(cat(prefix, name, '/'));
    }
  }

  void write_file(const std::string& name, const Changes& changes, const std::string& copy,
                  const FileVisitor& read_back) {
    if (const auto file = files_.find(name); file != files_.end()) {
      file->second->write(changes, copy, read_back);
      std::ranges::move(file->second->broken_signatures, std::back_inserter(broken_signatures));
    } else if (const auto text =
                   is_record(name) ? update_record(name, read_file(join_path(root_, name)), changes) : std::nullopt) {
      write_changed(join_path(root_, name), copy, [&](const auto& out) { out(*text); });
      for (const std::string& signature : {name + ".jws", name + ".p7s"}) {
        if (entries_.contains(signature)) broken_signatures.push_back(signature);
      }
    } else {
      copy_file(join_path(root_, name), copy);
    }
  }

  const std::string root_;
  std::map<std::string, FileKind> entries_;  ///< A folder sorts before what it holds.
  std::map<std::string, std::unique_ptr<RetargetInput>> files_;
};

}  // namespace

std::unique_ptr<RetargetInput> RetargetInput::open(const std::string& path) {
  const FileStatus status = file_status(path).value_or(FileStatus{});
  if (status.is_directory) return std::make_unique<Folder>(path);
  const std::string start = read_start(path, kStartBytes);
  if (!status.is_regular)
    fail(ErrorKind::kInvalidArgument, path, " is neither a file nor a folder; save it to a file first");
  return open_file(path, std::string(base_name(path)), start.starts_with("PK"));
}

}  // namespace kpk::ops
