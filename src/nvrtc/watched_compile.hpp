// Runs NVRTC and sees which files it looks at. It rebinds the library's imports and changes the working folder, so it
// is for a worker process only.
#pragma once

#include "nvrtc/outcome.hpp"

namespace kpk::nvrtc {

/// NVRTC reads these, and they may change what it makes. kpack serves no process that has set one.
constexpr auto kNvrtcVariables = std::to_array<const char*>(
    {"NVRTC_APPEND_FLAGS", "NVRTCWIZ", "EDG_BASE", "EDG_MODULES_PATH", "LLVM_OVERRIDE_PRODUCER", "NVVM_IR_VER_CHK",
     "NV_NVVM_VERSION", "DUMP_KNOBS_TO_FILE", "AS_SECURE_LOG_FILE", "CAN_FINALIZE_DEBUG"});

struct WatchedCompile {
  struct Seen {
    FileState state;  ///< Just before NVRTC looked.
    bool is_read = false;
  };

  Answers answers;
  std::map<std::string, Seen> paths;  ///< As NVRTC gave them.
  std::string unseen;                 ///< Something that it has done whose effect cannot be checked later, or empty.
};

/// Throws if the library cannot be opened, or no longer has this stamp.
WatchedCompile compile_watched(const Call& call, const FileStamp& library, FileStates& files);

/// Makes a link to a folder.
void link_folder(const std::string& folder, const std::string& link);

}  // namespace kpk::nvrtc
