// Other versions of kpack's own dependencies, as different as can be: kpack must never come here.

#include <cstdlib>
#include <string>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" void ZSTD_compress() { std::abort(); }
extern "C" void ZSTD_decompress() { std::abort(); }

namespace spdlog::level {
void from_str(const std::string& /*name*/) { std::abort(); }
}  // namespace spdlog::level

namespace fmt::v9::detail {
void assert_fail(const char* /*file*/, int /*line*/, const char* /*message*/) { std::abort(); }
}  // namespace fmt::v9::detail
// NOLINTEND(readability-identifier-naming)
