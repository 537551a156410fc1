#pragma once

#include <kpack/kpack.hpp>
#include <list>

#include "fake_driver/fake_driver.hpp"
#include "helpers/helpers.hpp"

namespace kpk::test {

/// A loader with one worker and a cache of its own, on the fake driver, whose GPUs are sm_90, sm_86, sm_120
/// and sm_90 again.
class ApiTest : public testing::Test {
 protected:
  ApiTest() {
    options.cache_dir = cache.path();
    options.jobs = 1;
    options.log = "info";
    options.on_log = [this](int level, std::string_view line) {
      if (level == static_cast<int>(LogLevel::kWarn)) warnings.add(std::string(line));
      if (!consume_prefix(line, "compiled ")) return;
      const std::string name(line.substr(0, line.find(" in ")));
      compiled.add(name);
      if (name == held_kernel) gate.pass();
    };
  }

  /// With a new loader each time, as after a restart.
  kpack::Package open(std::vector<Module> modules, const std::string& profile = "") {
    const std::string& bytes = packages.emplace_back(package_bytes(std::move(modules), profile));
    return kpack::Loader(options).open(bytes.data(), bytes.size());
  }
  kpack::Package open_kernels(const Names& kernels, const std::string& profile = "") {
    return open({make_module("m.cu", module_ptx(kernels))}, profile);
  }

  void wait_until_held() {
    eventually([&] { return gate.arrivals() > 0; });
  }

  static kpk_status status_of(const std::function<void()>& action) {
    try {
      action();
    } catch (const kpack::Error& error) {
      return error.status();
    }
    return KPK_OK;
  }

  TemporaryDirectory cache;
  kpack::Options options;
  std::list<std::string> packages;
  Lines compiled;
  Lines warnings;
  /// The worker that compiles this kernel then waits at the gate.
  std::string held_kernel;
  Gate gate;
};

}  // namespace kpk::test
