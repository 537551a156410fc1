#pragma once

#include <functional>

#include "compiler/nvptx_compiler.hpp"
#include "os/thread.hpp"

namespace kpk::test {

/// nvPTXCompiler, after whatever a test wants to happen on the compiling thread.
struct ScriptedCompiler final : Compiler {
  std::function<void()> before = [] {};
  bool needs_preparing = false;
  mutable std::atomic<int> prepared_on = 0;  ///< The thread, once it has been.

  void prepare(Arch /*target*/, int /*ordinal*/) const override { prepared_on = thread_id(); }
  bool is_prepared() const override { return !needs_preparing || prepared_on != 0; }
  std::string identity() const override { return "scripted"; }
  std::vector<std::string> translate_options(std::string_view /*recorded*/) const override { return {}; }
  std::string run(const CompileInput& input) const override {
    before();
    return nvptx_compiler().compile(input);
  }
};

}  // namespace kpk::test
