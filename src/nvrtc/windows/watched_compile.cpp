#include "nvrtc/watched_compile.hpp"

#include "base/error.hpp"

namespace kpk::nvrtc {

WatchedCompile compile_watched(const Call& /*call*/, const FileStamp& /*library*/, FileStates& /*files*/) {
  fail(ErrorKind::kInvalidArgument, "kpack serves NVRTC only on Linux");
}

void link_folder(const std::string& /*folder*/, const std::string& /*link*/) {}

}  // namespace kpk::nvrtc
