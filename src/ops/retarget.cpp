#include "ops/retarget.hpp"

#include <algorithm>
#include <list>

#include "engine/warmup.hpp"
#include "ops/bundle.hpp"
#include "ops/retarget_file.hpp"
#include "ops/retarget_tree.hpp"
#include "ops/staging.hpp"

namespace kpk::ops {
namespace {

void check_inputs(const RetargetOptions& options) {
  if (options.in_place != options.output.empty())
    fail(ErrorKind::kInvalidArgument, "give either -o, for a copy, or --in-place");
  if (options.paths.names.size() > 1 && !options.in_place)
    fail(ErrorKind::kInvalidArgument, "a copy is of one file or folder. Name one, or give --in-place");
  for (const std::string& path : options.paths.names) {
    const std::optional<FileStatus> status = file_status(path);
    if (!status) read_start(path, 0);  // Throws with the reason.
    if (status && !status->is_regular && !status->is_directory)
      fail(ErrorKind::kInvalidArgument, path, " is neither a file nor a folder; save it to a file first");
  }
}

/// A new volume has a folder of its own, and a killed run may have left one.
bool is_empty_folder(const std::string& path) {
  return std::ranges::all_of(read_folder(path), [](const FolderEntry& entry) {
    return entry.name == "lost+found" || entry.name.starts_with(kStagingPrefix);
  });
}

std::string choose_output(const RetargetOptions& options) {
  const std::string input = real_path(options.paths.names[0]);
  const bool is_folder = is_directory(input);
  std::string output = resolve_path(options.output);
  if (!is_folder && (base_name(options.output).empty() || is_directory(output)))
    output = resolve_path(join_path(output, base_name(options.paths.names[0])));

  const auto refuse = [&](std::string_view why) {
    fail(ErrorKind::kInvalidArgument, "cannot write ", output, ": ", why);
  };
  if (is_same_file(input, output)) refuse("that is the input; name another place, or give --in-place");
  if (is_folder && output.starts_with(join_path(input, ""))) refuse("it lies inside the input; name a place outside");
  const std::optional<FileStatus> status = file_status(output);
  if (is_folder && status && !(status->is_directory && is_empty_folder(output)))
    refuse("it exists; remove it, or name a new folder");
  if (!is_folder && status && !status->is_regular) refuse("it is not a regular file");
  return output;
}

class Retargeting {
 public:
  Retargeting(const RetargetOptions& options, const RetargetGoal& goal, const Steps& steps)
      : options_(options),
        goal_(goal),
        steps_(steps),
        workspace_(goal.loader.engine(), goal.loader.sources(), goal.rules) {}

  void add(const std::string& path, const SharedBytes& bytes) {
    const std::string name = printable(path);
    const bool is_bundle = looks_like_bundle(bytes.view.substr(0, kStartBytes));
    std::optional<SharedBytes> rest = bytes;
    if (!is_bundle && is_rewritable(bytes.view)) {
      with_context(name, [&] {
        rest = appended_bundle(bytes);
        if (files_.emplace_back(path, bytes, goal_, workspace_, steps_).summary().modules == 0) files_.pop_back();
      });
    }
    if (!rest) return;
    Survey survey = survey_bytes(name, *rest, goal_.loader.log(), options_.paths);
    if (!survey.omissions.unread.empty()) throw Error(survey.omissions.unread[0]);
    // A program's own code has been seen above.
    if (!is_bundle && is_rewritable(bytes.view))
      std::erase_if(survey.files, [&](const Survey::File& file) { return file.name == name; });
    add_gaps(
        survey, path,
        is_bundle || is_rewritable(bytes.view)
            ? "it is in an archive that is not rewritten; unpack that, and retarget the folder"
            : "it is in a package, PTX file or cubin; 'kpack build --arch' makes a package with more SASS of those");
  }

  void add_linked_folder(const std::string& path) {
    const Survey survey = survey_with_others({{path}, options_.paths.excludes, true}, {}, goal_.loader.log());
    add_gaps(survey, path, "a link leads to its folder, which others may share; retarget that folder itself");
  }

  bool has_code() const { return !files_.empty() || other_modules_ > 0; }
  bool may_go_on() const { return options_.allow_gaps || gaps().empty(); }

  void compile() {
    Recipes recipes;
    std::set<CacheKey> keys;
    for (const FileRetargeting& file : files_) {
      for (const SharedRecipe& recipe : file.recipes()) {
        if (keys.insert(recipe->key).second) recipes.push_back(recipe);
      }
    }
    sort_longest_first(recipes);
    std::vector<Order> orders;
    for (const SharedRecipe& recipe : recipes) orders.push_back({recipe, Priority::kNeeded});
    Engine& engine = goal_.loader.engine();
    Warmup(engine, orders).wait(Goal::kDone);
    engine.end_reporting();
    for (const SharedRecipe& recipe : recipes) {
      const UnitStatus::State state = engine.inspect(*recipe).state;
      if (state == UnitStatus::State::kCached) ++cached_;
      if (state == UnitStatus::State::kCompiled) ++compiled_;
      const uint32_t toolkit =
          recipe->ordinal >= 0 ? find_device(recipe->ordinal).driver_version : recipe->compiler->facts().toolkit;
      driver_ = std::max({driver_, toolkit / 100 * 100, goal_.encoding == Encoding::kZstd ? kFirstDriverWithZstd : 0});
    }
  }

