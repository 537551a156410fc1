// Examines what kpack depends on here: the driver, GPUs, compilers, the adapter, caches and settings.
#pragma once

#include "ops/input.hpp"

namespace kpk::ops {

struct Diagnosis {
  struct Ptxas {
    std::string name;
    std::string path;
  };
  struct Driver {
    uint32_t version = 0;
    std::string build;
  };
  struct Gpu {
    Device device;
    Route ptx_route = Route::kNone;
    std::string compiler;  ///< Which one serves it, and why.
  };
  struct Remote {
    std::string name;  ///< With no secret in it.
    std::string credentials;
    std::optional<RemoteFault> fault;
    bool works = false;
    bool writes = false;
    bool has_trial_entry = false;
  };
  struct Setting {
    enum class Source { kDefault, kEnvironment, kIgnoredVariable };

    std::string name;
    std::string value;
    Source source = Source::kDefault;
  };

  std::vector<Ptxas> programs;
  bool lacks_driver = false;  ///< One was looked for, and none works.
  std::optional<Driver> driver;
  std::vector<Gpu> gpus;
  std::optional<std::string> adapter;
  std::vector<StoreHealth> caches;
  std::optional<Remote> remote;
  std::vector<Setting> settings;
  std::vector<std::string> notes;
  std::vector<std::string> problems;  ///< Each with its remedy.
};

/// Of the GPUs that the flags name, or else of this machine's. It sends a trial entry to a remote cache.
Diagnosis diagnose(const DeviceFlags& flags, const Settings& settings);

}  // namespace kpk::ops
