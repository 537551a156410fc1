#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/log.hpp"
#include "helpers/sample_ptx.hpp"
#include "os/files.hpp"
#include "package/module.hpp"

namespace kpk::test {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::UnorderedElementsAre;

using Names = std::vector<std::string>;

/// The path of something that the build made for the tests.
std::string built(std::string_view name);

/// The message of what `action` throws, or "no error".
std::string error_of(const std::function<void()>& action);

/// The modules in a file that the build made, packed.
std::vector<Module> packed_modules(std::string_view name);

/// A packed module with `text` as PTX, and SASS for each of `sass`.
Module make_module(const std::string& name, const std::string& text, const std::vector<Arch>& sass = {});

std::string package_bytes(std::vector<Module> modules, const std::string& profile = "");

/// Every file below `folder`.
Names files_in(const std::string& folder);

/// Those of a cache, without its locks and statistics.
Names entries_in(const std::string& folder);

void write_text(const std::string& path, std::string_view text);

/// Whether the page that starts there is in memory. For Linux only.
bool is_resident(const void* page);

/// Waits until `condition` holds, and fails the test after a minute.
void eventually(const std::function<bool()>& condition);

/// Collects log lines from any thread.
class Lines {
 public:
  void add(const std::string& line);
  Names all() const;
  Log log() {
    return Log(LogLevel::kWarn, [this](LogLevel, const std::string& line) { add(line); });
  }

 private:
  mutable std::mutex mutex_;
  Names lines_;
};

/// Holds threads in pass() until it is opened.
class Gate {
 public:
  void pass();
  void open();
  int arrivals() const;

 private:
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  int arrivals_ = 0;
  bool open_ = false;
};

/// Sets or, with no value, removes an environment variable.
void set_variable(const char* name, const std::optional<std::string>& value);

/// The same for a while.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::optional<std::string>& value);
  ~ScopedVariable();
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> saved_;
};

}  // namespace kpk::test
