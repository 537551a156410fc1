#include "helpers/helpers.hpp"

#include <unistd.h>

#include <filesystem>
#include <thread>

#include "base/quantity.hpp"
#include "compiler/nvptx_compiler.hpp"
#include "os/process.hpp"
#include "package/format.hpp"
#include "package/import.hpp"
#include "package/pack.hpp"

namespace kpk::test {

std::string built(std::string_view name) { return cat(KPK_TEST_BUILD_DIR, '/', name); }

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "no error";
}

std::vector<Module> packed_modules(std::string_view name) {
  std::vector<Module> modules = import_file(map_file(built(name)), base_name(name)).modules;
  for (Module& module : modules) pack_module(module);
  return modules;
}

Module make_module(const std::string& name, const std::string& text, const std::vector<Arch>& sass) {
  Module module{name, {bare_image(SharedBytes::own(text))}};
  for (const Arch arch : sass) {
    module.images.push_back(bare_image(SharedBytes::own(compile_ptx(module.images[0].read_ptx(), {arch}))));
  }
  pack_module(module);
  return module;
}

std::string package_bytes(std::vector<Module> modules, const std::string& profile) {
  const EncodedPackage package = encode_package({std::move(modules), profile});
  return join(package.views(), "");
}

Names files_in(const std::string& folder) {
  Names paths;
  std::error_code missing;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, missing)) {
    if (!entry.is_directory()) paths.push_back(entry.path().generic_string());
  }
  return paths;
}

Names entries_in(const std::string& folder) {
  Names files = files_in(folder);
  std::erase_if(files,
                [](const std::string& path) { return contains(path, "/v1/state/") || contains(path, "/v1/made-by-"); });
  return files;
}

void write_text(const std::string& path, std::string_view text) {
  make_directories(parent_path(path), Access::kPrivate);
  replace_file(path, text, Access::kPrivate);
}

void eventually(const std::function<bool()>& condition) {
  for (const auto deadline = Clock::now() + std::chrono::minutes(1); !condition();) {
    ASSERT_LT(Clock::now(), deadline) << "the condition never came to hold";
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void Lines::add(const std::string& line) {
  const std::lock_guard lock(mutex_);
  lines_.push_back(line);
}

Names Lines::all() const {
  const std::lock_guard lock(mutex_);
  return lines_;
}

void Gate::pass() {
  std::unique_lock lock(mutex_);
  ++arrivals_;
  changed_.wait(lock, [&] { return open_; });
}

void Gate::open() {
  const std::lock_guard lock(mutex_);
  open_ = true;
  changed_.notify_all();
}

int Gate::arrivals() const {
  const std::lock_guard lock(mutex_);
  return arrivals_;
}

ScopedVariable::ScopedVariable(const char* name, const std::optional<std::string>& value)
    : name_(name), saved_(environment_variable(name)) {
  set_variable(name, value);
}

ScopedVariable::~ScopedVariable() { set_variable(name_, saved_); }

}  // namespace kpk::test

int main(int argc, char** argv) {
  // The developer's own settings and cache must play no part.
  kpk::test::Names inherited;
  for (char** entry = environ; *entry != nullptr; ++entry) inherited.emplace_back(*entry);
  for (const std::string& entry : inherited) {
    if (entry.starts_with("KPACK_")) kpk::test::set_variable(entry.substr(0, entry.find('=')).c_str(), std::nullopt);
  }
  const kpk::TemporaryDirectory cache;
  for (const char* name : {"XDG_CACHE_HOME", "LOCALAPPDATA"}) kpk::test::set_variable(name, cache.path());
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
