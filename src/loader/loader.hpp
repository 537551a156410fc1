#pragma once

#include "loader/settings.hpp"
#include "prefetch/guesser.hpp"
#include "prefetch/recorder.hpp"

namespace kpk {

/// An engine with the user's settings, and what shows and records its work. Thread-safe. Making one starts no thread
/// and does not touch CUDA. It must outlive its fronts.
class Loader {
 public:
  explicit Loader(Settings settings);

  const Settings& settings() const { return settings_; }
  const Log& log() const { return log_; }
  Engine& engine() { return engine_; }
  PtxSources& sources() { return sources_; }
  Publisher& publisher() { return publisher_; }
  Recorder& recorder() { return recorder_; }

  ptx::Plan plan_for(const Image& image) { return sources_.source_for(image)->plan(); }

  /// Takes the profile and the code that `kpack embed` has put into the file, if any. A fault costs only a warning.
  void adopt_embedded_seed(const std::string& path);

  /// What KPACK_PROFILE names, and then the embedded profiles. A file that cannot be read costs only a warning.
  Profile configured_profile() const;

  /// From now on every status that is published has been through `extend`. Call it once.
  void extend_status(std::function<void(Status&)> extend);

  /// The first time only: most modules of a library share their faults.
  void warn_of_old_ptx(const Module& module, const Device& device, const Choice& choice);

 private:
  Engine::Options engine_options();
  bool publish(Status status);

  const Settings settings_;
  const Log log_;
  Publisher publisher_;
  Recorder recorder_;
  std::function<void(Status&)> extend_status_;
  std::atomic<bool> extends_status_ = false;
  std::atomic<bool> has_warned_of_old_ptx_ = false;
  mutable Mutex mutex_;
  Profile embedded_profile_ KPK_GUARDED_BY(mutex_);
  Engine engine_;  ///< Its last report needs those above.
  PtxSources sources_{engine_};
};

/// What a package, or the adapter, has of a loader for its own modules. Destroying it ends their work.
struct Front {
  Front(Loader& own, Guesser::ListModules list_modules)
      : loader(own),
        workspace(own.engine(), own.sources(), own.settings().rules),
        guesser(workspace, own.settings().guesses, std::move(list_modules)) {}

  Loader& loader;
  Workspace workspace;
  Guesser guesser;
};

}  // namespace kpk
