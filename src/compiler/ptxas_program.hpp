// NVIDIA's ptxas program, for the drivers and GPUs that the linked compiler does not suit.
#pragma once

#include <memory>

#include "compiler/linker.hpp"

namespace kpk {

class PtxasProgram final : public Compiler {
 public:
  /// The first word of an identity. The library makes the same code as the program of its version.
  static constexpr std::string_view kProgram = "ptxas";
  static constexpr std::string_view kLibrary = "nvptxcompiler";

  /// With an empty path it stands for the compiler that made a seed elsewhere: it has that one's keys, and compiles
  /// nothing.
  PtxasProgram(const std::string& version, std::string path, std::string_view kind = kProgram);

  /// One that ships with kpack. It is nvPTXCompiler behind a small program, and makes the same code as that version's
  /// ptxas.
  struct Bundled {};
  PtxasProgram(const std::string& version, std::string path, Bundled /*tag*/) : PtxasProgram(version, std::move(path)) {
    is_bundled_ = true;
  }

  /// Runs the program to learn its version, such as "12.9.86". Throws if it is no ptxas.
  static std::string version_at(const std::string& path);

  const std::string& path() const { return path_; }
  uint32_t toolkit() const { return toolkit_; }

  std::string identity() const override { return identity_; }
  std::vector<std::string> translate_options(std::string_view recorded) const override;
  CompilerFacts facts() const override;
  const JitLinker* linker() const override { return &linker_; }
  std::string compile_watched(const CompileInput& input, const Supervision& supervision) const override;

 private:
  std::string run(const CompileInput& input) const override { return compile_watched(input, {}); }

  const std::string identity_;
  const std::string path_;
  const uint32_t toolkit_;
  bool is_bundled_ = false;
  const JitLinker linker_;
  const std::unique_ptr<const PtxasProgram> as_library_;  ///< Null without a path.
};

}  // namespace kpk
