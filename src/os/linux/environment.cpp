#include "os/linux/environment.hpp"

#include <unistd.h>

#include <cstring>

namespace kpk {
namespace {

thread_local const Environment* own_environment = nullptr;

const char* value_in(const char* entry, const char* name) {
  const size_t size = std::strlen(name);
  return std::strncmp(entry, name, size) == 0 && entry[size] == '=' ? entry + size + 1 : nullptr;
}

}  // namespace

Environment current_environment() {
  if (own_environment != nullptr) return *own_environment;
  std::vector<std::string> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return std::make_shared<const std::vector<std::string>>(std::move(entries));
}

void use_environment(const Environment* snapshot) { own_environment = snapshot; }

const char* find_variable(const char* name) {
  if (own_environment != nullptr) {
    for (const std::string& entry : **own_environment) {
      if (const char* const value = value_in(entry.c_str(), name)) return value;
    }
    return nullptr;
  }
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (const char* const value = value_in(*entry, name)) return value;
  }
  return nullptr;
}

}  // namespace kpk

/// The library is linked with --wrap=getenv, which sends nvPTXCompiler's calls here.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __wrap_getenv(const char* name) { return kpk::find_variable(name); }
