#include "compiler/linker.hpp"

#include <memory>

#include "binary/fatbin.hpp"
#include "compiler/nvptx_compiler.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/linker.hpp"
#include "support/once.hpp"
#include "support/process.hpp"

namespace kpk {
namespace {

/// The part of nvJitLink.h that is used here. Each function returns 0 for success.
struct JitLinkApi {
  struct Link;
  enum class Input : int { kCubin = 1, kFatbin = 4 };
  struct Output {
    int (*size)(Link*, size_t*);
    int (*copy)(Link*, char*);
  };

  int (*create)(Link**, uint32_t, const char* const*);
  int (*destroy)(Link**);
  int (*add)(Link*, Input, const void*, size_t, const char*);
  int (*complete)(Link*);
  Output cubin;
  Output ptx;
  Output log;
};

std::string library_name() { return cat("libnvJitLink.so.", nvptx_toolkit() / 100); }

/// Empty if there is none.
std::string find_library() {
  std::vector<std::string> toolkits;
  if (const auto nvcc = environment_variable("CUDACXX")) toolkits.push_back(parent_path(real_path(*nvcc)) + "/..");
  toolkits.push_back(environment_variable("CUDA_HOME").value_or("/usr/local/cuda"));
  std::string folders = environment_variable("LD_LIBRARY_PATH").value_or("");
  for (const std::string& toolkit : toolkits) folders += cat(':', toolkit, "/lib64:", toolkit, "/lib");
  folders += ":/usr/lib64:/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu";
  for (const std::string_view folder : split(folders, ":")) {
    if (std::string path = cat(folder, '/', library_name()); file_status(path)) return path;
  }
  return "";
}

const std::string& library_path() {
  return make_once([] { return find_library(); });
}

[[noreturn]] void fail_without_library(std::string_view cause) {
  refuse_ptx("a device link needs ", library_name(), ", ", cause,
             ". Install the CUDA toolkit's or the wheel nvidia-nvjitlink, and put its folder in LD_LIBRARY_PATH.");
}

JitLinkApi open_api() {
  if (!has_nvjitlink()) fail_without_library("which was not found");
  const SharedLibrary library(library_path().c_str());
  JitLinkApi api{};
  const auto find = [&]<class Function>(Function& function, std::string_view name) {
    function = reinterpret_cast<Function>(library.find(cat("nvJitLink", name).c_str()));
    if (function == nullptr) fail_without_library(cat("and ", library_path(), " is too old"));
  };
  const auto find_output = [&](JitLinkApi::Output& output, std::string_view name) {
    find(output.size, cat("Get", name, "Size"));
    find(output.copy, cat("Get", name));
  };
  find(api.create, "Create");
  find(api.destroy, "Destroy");
  find(api.add, "AddData");
  find(api.complete, "Complete");
  find_output(api.cubin, "LinkedCubin");
  find_output(api.ptx, "LinkedPtx");
  find_output(api.log, "ErrorLog");
  return api;
}

const JitLinkApi& opened_api() {
  return make_once([] { return open_api(); });
}

std::string run_link(const JitLinkApi& api, JitLinkApi::Input kind, const std::vector<std::string_view>& inputs,
                     Arch target) {
  const bool is_lto = kind == JitLinkApi::Input::kFatbin;
  const std::string arch = "-arch=" + target.sm_name();
  const std::array options{arch.c_str(), "-no-cache", "-lto", "-ptx"};
  JitLinkApi::Link* link = nullptr;
  const int created = api.create(&link, is_lto ? 4 : 2, options.data());
  const std::unique_ptr<JitLinkApi::Link*, decltype(api.destroy)> owner(link != nullptr ? &link : nullptr, api.destroy);

  const auto read = [&](const JitLinkApi::Output& output) {
    size_t size = 0;
    std::string bytes(link != nullptr && output.size(link, &size) == 0 ? size : 0, '\0');
    return size > 0 && output.copy(link, bytes.data()) == 0 ? bytes : "";
  };
  const auto check = [&](int result) {
    if (result == 0) return;
    std::string message = cat("nvJitLink failed for ", target.sm_name(), " with result ", result, ':');
    const std::string log = read(api.log);
    for (const std::string_view line : split(c_string_at(log, 0), "\n")) message += cat("\n  ", printable(line, 400));
    refuse_ptx(message, contains(log, "Undefined reference") ? "\nGive all the files of the device link at once." : "");
  };
  check(created);
  for (const std::string_view input : inputs) check(api.add(link, kind, input.data(), input.size(), "piece"));
  check(api.complete(link));
  return read(is_lto ? api.ptx : api.cubin);
}

class JitLinker final : public Compiler {
 public:
  // Joining cubins makes no code, so the library's own version is left out. A seed then serves machines that lack it.
  std::string identity() const override { return cat("nvjitlink of ", nvptx_compiler().identity()); }
  std::vector<std::string> translate_options(std::string_view /*recorded*/) const override { return {}; }
  bool runs_in_worker_process() const override { return true; }

  void prepare(Arch /*target*/, int /*ordinal*/) const override {
    try {
      api_ = &opened_api();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the cache may have the link.
    }
    is_prepared_ = true;
  }
  bool is_prepared() const override { return is_prepared_; }

 private:
  std::string run(const CompileInput& input) const override {
    if (api_ == nullptr) fail_without_library(has_nvjitlink() ? "which could not be opened" : "which was not found");
    std::vector<std::string_view> cubins;
    for (const Fatbin& piece : read_fatbins(input.text)) cubins.push_back(piece.at(0).stored);
    return run_link(*api_, JitLinkApi::Input::kCubin, cubins, input.options.target);
  }

  mutable std::atomic<const JitLinkApi*> api_ = nullptr;
  mutable std::atomic<bool> is_prepared_ = false;
};

}  // namespace

bool has_nvjitlink() { return !library_path().empty(); }

const Compiler& nvjitlink() {
  return make_once([] { return JitLinker(); });
}

std::string link_lto_ir(const std::vector<std::string_view>& fatbins, Arch target) {
  return run_link(opened_api(), JitLinkApi::Input::kFatbin, fatbins, target);
}

}  // namespace kpk
