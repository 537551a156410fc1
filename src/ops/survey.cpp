#include "ops/survey.hpp"

#include <algorithm>
#include <set>

#include "ops/bundle.hpp"
#include "ops/image_layers.hpp"
#include "ops/library_facts.hpp"
#include "ops/package_records.hpp"
#include "ops/shared_libraries.hpp"
#include "os/file_tree.hpp"
#include "os/files.hpp"
#include "os/mapping.hpp"

namespace kpk::ops {
namespace {

/// A file that holds code, before it joins the survey.
struct Found {
  Survey::File file;
  Contents contents;
  std::vector<Storage> storage;
};

/// How a folder has been reached.
struct Way {
  bool is_in_container = false;
  bool has_left_root = false;
};

class Surveyor {
 public:
  Surveyor(const Log& log, const Paths& paths) : log_(log), paths_(paths) {}

  void add_named(Follow follow) {
    for (const std::string& path : paths_.names) add_path(path);
    for (const std::string& path : paths_.names) {
      if (!paths_.no_libraries) add_libraries_of(path, follow);
    }
  }

  void add_others(const std::vector<std::string>& others) {
    std::set<std::string> stems;
    for (const Found& each : found_) stems.insert(stem_of(each.file.name));
    for (const std::string& path : others) {
      if (!stems.contains(stem_of(path)) && file_status(path).value_or(FileStatus()).is_regular) add_followed(path);
    }
  }

  void add_bytes(const std::string& name, const SharedBytes& bytes) {
    path_ = name;
    UnpackLimit limit(bytes.view.size());
    add_contents(name, bytes, limit, 1, nullptr);
  }

  Survey finish() {
    name_packages();
    for (Found& each : found_) {
      each.file.first_module = survey_.places.size();
      each.file.module_count = each.storage.size();
      for (const Storage storage : each.storage) survey_.places.push_back({survey_.files.size(), storage});
      survey_.files.push_back(std::move(each.file));
      std::ranges::move(each.contents.modules, std::back_inserter(survey_.contents.modules));
      survey_.contents.profile += each.contents.profile;
    }
    if (paths_.names.size() == 1 && is_directory(paths_.names[0])) survey_.folder = paths_.names[0];
    return std::move(survey_);
  }

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  using NoteMember = std::function<void(std::string_view)>;

  /// Hard links are one file too.
  bool is_new(const std::string& path) { return seen_.insert(file_identity(path)).second; }

  template <class Action>
  void attempt(const Action& action) {
    try {
      action();
    } catch (const Error& error) {
      survey_.omissions.unread.push_back(error.with_message(printable_lines(error.what())));
    }
  }

  /// A process can map only some tens of thousands of files.
  SharedBytes open(const std::string& path) const {
    constexpr uint64_t kLargestRead = 32 << 10;
    constexpr size_t kMostMapped = 30'000;
    const FileStatus status = file_status(path).value_or(FileStatus());
    const bool is_read = status.is_regular && (status.size <= kLargestRead || found_.size() >= kMostMapped);
    return is_read ? SharedBytes::own(read_file(path)) : map_file(path);
  }

  void add_path(const std::string& path) {
    if (!is_new(path)) return;
    if (is_directory(path)) {
      root_ = join_path(real_path(path), "");
      add_folder(path, {});
      return;
    }
    const SharedBytes bytes = open(path);
    add_bytes(path, bytes);
    if (!survey_.program && is_program(bytes.view)) survey_.program = path;
  }

  void add_libraries_of(const std::string& path, Follow follow) {
    const SharedLibraries libraries =
        with_context(path, [&] { return shared_libraries_of(path, follow == Follow::kLibrariesToo); });
    for (const std::string& name : libraries.missing) {
      if (paths_.leaves_out(name)) continue;
      survey_.omissions.missing.emplace_back(
          ErrorKind::kNotFound, cat("cannot find ", printable(name), ", which ", printable(path),
                                    " needs; set LD_LIBRARY_PATH to include it, or add --exclude ", printable(name)));
    }
    for (const std::string& library : libraries.found) add_followed(library);
  }

  void add_followed(const std::string& path) {
    const size_t before = found_.size();
    if (!paths_.leaves_out(path) && is_new(path)) attempt([&] { add_bytes(path, open(path)); });
    for (Found& each : std::span(found_).subspan(before)) each.file.is_followed = true;
  }

