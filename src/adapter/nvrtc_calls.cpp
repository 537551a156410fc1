#include "adapter/nvrtc_calls.hpp"

#include <algorithm>

#include "adapter/adapter.hpp"
#include "nvrtc/watched_compile.hpp"
#include "os/files.hpp"
#include "os/linux/mapped_files.hpp"

namespace kpk::adapter {
namespace {

// After an upgrade, only the calls that were first made last are compiled ahead.
constexpr size_t kMostRemembered = 500;

std::vector<Device> known_gpus() { return Adapter::is_running() ? distinct_devices() : std::vector<Device>(); }

/// As NVRTC writes it into debug information: by the shell's name for it, if that is right.
std::string working_folder() {
  const std::string real = real_path(".");
  if (!is_absolute(real)) fail(ErrorKind::kInvalidArgument, "the program's working folder is gone");
  const std::string named = environment_variable("PWD").value_or("");
  return is_absolute(named) && real_path(named) == real ? named : real;
}

/// For a call that was recorded in another install: its library is `now`, and its folders have moved as that has.
void move_with_library(nvrtc::Call& call, const std::string& now) {
  std::string before = parent_path(call.library);
  std::string after = parent_path(now);
  while (base_name(before) == base_name(after) && before.size() > 1 && after.size() > 1) {
    before = parent_path(before);
    after = parent_path(after);
  }
  const nvrtc::Places places(call);
  std::vector<std::string> values = places.values();
  for (size_t i = nvrtc::Places::kFirstInclude; i < values.size(); ++i) {
    if (values[i].starts_with(before + '/')) values[i].replace(0, before.size(), after);
  }
  call = places.replace(call, values);
  call.library = now;
}

void record_call(RecordingWriter& recording, const nvrtc::Call& call, Seconds cost) {
  if (!recording.path().empty())
    recording.add(nvrtc::identity_in_recording(call), {Record::Kind::kNvrtcCall, nvrtc::encode_call(call)}, cost);
}

}  // namespace

NvrtcCalls::NvrtcCalls(Front& front, RecordingWriter& recording)
    : loader_(front.loader), programs_(front.workspace), recording_(recording) {}

NvrtcCalls::Library NvrtcCalls::library_at(const void* function) {
  const LoadedObject object = object_containing(function).value_or(LoadedObject());
  Lock lock(mutex_);
  if (const auto known = libraries_.find(object.base); known != libraries_.end()) return known->second;
  lock.unlock();

  require_free_descriptor();
  Library library{files_of_loaded_objects()[object.base].path};
  int major = 0;
  int minor = 0;
  const std::optional<SharedLibrary> opened = SharedLibrary::if_loaded(object.path.c_str());
  if (void* const version = opened ? opened->find("nvrtcVersion") : nullptr)
    reinterpret_cast<int (*)(int*, int*)>(version)(&major, &minor);
  library.toolkit = static_cast<uint32_t>(100 * major + minor);
  lock.lock();
  const bool is_new = libraries_.try_emplace(object.base, library).second;
  lock.unlock();
  for (size_t i = 0; is_new && i < loader_.settings().profiles.size(); ++i)
    replay({recording_beside(loader_.settings().profiles[i]), Priority::kNeeded, known_gpus(), library});
  return library;
}

/// Sources are remembered only in a cache that no other user can read.
RecordingWriter& NvrtcCalls::remembered() {
  const Lock lock(mutex_);
  if (remembered_) return *remembered_;
  Cache& cache = loader_.engine().store().cache();
  const std::string folder = cache.access() == Access::kPrivate ? cache.lock_folder() : "";
  return remembered_.emplace(
      folder.empty() ? "" : cat(folder, '/', kRememberedSourcesPrefix, hash128(program_identity()).hex()),
      RecordingWriter::WhenFull::kStartAgain, loader_.log());
}

nvrtc::Answers NvrtcCalls::answer(const nvrtc::Call& call) {
  // A call that misses may be the first of many, as after an upgrade.
  const auto on_miss = [&] {
    if (remembered().path().empty() || has_replayed_remembered_.exchange(true)) return;
    replay({remembered().path(), Priority::kBackground, known_gpus(), Library{call.library, call.toolkit}, true});
  };
  const std::optional<nvrtc::Call> older = nvrtc::for_older_library(call);
  const std::vector<Device> gpus = known_gpus();
  const Arch arch = nvrtc::read_options(call).arch.value_or(Arch());
  const auto gpu = std::ranges::find(gpus, arch, &Device::arch);
  // A program that asks for a GPU which it does not have may want to hear that NVRTC does not know it.
  const bool is_for_newer_gpu = older && (gpus.empty() || gpu != gpus.end());
  nvrtc::Programs::Served served = programs_.serve(is_for_newer_gpu ? *older : call, nvrtc::Effort::kQuick, on_miss);
  record_call(recording_, call, served.cost);
  record_call(remembered(), call, served.cost);

  if (is_for_newer_gpu && served.answers.result == nvrtc::kSuccess && nvrtc::read_options(call).wants_cubin) {
    const SharedRecipe recipe = programs_.cubin_recipe(call, served.answers, gpu != gpus.end() ? *gpu : Device{arch});
    served.answers.outputs[nvrtc::kCubin] = {.bytes =
                                                 loader_.engine().request(recipe, Priority::kDemand).wait()->bytes};
  }
  return std::move(served.answers);
}

std::optional<nvrtc::Answers> NvrtcCalls::serve(nvrtc::Call call, const void* function) {
  const Clock::time_point start = Clock::now();
  process_ = process_id();
  std::optional<nvrtc::Answers> answers;
  try {
    for (const char* const variable : nvrtc::kNvrtcVariables) {
      if (environment_variable(variable)) fail(ErrorKind::kInvalidArgument, variable, " is set");
    }
    const Library library = library_at(function);
    call.library = library.path;
    call.toolkit = library.toolkit;
    call.folder = working_folder();
    call.gpu = Adapter::is_running() ? find_device(-1).arch.number : 0;
    replay_profiles(known_gpus());
    loader_.engine().start_reporting();
    answers = answer(call);
  } catch (const std::exception&) {
    const Error error = current_error();
    loader_.log().info("leaving ", nvrtc::label_of(call), " to the program's NVRTC: ", error.what());
    if (error.kind() == ErrorKind::kNoImage && !has_warned_of_policy_.exchange(true))
      loader_.log().warn("the program's own NVRTC gets what kpack has not served: ", error.what());
    if (!call.folder.empty()) record_call(recording_, call, {});  // So that no seed passes for complete without it.
  }
  const Lock lock(mutex_);
  ++(answers ? served_ : passed_on_);
  waited_ += Clock::now() - start;
  return answers;
}

void NvrtcCalls::note_unseen_program() {
  constexpr std::string_view kCause = "it was made by a private function of NVRTC, as cuDNN's are";
  loader_.log().info("leaving a program to the program's NVRTC: ", kCause);
  const bool expects_all = !recording_.path().empty() || loader_.settings().rules.policy == Policy::kNoCompile;
  if (expects_all && !has_warned_of_unseen_.exchange(true)) {
    loader_.log().warn("no profile or seed can hold one of the NVRTC programs: ", kCause,
                       ". To spare its compile, keep the driver's cache, CUDA_CACHE_PATH, between runs.");
  }
  const Lock lock(mutex_);
  ++passed_on_;
}

void NvrtcCalls::replay_profiles(const std::vector<Device>& gpus) {
  if (has_replayed_profiles_.exchange(true)) return;
  for (const std::string& profile : loader_.settings().profiles)
    replay({recording_beside(profile), Priority::kNeeded, gpus});
}

void NvrtcCalls::replay(Replay how) {
  if (!file_status(how.recording) || loader_.settings().rules.policy == Policy::kNoCompile) return;
  if (how.priority == Priority::kNeeded) has_recording_ = true;
  Engine& engine = loader_.engine();
  engine.store().open_remote(how.gpus.empty() ? 0 : how.gpus[0].arch.number);
  const Priority priority = how.priority;
  const auto read = [this, &engine, shared = std::make_shared<const Replay>(std::move(how))] {
    const Recording recording = read_recording(shared->recording);
    if (!recording.fault.empty()) warn_of_recording(*shared, recording.fault);
    const size_t count = recording.records.size();
    const size_t first = shared->priority == Priority::kBackground ? count - std::min(count, kMostRemembered) : 0;
    for (size_t i = first; i < count; ++i) {
      const auto start = [this, shared, call = recording.records[i], i] {
        start_recorded(*shared, call, static_cast<uint32_t>(i + 1));
      };
      engine.post({.run = start, .is_quick = true, .activity = "reading recorded sources", .order = i},
                  shared->priority);
    }
  };
  engine.post({.run = read, .is_quick = true, .activity = "reading recorded sources"}, priority);
}

void NvrtcCalls::start_recorded(const Replay& how, const StoredRecord& stored, uint32_t rank) {
  try {
    const Record record = stored.read();
    if (record.kind != Record::Kind::kNvrtcCall) return;
    nvrtc::Call call = nvrtc::decode_call(record.bytes);
    if (how.library) {
      const bool is_same = call.library == how.library->path;
      if ((is_same && !how.takes_own_library) || call.toolkit / 100 != how.library->toolkit / 100) return;
      if (!is_same) move_with_library(call, how.library->path);
      call.toolkit = how.library->toolkit;
    }
    const auto is_recorded_gpu = [&](const Device& gpu) { return gpu.arch.number == call.gpu; };
    const bool follows_gpu = nvrtc::read_options(call).arch.value_or(Arch()).number == call.gpu;
    if (follows_gpu && !how.gpus.empty() && std::ranges::none_of(how.gpus, is_recorded_gpu))
      call = nvrtc::for_gpu(call, how.gpus[0].arch.number);
    programs_.start(nvrtc::for_older_library(call).value_or(call), {how.priority, Intent::kAhead, rank}, stored.cost());
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalidArgument) warn_of_recording(how, error.what());
  }
}

void NvrtcCalls::warn_of_recording(const Replay& how, const std::string& cause) {
  if (how.priority == Priority::kBackground || has_warned_of_recording_.exchange(true)) return;
  loader_.log().warn("some of ", how.recording, " cannot be compiled ahead: ", cause, ". Record the profile again.");
}

void NvrtcCalls::add_to(AdapterReport& report) {
  const Lock lock(mutex_);
  report.nvrtc_served = served_;
  report.nvrtc_passed_on = passed_on_;
  report.waited += waited_;
}

}  // namespace kpk::adapter
