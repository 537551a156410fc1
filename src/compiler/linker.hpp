// nvJitLink, which joins relocatable cubins and turns LTO-IR into PTX. It is large and seldom needed, so it is opened
// at run time from an installed toolkit.
#pragma once

#include "compiler/compiler.hpp"

namespace kpk {

struct JitLinkApi;

/// Its input is a fatbin for each relocatable cubin.
class JitLinker final : public Compiler {
 public:
  /// `pieces` is the identity of the compiler whose cubins it joins, and `toolkit` that one's. `path` may be empty.
  JitLinker(std::string pieces, uint32_t toolkit, std::string path)
      : pieces_(std::move(pieces)), toolkit_(toolkit), path_(std::move(path)) {}
  ~JitLinker() override;
  JitLinker(const JitLinker&) = delete;
  JitLinker& operator=(const JitLinker&) = delete;

  /// The library for a toolkit's major version, in that toolkit if `root` is not empty, or else in the usual places.
  /// Empty if there is none.
  static std::string find(uint32_t toolkit, const std::string& root = {});

  bool is_installed() const { return !path_.empty(); }

  // Joining cubins makes no code, so the library's own version is left out. A seed then serves machines that lack it.
  std::string identity() const override { return "nvjitlink of " + pieces_; }
  std::vector<std::string> translate_options(std::string_view /*recorded*/) const override { return {}; }
  CompilerFacts facts() const override {
    const auto place = is_installed() ? CompilerFacts::Place::kHostOrWorker : CompilerFacts::Place::kHost;
    return {.place = place, .toolkit = toolkit_, .path = path_, .is_installed = is_installed()};
  }
  void prepare(Arch target, int ordinal) const override;
  bool is_prepared() const override { return is_prepared_; }

  /// One PTX module of fatbins that all hold LTO-IR. It opens the library, so it is not for a worker.
  std::string link_lto_ir(const std::vector<std::string_view>& fatbins, Arch target) const;

 private:
  std::string run(const CompileInput& input) const override;
  const JitLinkApi& opened_api() const;

  const std::string pieces_;
  const uint32_t toolkit_;
  const std::string path_;
  mutable std::atomic<const JitLinkApi*> api_ = nullptr;
  mutable std::atomic<bool> is_prepared_ = false;
  mutable std::atomic<bool> is_broken_ = false;
};

/// The one for nvPTXCompiler's cubins. Asking does not open its library.
const JitLinker& nvjitlink();

}  // namespace kpk
