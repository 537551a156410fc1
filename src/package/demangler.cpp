#include "package/demangler.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/limits.hpp"
#include "os/thread.hpp"

// libiberty's demangler, in the form that allocates nothing but stack and so can be stopped by an exception. The C++
// runtime's copy refuses names over 1,024 bytes.
extern "C" int cplus_demangle_v3_callback(const char* name, int options, void (*add)(const char*, size_t, void*),
                                          void* data);

namespace kpk {
namespace {

std::optional<std::string> demangle_here(const std::string& mangled) {
  std::string text;
  // Back-references let a short name stand for an endless one.
  const auto add = [](const char* piece, size_t size, void* out) {
    if (static_cast<std::string*>(out)->append(piece, size).size() > limits::kNameBytes)
      throw std::length_error("name");
  };
  try {
    constexpr int kOptions = 1 | (1 << 4) | (1 << 18);  // DMGL_PARAMS, DMGL_TYPES and DMGL_NO_RECURSE_LIMIT.
    if (cplus_demangle_v3_callback(mangled.c_str(), kOptions, add, &text) != 0) return text;
  } catch (const std::exception&) {
    return std::nullopt;
  }
  return std::nullopt;
}

/// A bound. The demangler may recurse for each character, and keeps a copy of the templates for each reference type.
uint64_t stack_needed(const std::string& mangled) {
  const uint64_t templates = std::ranges::count(mangled, 'I');
  const uint64_t references = std::ranges::count(mangled, 'R') + std::ranges::count(mangled, 'O');
  return 16384 + 1024 * mangled.size() + 64 * templates * references;
}

}  // namespace

std::optional<std::string> run_demangler(const std::string& mangled) {
  constexpr uint64_t kLargestStack = 256 * kMiB;
  const uint64_t needed = stack_needed(mangled);
  if (needed <= stack_left()) return demangle_here(mangled);
  std::optional<std::string> text;
  try {
    if (needed <= kLargestStack) const Thread roomy("kpack-demangle", [&] { text = demangle_here(mangled); }, needed);
  } catch (const Error&) {
    return std::nullopt;
  }
  return text;
}

}  // namespace kpk
