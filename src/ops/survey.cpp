#include "ops/survey.hpp"

#include <algorithm>
#include <set>

#include "ops/bundle.hpp"
#include "ops/shared_libraries.hpp"
#include "os/file_tree.hpp"
#include "os/files.hpp"
#include "os/mapping.hpp"

namespace kpk::ops {
namespace {

bool picks_by_gpu(const std::vector<Module>& modules) {
  constexpr size_t kFewestModules = 32;
  std::set<std::set<uint32_t>> kinds;
  for (const Module& module : modules) {
    std::set<uint32_t> archs;
    for (const Image& image : module.images) {
      if (image.kind == Image::Kind::kSass) archs.insert(image.arch.number);
    }
    if (!archs.empty()) kinds.insert(archs);
  }
  return modules.size() >= kFewestModules && std::ranges::any_of(kinds, [&](const auto& one) {
           return std::ranges::any_of(
               kinds, [&](const auto& other) { return std::ranges::find_first_of(one, other) == one.end(); });
         });
}

/// Its links lead to its own files, whatever they mean on this machine.
bool is_container_root(const std::string& folder) {
  return is_directory(folder + "/etc") && is_directory(folder + "/usr");
}

class Surveyor {
 public:
  Surveyor(const Log& log, std::vector<std::string> excludes) : log_(log), excludes_(std::move(excludes)) {}

  void add_path(const std::string& path) {
    if (!is_new(path)) return;
    if (is_directory(path)) {
      root_ = real_path(path);
      add_folder(path, false);
    } else {
      add_bytes(path, map_file(path));
    }
  }

  void add_libraries_of(const std::string& path, Follow follow) {
    const SharedLibraries libraries =
        with_context(path, [&] { return shared_libraries_of(path, follow == Follow::kLibrariesToo, log_); });
    for (const std::string& name : libraries.missing) {
      if (is_excluded(name)) continue;
      survey_.omissions.missing.emplace_back(
          ErrorKind::kNotFound, cat("cannot find ", printable(name), ", which ", path,
                                    " needs; set LD_LIBRARY_PATH to include it, or add --exclude ", printable(name)));
    }
    const size_t named = survey_.files.size();
    for (const std::string& library : libraries.found) {
      if (!is_excluded(library) && is_new(library)) attempt([&] { add_bytes(library, map_file(library)); });
    }
    for (Survey::File& file : std::span(survey_.files).subspan(named)) file.is_followed = true;
  }

  void add_bytes(const std::string& name, const SharedBytes& bytes) {
    path_ = name;
    if (looks_like_bundle(bytes.view.substr(0, kStartBytes))) {
      UnpackLimit limit(bytes.view.size());
      add_bundle(name, bytes, limit, 1);
    } else {
      add_code(name, bytes);
    }
  }

  Survey finish() && { return std::move(survey_); }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  bool is_new(const std::string& path) { return seen_.insert(real_path(path)).second; }

  /// A pattern may match any end of the name that starts after a "/" or "!".
  bool is_excluded(const std::string& name) const {
    return std::ranges::any_of(excludes_, [&](const std::string& pattern) {
      return glob_matches(pattern, name) || glob_matches("*[/!]" + pattern, name);
    });
  }

  template <class Action>
  void attempt(const Action& action) {
    try {
      action();
    } catch (const Error& error) {
      survey_.omissions.unread.push_back(error.with_message(printable_lines(error.what())));
    }
  }

  void add_folder(const std::string& folder, bool is_in_container) {
    attempt([&] {
      const bool is_root = is_container_root(folder);
      // Files go before the links to them, so that they are known by their own names.
      std::set<std::pair<bool, std::string>> entries;
      for (const auto& [name, kind] : read_folder(folder)) entries.emplace(kind == FileKind::kLink, name);
      for (const auto& [is_link, name] : entries) {
        const std::string path = join_path(folder, name);
        const bool is_kernels = is_root && (name == "proc" || name == "sys" || name == "dev");
        if (is_kernels || is_excluded(path) || (is_link && (is_root || is_in_container))) continue;
        const std::optional<FileStatus> status = file_status(path);
        if (!status && is_link) continue;
        if (status && status->is_directory) {
          const bool leads_back = is_link && (root_ + '/').starts_with(join_path(real_path(path), ""));
          if (!leads_back && is_new(path)) add_folder(path, is_root || is_in_container);
        } else if (!status || status->is_regular) {
          attempt([&] { add_found_file(path); });
        }
      }
    });
  }