  Changes finish() {
    Changes changes;
    for (FileRetargeting& file : files_) {
      by_name_[file.name()] = &file;
      if (auto bytes = with_context(printable(file.name()), [&] { return file.finish(); }))
        changes[file.name()] = *bytes;
    }
    return changes;
  }

  void read_back(const std::string& path, const SharedBytes& copy) const { by_name_.at(path)->read_back(copy); }

  RetargetResult result_without_output() const { return {.gaps = gaps(), .compiled = compiled_, .cached = cached_}; }

  RetargetResult result(const std::string& output, const RetargetNotes& notes) const {
    RetargetResult result = result_without_output();
    result.output = output;
    result.warnings = notes.warnings;
    for (const std::string& reason : notes.unread) result.warnings.push_back(reason + ". It stays as it is");
    for (const FileRetargeting& file : files_) {
      const RetargetedFile& summary = result.files.emplace_back(file.summary());
      result.warnings.insert(result.warnings.end(), summary.warnings.begin(), summary.warnings.end());
      if (summary.added > 0) result.driver = driver_;
    }
    return result;
  }

 private:
  void add_gaps(const Survey& survey, const std::string& path, std::string_view why) {
    for (const Survey::File& file : survey.files) {
      other_modules_ += file.module_count;
      for (Gap& gap : gaps_in(survey.modules_of(file), file.name, file.host, goal_, why)) {
        gap.file = path;
        other_gaps_.push_back(std::move(gap));
      }
    }
  }

  std::vector<Gap> gaps() const {
    std::vector<Gap> all;
    for (const FileRetargeting& file : files_) std::ranges::move(file.summary().gaps, std::back_inserter(all));
    all.insert(all.end(), other_gaps_.begin(), other_gaps_.end());
    return all;
  }

  const RetargetOptions& options_;
  const RetargetGoal& goal_;
  const Steps& steps_;
  Workspace workspace_;
  std::list<FileRetargeting> files_;
  std::map<std::string, const FileRetargeting*> by_name_;
  std::vector<Gap> other_gaps_;
  size_t other_modules_ = 0;
  size_t compiled_ = 0;
  size_t cached_ = 0;
  uint32_t driver_ = 0;
};

}  // namespace

RetargetResult retarget(const RetargetOptions& options, Settings settings, const Steps& steps) {
  check_inputs(options);
  const std::string output = options.in_place ? join(options.paths.names, ", ") : choose_output(options);
  settings.rules = {Policy::kAuto, CompilerKind::kNvptx};  // The machine's settings must not change the copy.
  Loader loader(settings);
  const RetargetGoal goal(options, loader);
  Retargeting work(options, goal, steps);
  const FileVisitor add = [&](const std::string& name, const SharedBytes& bytes) { work.add(name, bytes); };
  const FileVisitor read_back = [&](const std::string& name, const SharedBytes& copy) { work.read_back(name, copy); };

  RetargetNotes notes;
  std::optional<FileInput> file;
  std::list<RetargetTree> trees;
  std::set<std::string> seen;
  for (const std::string& path : options.paths.names) {
    if (!options.in_place && !is_directory(path)) {
      file.emplace(path, std::string(base_name(path)), options.paths).list(add);
    } else if (seen.insert(join_path(real_path(parent_path(path)), base_name(path))).second) {
      const std::string prefix = is_directory(path) ? join_path(path, "") : path;
      trees.emplace_back(path, options.in_place ? prefix : "", options.paths, notes).list(add);
      for (const std::string& folder : trees.back().linked_folders()) work.add_linked_folder(folder);
    }
  }
  if (!work.has_code() && !notes.unread.empty()) fail(ErrorKind::kFormat, notes.unread[0]);
  if (!work.has_code()) throw NoCode(describe_paths(options.paths) + ": it holds no CUDA code");
  if (!work.may_go_on()) return work.result_without_output();

  std::optional<Staging> staging;
  if (!options.in_place) staging.emplace(output);
  work.compile();
  const Changes changes = work.finish();
  if (!work.may_go_on()) return work.result_without_output();  // A compile that fails leaves a gap too.
  if (file) file->write(changes, staging->path(), read_back, notes);
  for (RetargetTree& tree : trees)
    options.in_place ? tree.write_in_place(changes, read_back)
                     : tree.write_copy(changes, staging->path(), output, read_back);
  if (staging) staging->publish();
  return work.result(output, notes);
}

}  // namespace kpk::ops
