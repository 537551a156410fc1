#include "os/file_stamp.hpp"

namespace kpk {

std::optional<FileStamp> file_stamp(const std::string& /*path*/) { return std::nullopt; }

}  // namespace kpk