  void add_found_file(const std::string& path) {
    const std::string start = read_start(path, kStartBytes);
    const bool is_bundle = looks_like_bundle(start) && is_named_like_bundle(path);
    if ((is_bundle || may_hold_code(path, start)) && is_new(path)) add_bytes(path, map_file(path));
  }

  void add_bundle(const std::string& name, const SharedBytes& bytes, UnpackLimit& limit, unsigned depth) {
    const auto in_bundle = [&](const auto& action) -> decltype(auto) { return with_context(printable(name), action); };
    in_bundle([&] { limits::check(depth, limits::kBundleDepth, "or more archives inside one another"); });
    for (BundleReader reader = in_bundle([&] { return BundleReader(bytes, limit); });
         in_bundle([&] { return reader.next(); });) {
      const std::string member = cat(name, '!', reader.name());
      const bool is_bundle = looks_like_bundle(reader.start()) && is_named_like_bundle(reader.name());
      if (is_excluded(member) || !(is_bundle || may_hold_code(reader.name(), reader.start()))) continue;
      const SharedBytes contents = in_bundle([&] { return reader.extract(); });
      attempt([&] { is_bundle ? add_bundle(member, contents, limit, depth + 1) : add_code(member, contents); });
    }
  }

  void add_code(const std::string& name, const SharedBytes& bytes) {
    Input input(name, bytes, log_, Input::Use::kSurvey);
    release_pages(bytes);
    std::ranges::move(input.warnings, std::back_inserter(warnings_));
    std::vector<Module>& modules = input.contents.modules;
    if (modules.empty()) return;
    for (const Storage storage : input.storage) survey_.places.push_back({survey_.files.size(), storage});
    survey_.files.push_back({name, path_, input.file_size, input.host, false, picks_by_gpu(modules)});
    std::ranges::move(modules, std::back_inserter(survey_.contents.modules));
    survey_.contents.profile += input.contents.profile;
  }

  const Log& log_;
  const std::vector<std::string> excludes_;
  std::string root_;  ///< The real path of the folder that is being searched.
  std::string path_;  ///< Of the file that is being read.
  std::set<std::string> seen_;
  std::vector<std::string> warnings_;
  Survey survey_;
};

}  // namespace

std::string Survey::label_of(size_t module) const {
  const std::string& name = contents.modules[module].name;
  return files.size() > 1 ? cat(file_of(module).name, ": ", name) : name;
}

bool Survey::is_for_other_gpus(size_t module, const Device& device, const Rules& rules) const {
  const auto has_route = [&](size_t i) {
    return choose_route(contents.modules[i], device, rules).route != Route::kNone;
  };
  if (!file_of(module).picks_by_gpu || has_route(module)) return false;
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i].file == places[module].file && has_route(i)) return true;
  }
  return false;
}

Contents Survey::contents_for(const Device& device, const Rules& rules) const {
  Contents some{.profile = contents.profile};
  for (size_t i = 0; i < places.size(); ++i) {
    if (!is_for_other_gpus(i, device, rules)) some.modules.push_back(contents.modules[i]);
  }
  return some;
}

Survey survey_paths(const Paths& paths, const Log& log, Follow follow) {
  Surveyor surveyor(log, paths.excludes);
  for (const std::string& path : paths.names) surveyor.add_path(path);
  for (const std::string& path : paths.names) {
    if (!paths.no_libraries) surveyor.add_libraries_of(path, follow);
  }
  const std::vector<std::string> warnings = surveyor.warnings();
  Survey survey = std::move(surveyor).finish();
  if (paths.names.size() == 1 && is_directory(paths.names[0])) survey.folder = paths.names[0];
  if (!survey.contents.modules.empty()) return survey;

  if (!survey.omissions.unread.empty()) throw NothingRead(survey.omissions.unread);
  if (!warnings.empty()) fail(ErrorKind::kFormat, describe_paths(paths), ": ", warnings[0]);
  if (!survey.omissions.missing.empty())
    fail(ErrorKind::kNotFound, describe_paths(paths), ": it holds no CUDA code itself, and kpack ",
         survey.omissions.missing[0].what());
  throw NoCode(cat(describe_paths(paths), ": it holds no CUDA code",
                   paths.no_libraries ? "" : ", and nor do any libraries that it links",
                   ". If a program opens one later, name that or its folder."));
}

Survey survey_bytes(const std::string& name, const SharedBytes& bytes, const Log& log) {
  Surveyor surveyor(log, {});
  surveyor.add_bytes(name, bytes);
  return std::move(surveyor).finish();
}

std::string describe_paths(const Paths& paths) {
  return paths.names.size() == 1 ? paths.names[0] : count_of(paths.names.size(), "path");
}

}  // namespace kpk::ops
