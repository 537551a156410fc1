#pragma once

#include <functional>

#include "compiler/nvptx_compiler.hpp"

namespace kpk::test {

/// nvPTXCompiler, after whatever a test wants to happen on the compiling thread.
struct ScriptedCompiler final : Compiler {
  std::function<void()> before = [] {};

  std::string identity() const override { return "scripted"; }
  std::vector<std::string> translate_options(std::string_view /*recorded*/) const override { return {}; }
  std::string run(const CompileInput& input) const override {
    before();
    return nvptx_compiler().compile(input);
  }
};

}  // namespace kpk::test
