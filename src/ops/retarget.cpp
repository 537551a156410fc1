#include "ops/retarget.hpp"

#include <algorithm>
#include <list>

#include "engine/warmup.hpp"
#include "ops/bundle.hpp"
#include "ops/retarget_file.hpp"
#include "ops/retarget_input.hpp"
#include "ops/staging.hpp"
#include "ops/survey.hpp"
#include "os/file_tree.hpp"

namespace kpk::ops {
namespace {

constexpr uint32_t kFirstDriverWithZstd = 1204;

RetargetGoal read_goal(const RetargetOptions& options, const Rules& rules) {
  RetargetGoal goal{given_or_local_devices(options.device), rules};
  const Module any_ptx{.images = {{.kind = Image::Kind::kPtx, .arch = {50}}}};
  uint32_t oldest_driver = UINT32_MAX;
  for (Device& device : goal.devices) {
    device.ordinal = -1;  // The copy is the same wherever it is made.
    if (const auto reason = why_not_image(any_ptx, any_ptx.images[0], device, {})) {
      fail(ErrorKind::kInvalidArgument, "cannot retarget for ", device.describe(), ": ", *reason);
    }
    if (const auto reason = why_not_nvptx(any_ptx.images[0], device, rules)) {
      fail(ErrorKind::kNoImage, "cannot retarget for ", device.describe(), ": ", *reason,
           ". Set KPACK_PTXAS to a ptxas that suits both the GPU and its driver. For CUDA 12, the wheel "
           "nvidia-cuda-nvcc-cu12 has one.");
    }
    // With no driver named, the oldest is the first that loads what the compiler makes.
    const uint32_t first = find_compiler(any_ptx.images[0], device, rules)->facts().toolkit / 100 * 100;
    const bool is_named = !options.device.driver.empty() && device.driver_version != 0;
    oldest_driver = std::min(oldest_driver, is_named ? device.driver_version : first);
  }
  goal.encoding = oldest_driver >= kFirstDriverWithZstd ? Encoding::kZstd : Encoding::kLz4Block;

  const std::string drop = lower(options.drop);
  std::vector<std::string_view> words = split(drop, ",; \t\r\n");
  goal.drops_other_sass = std::erase(words, "others") > 0;
  if (!words.empty()) goal.drop = parse_arch_list(join(words, ","), [] { return std::vector<Arch>(); });
  for (const Arch arch : goal.drop.sass) {
    if (std::ranges::any_of(goal.devices, [&](const Device& device) { return device.arch.number == arch.number; }))
      fail(ErrorKind::kInvalidArgument, arch.sm_name(),
           " is both to be added and to be dropped; take it out of one list");
  }
  return goal;
}

std::string choose_output(const RetargetOptions& options) {
  const std::string input = real_path(options.input);
  if (!file_status(input)) read_start(options.input, 0);  // Throws with the reason.
  const bool is_folder = is_directory(input);
  std::string output = resolve_path(options.output);
  if (!is_folder && (base_name(options.output).empty() || is_directory(output)))
    output = resolve_path(join_path(output, base_name(options.input)));

  const auto refuse = [&](std::string_view why) {
    fail(ErrorKind::kInvalidArgument, "cannot write ", output, ": ", why);
  };
  if (is_same_file(input, output)) refuse("that is the input, which is never changed; name another place");
  if (is_folder && output.starts_with(join_path(input, ""))) refuse("it lies inside the input; name a place outside");
  const std::optional<FileStatus> status = file_status(output);
  if (is_folder && status && !(status->is_directory && read_folder(output).empty()))
    refuse("it exists; remove it, or name a new folder");
  if (!is_folder && status && !status->is_regular) refuse("it is not a regular file");
  return output;
}

class Retargeting {
 public:
  Retargeting(const RetargetOptions& options, const RetargetGoal& goal, Loader& loader, const Steps& steps)
      : options_(options),
        goal_(goal),
        loader_(loader),
        steps_(steps),
        workspace_(loader.engine(), loader.sources(), loader.settings().rules) {}