  void add_folder(const std::string& folder, Way way) {
    attempt([&] {
      if (file_status(folder + "/oci-layout")) return add_unpacked_image(folder);
      const bool is_root = is_container_root(folder);
      // Files go before the links to them, so that they are known by their own names.
      std::set<std::pair<bool, std::string>> entries;
      for (const auto& [name, kind] : read_folder(folder)) entries.emplace(kind == FileKind::kLink, name);
      for (const auto& [is_link, name] : entries) {
        const std::string path = join_path(folder, name);
        const bool is_kernels = is_root && (name == "proc" || name == "sys" || name == "dev");
        if (is_kernels || paths_.leaves_out(path) || (is_link && (is_root || way.is_in_container))) continue;
        const std::optional<FileStatus> status = file_status(path);
        if (!status && is_link) continue;
        if (status && status->is_directory) {
          const std::string real = join_path(real_path(path), "");
          if (!(is_link && root_.starts_with(real)) && is_new(path))
            add_folder(path, {is_root || way.is_in_container, !real.starts_with(root_)});
        } else if (!status || status->is_regular) {
          attempt([&] { add_found_file(path, way); });
        }
      }
    });
  }

  void add_found_file(const std::string& path, Way way) {
    if (is_package_record(path)) records_.push_back(path);
    const std::string start = read_start(path, kStartBytes);
    const size_t before = found_.size();
    if ((looks_like_bundle(start) || may_hold_code(path, start)) && is_new(path)) add_bytes(path, open(path));
    for (Found& each : std::span(found_).subspan(before)) each.file.is_in_linked_folder = way.has_left_root;
  }

  void add_unpacked_image(const std::string& folder) {
    ImageLayers layers;
    const size_t before = found_.size();
    for (const FolderEntry& blob : read_folder(join_path(folder, "blobs/sha256"))) {
      const std::string name = "blobs/sha256/" + blob.name;
      path_ = join_path(folder, name);
      const SharedBytes bytes = open(path_);
      UnpackLimit limit(bytes.view.size());
      if (ImageLayers::may_be_manifest(name, bytes.view)) layers.add_manifest(name, std::string(bytes.view));
      if (!looks_like_bundle(bytes.view.substr(0, kStartBytes))) continue;
      add_bundle(join_path(folder, name), bytes, limit, 1, [&](std::string_view in) { layers.add_member(name, in); });
    }
    drop_hidden(layers, join_path(folder, ""), before);
  }

  /// Of the files from `first` on, whose names are `prefix`, a layer, "!" and a member.
  void drop_hidden(const ImageLayers& layers, const std::string& prefix, size_t first) {
    const auto is_hidden = [&](const Found& each) {
      const std::string name = each.file.name.substr(prefix.size());
      const size_t mark = name.find('!');
      return mark != std::string::npos && layers.is_hidden(plain_name(name.substr(0, mark)),
                                                           name.substr(mark + 1, name.find('!', mark + 1) - mark - 1));
    };
    found_.erase(std::remove_if(found_.begin() + static_cast<ptrdiff_t>(first), found_.end(), is_hidden), found_.end());
  }

  void add_contents(const std::string& name, const SharedBytes& bytes, UnpackLimit& limit, unsigned depth,
                    const NoteMember& note) {
    if (looks_like_bundle(bytes.view.substr(0, kStartBytes))) return add_bundle(name, bytes, limit, depth, note);
    add_code(name, bytes);
    if (const std::optional<SharedBytes> more = appended_bundle(bytes)) add_bundle(name, *more, limit, depth, note);
  }

  void add_bundle(const std::string& name, const SharedBytes& bytes, UnpackLimit& limit, unsigned depth,
                  const NoteMember& note) {
    const auto in_bundle = [&](const auto& action) -> decltype(auto) { return with_context(printable(name), action); };
    in_bundle([&] { limits::check(depth, limits::kBundleDepth, "or more archives inside one another"); });
    ImageLayers layers;
    const size_t before = found_.size();
    for (BundleReader reader = in_bundle([&] { return BundleReader(bytes, limit); });
         in_bundle([&] { return reader.next(); });) {
      if (note) note(reader.name());
      const std::string member = cat(name, '!', reader.name());
      const std::string own = plain_name(reader.name());
      const bool is_manifest = ImageLayers::may_be_manifest(own, reader.start());
      const bool is_of_interest =
          is_manifest || looks_like_bundle(reader.start()) || may_hold_code(own, reader.start());
      if (paths_.leaves_out(member) || !is_of_interest) continue;
      const SharedBytes contents = in_bundle([&] { return reader.extract(); });
      if (is_manifest) {
        layers.add_manifest(own, std::string(contents.view));
      } else {
        attempt([&] {
          add_contents(member, contents, limit, depth + 1, [&](std::string_view in) { layers.add_member(own, in); });
        });
      }
    }
    drop_hidden(layers, name + '!', before);
  }

