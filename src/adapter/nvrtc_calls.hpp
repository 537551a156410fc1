// Serves the compiles of an unmodified program's NVRTC, records them, and starts the recorded ones ahead.
#pragma once

#include "loader/loader.hpp"
#include "nvrtc/programs.hpp"
#include "os/process.hpp"
#include "progress/adapter_report.hpp"
#include "recipes/recording.hpp"

namespace kpk::adapter {

/// It works on the executors, so it must live as long as the process. Thread-safe.
class NvrtcCalls {
 public:
  NvrtcCalls(Front& front, RecordingWriter& recording);

  /// `function` lies in the program's NVRTC. Empty if that has to compile after all.
  std::optional<nvrtc::Answers> serve(nvrtc::Call call, const void* function);

  /// For the compile of a program that nvrtcCreateProgram has not made. cuDNN makes its own with a private function,
  /// which takes a callback that decodes the source.
  void note_unseen_program() KPK_EXCLUDES(mutex_);

  /// Starts the calls that were recorded with the profiles, the first time only. `gpus` is empty if they are unknown.
  void replay_profiles(const std::vector<Device>& gpus);

  /// Whether a profile has come with a recording.
  bool has_recording() const { return has_recording_; }
  /// Whether this process has served any.
  bool has_served_here() const { return process_ == process_id(); }
  void add_to(AdapterReport& report) KPK_EXCLUDES(mutex_);

 private:
  /// The program's NVRTC.
  struct Library {
    std::string path;
    uint32_t toolkit = 0;
  };
  /// How recorded calls are changed to suit this run.
  struct Replay {
    std::string recording;
    Priority priority;
    std::vector<Device> gpus;
    /// If given, only calls of another NVRTC of its major version start, with this one.
    std::optional<Library> library;
    bool takes_own_library = false;  ///< Those of that very NVRTC start too.
  };

  Library library_at(const void* function) KPK_EXCLUDES(mutex_);
  nvrtc::Answers answer(const nvrtc::Call& call);
  void replay(Replay how);
  void start_recorded(const Replay& how, const StoredRecord& stored, uint32_t rank);
  void warn_of_recording(const Replay& how, const std::string& cause);
  RecordingWriter& remembered() KPK_EXCLUDES(mutex_);

  Loader& loader_;
  nvrtc::Programs programs_;
  RecordingWriter& recording_;
  std::atomic<int> process_ = 0;
  std::atomic<bool> has_recording_ = false;
  std::atomic<bool> has_replayed_profiles_ = false;
  std::atomic<bool> has_replayed_remembered_ = false;
  std::atomic<bool> has_warned_of_recording_ = false;
  std::atomic<bool> has_warned_of_policy_ = false;
  std::atomic<bool> has_warned_of_unseen_ = false;

  Mutex mutex_;
  std::map<uintptr_t, Library> libraries_ KPK_GUARDED_BY(mutex_);  ///< By the address that each is loaded at.
  std::optional<RecordingWriter> remembered_ KPK_GUARDED_BY(mutex_);
  uint64_t served_ KPK_GUARDED_BY(mutex_) = 0;
  uint64_t passed_on_ KPK_GUARDED_BY(mutex_) = 0;
  Seconds waited_ KPK_GUARDED_BY(mutex_){};
};

}  // namespace kpk::adapter