  void add(const std::string& path, const SharedBytes& bytes) {
    const std::string name = printable(path);
    if (is_rewritable(bytes.view)) {
      const FileRetargeting& file = with_context(
          name, [&]() -> auto& { return files_.emplace_back(path, bytes, goal_, loader_, workspace_, steps_); });
      if (file.summary().modules == 0) files_.pop_back();
      return;
    }
    const Survey survey = survey_bytes(name, bytes, loader_.log());
    if (!survey.omissions.unread.empty()) throw Error(survey.omissions.unread[0]);
    const char* const why =
        looks_like_bundle(bytes.view.substr(0, kStartBytes))
            ? "it is in an archive that is not rewritten; unpack that, and retarget the folder"
            : "it is in a package, PTX file or cubin; 'kpack build --arch' makes a package with more SASS of those";
    other_modules_ += survey.contents.modules.size();
    std::ranges::move(gaps_in(survey.contents.modules, path, goal_, why), std::back_inserter(other_gaps_));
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
    Engine& engine = loader_.engine();
    Warmup(engine, orders).wait(Goal::kDone);
    engine.end_reporting();
    for (const SharedRecipe& recipe : recipes) {
      const UnitStatus::State state = engine.inspect(*recipe).state;
      if (state == UnitStatus::State::kCached) ++cached_;
      if (state == UnitStatus::State::kCompiled) ++compiled_;
    }
  }

  Changes finish() {
    Changes changes;
    for (FileRetargeting& file : files_) {
      if (auto bytes = with_context(printable(file.name()), [&] { return file.finish(); }))
        changes[file.name()] = *bytes;
    }
    return changes;
  }

  void read_back(const std::string& path, const SharedBytes& copy) const {
    std::ranges::find(files_, path, &FileRetargeting::name)->read_back(copy);
  }

  RetargetResult result_without_output() const { return {.gaps = gaps(), .compiled = compiled_, .cached = cached_}; }

  RetargetResult result(const std::string& output, const std::vector<std::string>& broken_signatures) const {
    RetargetResult result = result_without_output();
    result.output = output;
    for (const std::string& name : broken_signatures)
      result.warnings.push_back(cat("the signature ", printable(name), " is no longer valid; sign the copy again"));
    for (const FileRetargeting& file : files_) {
      const RetargetedFile& summary = result.files.emplace_back(file.summary());
      if (summary.loses_signature) {
        result.warnings.push_back(cat("the signature of ", printable(file.name()),
                                      " would be invalid, and has been removed; sign the copy again"));
      }
      if (summary.repacked > 0 && goal_.encoding == Encoding::kZstd && options_.device.driver.empty()) {
        result.warnings.push_back(
            cat(count_of(summary.repacked, "module"), " of ", printable(file.name()),
                " cannot move, so their old images were compressed anew to make room. On older GPUs too, they now need "
                "driver 550 or later"));
      }
    }
    return result;
  }

 private:
  std::vector<Gap> gaps() const {
    std::vector<Gap> all;
    for (const FileRetargeting& file : files_) std::ranges::move(file.summary().gaps, std::back_inserter(all));
    all.insert(all.end(), other_gaps_.begin(), other_gaps_.end());
    return all;
  }

  const RetargetOptions& options_;
  const RetargetGoal& goal_;
  Loader& loader_;
  const Steps& steps_;
  Workspace workspace_;
  std::list<FileRetargeting> files_;
  std::vector<Gap> other_gaps_;
  size_t other_modules_ = 0;
  size_t compiled_ = 0;
  size_t cached_ = 0;
};

}  // namespace

RetargetResult retarget(const RetargetOptions& options, Settings settings, const Steps& steps) {
  const std::string output = choose_output(options);
  settings.rules = {Policy::kAuto, CompilerKind::kNvptx};  // The machine's settings must not change the copy.
  Loader loader(settings);
  const RetargetGoal goal = read_goal(options, loader.settings().rules);
  Retargeting work(options, goal, loader, steps);

  const std::unique_ptr<RetargetInput> input = RetargetInput::open(options.input);
  input->list([&](const std::string& path, const SharedBytes& bytes) { work.add(path, bytes); });
  if (!work.has_code()) throw NoCode(options.input + ": it holds no CUDA code");
  if (!work.may_go_on()) return work.result_without_output();

  Staging staging(output);
  work.compile();
  const Changes changes = work.finish();
  if (!work.may_go_on()) return work.result_without_output();  // A compile that fails leaves a gap too.
  input->write(changes, staging.path(),
               [&](const std::string& path, const SharedBytes& copy) { work.read_back(path, copy); });
  staging.publish();
  return work.result(output, input->broken_signatures);
}

}  // namespace kpk::ops