  void add_code(const std::string& name, const SharedBytes& bytes) {
    Input input(name, bytes, log_, Input::Use::kSurvey);
    release_pages(bytes);
    std::ranges::move(input.warnings, std::back_inserter(warnings_));
    if (input.contents.modules.empty()) return;
    found_.push_back({{name, path_, bytes, input.host}, std::move(input.contents), std::move(input.storage)});
  }

  void name_packages() {
    std::multimap<std::string, Survey::File*> by_path;
    for (Found& each : found_) by_path.emplace(plain_name(each.file.path), &each.file);
    for (const std::string& record : records_) {
      for (const std::string& path : files_in_record(record, read_file(record))) {
        for (auto [file, end] = by_path.equal_range(path); file != end; ++file)
          file->second->package = package_name(record);
      }
    }
  }

  const Log& log_;
  const Paths& paths_;
  std::string root_;  ///< The real path of the folder that is being searched, and a slash.
  std::string path_;  ///< Of the file that is being read.
  std::set<std::string> seen_;
  std::vector<std::string> records_;
  std::vector<std::string> warnings_;
  std::vector<Found> found_;
  Survey survey_;
};

}  // namespace

bool is_container_root(const std::string& folder) {
  return is_directory(folder + "/etc") && is_directory(folder + "/usr");
}

bool Paths::leaves_out(const std::string& name) const {
  return std::ranges::any_of(excludes, [&](const std::string& pattern) {
    return glob_matches(pattern, name) || glob_matches("*[/!]" + pattern, name);
  });
}

std::string Survey::label_of(size_t module) const {
  const std::string& name = contents.modules[module].name;
  return files.size() > 1 ? cat(file_of(module).name, ": ", name) : name;
}

std::vector<bool> Survey::modules_for_other_gpus(Arch gpu) const {
  std::vector<bool> all;
  for (const File& file : files) {
    const std::vector<bool> own = find_modules_for_other_gpus(file.name, modules_of(file), gpu);
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

void Survey::note_toolkits(const std::vector<Device>& devices) {
  for (const File& file : files)
    ops::note_toolkits(std::span(contents.modules).subspan(file.first_module, file.module_count), devices);
}

void Survey::share_embedded_seeds(Loader& loader) const {
  if (program) loader.adopt_embedded_seed(*program);
  for (const File& file : files) {
    if (!folder && file.name == file.path && file.path != program && links_adapter(file.bytes.view))
      loader.adopt_embedded_seed(file.path);
  }
}

Survey survey_paths(const Paths& paths, const Log& log, Follow follow) {
  Surveyor surveyor(log, paths);
  surveyor.add_named(follow);
  Survey survey = surveyor.finish();
  if (!survey.contents.modules.empty()) return survey;

  if (!survey.omissions.unread.empty()) throw NothingRead(survey.omissions.unread);
  if (!surveyor.warnings().empty()) fail(ErrorKind::kFormat, describe_paths(paths), ": ", surveyor.warnings()[0]);
  if (!survey.omissions.missing.empty())
    fail(ErrorKind::kNotFound, describe_paths(paths), ": it holds no CUDA code itself, and kpack ",
         survey.omissions.missing[0].what());
  throw NoCode(cat(describe_paths(paths), ": it holds no CUDA code",
                   paths.no_libraries ? "" : ", and nor do any libraries that it links",
                   ". If a program opens one later, name that or its folder."));
}

Survey survey_with_others(const Paths& paths, const std::vector<std::string>& others, const Log& log) {
  Surveyor surveyor(log, paths);
  surveyor.add_named(Follow::kPrograms);
  surveyor.add_others(others);
  return surveyor.finish();
}

Survey survey_bytes(const std::string& name, const SharedBytes& bytes, const Log& log, const Paths& paths) {
  Surveyor surveyor(log, paths);
  surveyor.add_bytes(name, bytes);
  return surveyor.finish();
}

std::string describe_paths(const Paths& paths) {
  return paths.names.size() == 1 ? printable(paths.names[0]) : count_of(paths.names.size(), "path");
}

}  // namespace kpk::ops
