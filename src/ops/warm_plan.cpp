#include "ops/warm_plan.hpp"

#include <algorithm>

#include "ops/explain.hpp"
#include "package/pack.hpp"
#include "prefetch/search.hpp"
#include "prefetch/template_copies.hpp"
#include "recipes/device_link.hpp"
#include "recipes/recording.hpp"
#include "recipes/side_recipes.hpp"

namespace kpk::ops {

WarmPlan::WarmPlan(const WarmOptions& options, const Settings& settings, const Steps& steps, Gpus gpus)
    : loader_(std::make_shared<Loader>(settings)),
      workspace_(loader_->engine(), loader_->sources(), loader_->settings().rules) {
  if (options.paths.names.empty() && options.profiles.empty())
    fail(ErrorKind::kInvalidArgument,
         "name a file or folder to warm, or a recorded profile with --profile. See 'kpack help warm'.");
  read_recordings(options);
  const bool has_recording = !recorded_calls_.empty() || !recorded_modules_.empty() || !recorded_paths_.empty();
  survey_ = has_recording || options.paths.names.empty()
                ? survey_with_others(options.paths, recorded_paths_, loader_->log())
                : survey_paths(options.paths, loader_->log());

  Request request;
  for (const std::string& text : options.kernels) request.kernels.push_back(Selector::parse(text));
  const bool is_narrowed = !options.kernels.empty() || !options.profiles.empty();
  const size_t configured = loader_->configured_profile().size();
  profile_ = profile_for(options.profiles, survey_, *loader_);
  const bool has_embedded_profile = loader_->configured_profile().size() > configured;
  if (options.profiles.empty() && is_narrowed) profile_.clear();
  if (!is_narrowed && !has_embedded_profile) request.rest = Priority::kNeeded;
  if (!options.profiles.empty() && profile_.empty() && recorded_calls_.empty() && recorded_modules_.empty()) {
    blind_spots.emplace_back(
        ErrorKind::kNotFound,
        "the profile is empty, so nothing is known of a start. Record it with 'kpack run --record'");
  }

  const std::vector<Device> devices = choose_devices(options, gpus);
  package_.emplace(loader_, index(devices, steps));
  for (RecordedModule& recorded : recorded_modules_) {
    Module of_ptx = recorded.module;
    std::erase_if(of_ptx.images, [](const Image& image) { return !image.is_ptx(); });
    if (recorded.need != RecordedModule::Need::kDriver)
      index_module(of_ptx, [&](const Image& image) { return loader_->plan_for(image); });
    recorded.module.kernels = std::move(of_ptx.kernels);
  }
  for (const Device& device : devices) {
    add_libraries(request, device);
    for (const RecordedModule& recorded : recorded_modules_) add_recorded(recorded, device);
  }
  add_calls(devices);
  if (!request.rest) judge_names(options.paths);
}

void WarmPlan::read_recordings(const WarmOptions& options) {
  for (const std::string& profile : options.profiles) {
    const std::string path = recording_beside(profile);
    Recording recording = read_recording(path);
    for (const StoredRecord& stored : recording.records) {
      try {
        const Record record = stored.read();
        if (record.kind == Record::Kind::kNvrtcCall) recorded_calls_.push_back(nvrtc::decode_call(record.bytes));
        if (record.kind == Record::Kind::kModule) recorded_modules_.push_back(decode_recorded_module(record.bytes));
        if (record.kind == Record::Kind::kLibraryPath) recorded_paths_.push_back(record.bytes);
      } catch (const Error& error) {
        recording.fault = error.what();
      }
    }
    if (!recording.fault.empty())
      blind_spots.emplace_back(ErrorKind::kFormat, cat(path, ": ", recording.fault, ". Record the profile again"));
  }
}

std::vector<Device> WarmPlan::choose_devices(const WarmOptions& options, Gpus gpus) const {
  std::vector<Gpu> named = named_gpus(options.device, loader_->settings().rules);
  raise_drivers(named);
  if (!named.empty() || gpus == Gpus::kNamedOnly) return devices_of(named);
  try {
    return distinct_devices();
  } catch (const Error&) {
    // With no GPU here, NVRTC's calls still tell which GPUs they were for.
    std::set<uint32_t> numbers;
    for (const nvrtc::Call& call : recorded_calls_) numbers.insert(call.gpu);
    if (numbers.empty() || (numbers == std::set<uint32_t>{0} && !survey_.files.empty())) throw;
    std::vector<Device> recorded;
    for (const uint32_t number : numbers) {
      if (number != 0) recorded.push_back({{number}});
    }
    return recorded;
  }
}

/// Libraries that were not named are often large, and most have SASS. Those are not read.
Contents WarmPlan::index(const std::vector<Device>& devices, const Steps& steps) {
  const auto compiles = [&](const Module& module) {
    return std::ranges::any_of(devices, [&](const Device& device) {
      return choose_route(module, device, loader_->settings().rules).compiles();
    });
  };
  std::set<std::string> named;
  for (const Selector& line : profile_) named.insert(source_named_by(line));
  const bool names_libraries = !profile_.empty() && !named.contains("");
  Contents contents;
  for (const Survey::File& file : survey_.files) {
    const bool is_quiet = (!devices.empty() && std::ranges::none_of(survey_.modules_of(file), compiles)) ||
                          !named.contains(stem_of(file.name));
    if (file.is_followed && names_libraries && is_quiet) {
      quiet_libraries_.insert(stem_of(file.name));
      continue;
    }
    for (size_t i = file.first_module; i < file.first_module + file.module_count; ++i) {
      kept_modules_.push_back(i);
      contents.modules.push_back(survey_.contents.modules[i]);
    }
  }
  index_modules(contents.modules, *loader_, steps, devices);
  return contents;
}

void WarmPlan::add_libraries(const Request& request, const Device& device) {
  const std::vector<bool> is_for_others = survey_.modules_for_other_gpus(device.arch);
  Contents contents;
  for (size_t i = 0; i < kept_modules_.size(); ++i) {
    if (!is_for_others[kept_modules_[i]]) contents.modules.push_back(package_->contents().modules[i]);
  }
  Package& own = by_device_.emplace_back(loader_, std::move(contents));
  const Rules& rules = loader_->settings().rules;
  const auto compiles = [&](const Module& module) { return choose_route(module, device, rules).compiles(); };
  const bool needs_compiler = std::ranges::any_of(own.contents().modules, compiles);

  // What was recorded with its code, or is loaded whole, has no use for units from a library.
  std::set<std::string> not_split{std::string(kInMemory)};
  for (const RecordedModule& recorded : recorded_modules_) not_split.insert(recorded.module.name);
  Request for_units = request;
  WorkList more(Priority::kNeeded);
  for (const Selector& line : profile_) {
    if (line.is_whole) not_split.insert(line.module);
    bool is_available = false;
    for (const SymbolRef& kernel : own.kernels().match_line(line)) {
      const RoutedModule& routed = own.routed(kernel.module, device);
      is_available = is_available || routed.find_unit(*kernel.name);
      if (line.is_whole && routed.plan() != nullptr) more.add_whole(routed);
    }
    if (!is_available && needs_compiler && !package_->kernels().match_line(line).empty())
      unavailable_lines_.insert(line.text());
    // A line from memory may be of a fatbin that a library keeps among its data.
    const bool is_unrecorded = line.module == kInMemory && recorded_modules_.empty();
    if (is_unrecorded || !not_split.contains(line.module)) for_units.profile.push_back(line);
  }
  if (!request.rest)
    for_units.profile = with_template_copies(for_units.profile, own.contents().modules, own.kernels(), device, rules);
  const Selection selection = own.select(for_units, device);
  orders_.merge(selection.orders);
  orders_.merge(more.orders());
  // The adapter gives a program an empty module in place of each that it splits.
  for (const SymbolRef& kernel :
       std::span(selection.kernels).first(survey_.program || !recorded_paths_.empty() ? selection.kernels.size() : 0)) {
    const RoutedModule& routed = own.routed(kernel.module, device);
    if (routed.plan() == nullptr || !routed.targets()[0].compiler->facts().is_installed) continue;
    orders_.merge({{empty_cubin_recipes(routed)[0], Priority::kNeeded}});
    break;
  }
}

void WarmPlan::add_recorded(const RecordedModule& recorded, const Device& device) {
  using enum RecordedModule::Need;
  const Module& module = recorded.module;
  const Rules& rules = loader_->settings().rules;
  if (recorded.need == kDriver) {
    if (may_have_sass(module, device)) return;
    blind_spots.emplace_back(ErrorKind::kNoImage, cat("only the driver can compile ", printable(module.name), " for ",
                                                      device.describe(), ", and no seed can hold that. Give it SASS"));
    return;
  }
  const Choice choice = choose_route(module, device, rules);
  if (choice.route == Route::kNone) {
    blind_spots.emplace_back(ErrorKind::kNoImage,
                             cat("code that the program has loaded from ", printable(module.name), " has no image for ",
                                 device.describe(), ". Record the profile on such a GPU"));
  }
  if (!choice.compiles()) return;
  if (recorded.need == kPiece) {
    Recipe piece = piece_recipe(nvptx_compiler(), *choice.image, device.arch, "an input of cuLink", module.name);
    orders_.merge({{workspace_.own(std::move(piece), device.ordinal), Priority::kNeeded}});
    return;
  }
  const RoutedModule routed(workspace_, module, {device}, {.choice = choice, .is_whole = recorded.need == kWhole});
  WorkList list(Priority::kNeeded);
  if (recorded.need == kNamedKernels) {
    Profile lines = profile_;
    std::erase_if(lines, [&](const Selector& line) { return line.module != module.name; });
    add_matches(routed, LineIndex(std::move(lines)), list);
  } else {
    list.add_module(routed);
  }
  orders_.merge(list.orders());
}

void WarmPlan::add_calls(const std::vector<Device>& devices) {
  std::set<Hash128> known;
  const auto add = [&](const nvrtc::Call& call, const Device& device, bool is_changed) {
    nvrtc::Call anywhere = call;
    anywhere.gpu = 0;
    if (known.insert(nvrtc::identity_in_recording(anywhere)).second) calls_.push_back({call, device, is_changed});
  };
  for (const nvrtc::Call& call : recorded_calls_) {
    const std::optional<Arch> arch = nvrtc::read_options(call).arch;
    // Before CUDA starts, nothing tells whether a program's architecture is that of its GPU.
    const bool may_follow_gpu = arch && (call.gpu == 0 || arch->number == call.gpu);
    if (call.gpu == 0 || !may_follow_gpu) add(call, {{arch.value_or(Arch()).number}}, false);
    for (const Device& device : may_follow_gpu ? devices : std::vector<Device>())
      add(nvrtc::for_gpu(call, device.arch.number), device, device.arch.number != arch->number);
  }
}

void WarmPlan::add_sequel(const NvrtcWork& work, const nvrtc::Answers& answers, bool is_older) {
  const nvrtc::Options options = nvrtc::read_options(work.call);
  const std::string_view ptx = c_string_at(answers.outputs[nvrtc::kPtx].bytes, 0);
  if (answers.result != nvrtc::kSuccess || ptx.empty()) return;
  if (options.wants_cubin && is_older)
    orders_.merge({{programs_.cubin_recipe(work.call, answers, work.device), Priority::kNeeded}});
  if (options.wants_cubin || !work.is_changed) return;
  // On this GPU the program loads other PTX than was recorded, and does so in the ways that it loaded that.
  std::set<RecordedModule::Need> needs;
  for (const RecordedModule& recorded : recorded_modules_) needs.insert(recorded.need);
  for (const RecordedModule::Need need : needs) {
    if (need == RecordedModule::Need::kDriver || options.is_relocatable != (need == RecordedModule::Need::kPiece))
      continue;
    const Module module{std::string(kInMemory), {bare_image(SharedBytes::own(std::string(ptx)))}};
    add_recorded({module, std::max(need, RecordedModule::Need::kAllUnits)}, work.device);
  }
}

void WarmPlan::judge_names(const Paths& paths) {
  const LineIndex lines(profile_);
  for (const RecordedModule& recorded : recorded_modules_) {
    for (const LineIndex::Match& match : lines.match(recorded.module.kernels))
      matched_lines_.insert(profile_[match.line].text());
  }
  std::set<std::string> seen;
  for (const Survey::File& file : survey_.files) seen.insert(stem_of(file.name));
  std::set<std::string> unseen;
  for (const Selector& line : profile_) {
    const std::string owner = source_named_by(line);
    if (matched_lines_.contains(line.text()) || quiet_libraries_.contains(owner) || paths.leaves_out(owner)) continue;
    stale_names += unavailable_lines_.count(line.text());
    if (!package_->kernels().match_line(line).empty()) continue;
    ++unknown_names;
    const auto is_owner = [&](const std::string& stem) { return glob_matches(owner, stem); };
    if ((owner == kInMemory || owner.ends_with(".so")) && std::ranges::none_of(seen, is_owner)) {
      unseen.insert(owner);
    } else {
      ++stale_names;
    }
  }
  if (unknown_names == profile_.size()) stale_names = unknown_names;
  if (unknown_names > 0)
    loader_->log().warn("no kernel matches ", unknown_names, " of the profile's ", count_of(profile_.size(), "name"));
  for (const std::string& owner : unseen) {
    blind_spots.emplace_back(ErrorKind::kNotFound,
                             owner == kInMemory
                                 ? "the profile names code from memory, which only its .sources file has. "
                                   "Put that beside it, or record it again"
                                 : cat("the profile names kernels of ", printable(owner),
                                       ". Name that library too, or add --exclude ", printable(owner)));
  }
}

}  // namespace kpk::ops
