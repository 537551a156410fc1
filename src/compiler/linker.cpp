#include "compiler/linker.hpp"

#include <memory>

#include "base/error.hpp"
#include "base/once.hpp"
#include "binary/fatbin.hpp"
#include "compiler/nvptx_compiler.hpp"
#include "compiler/wheels.hpp"
#include "os/conventions.hpp"
#include "os/files.hpp"
#include "os/process.hpp"
#include "os/shared_library.hpp"

namespace kpk {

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

namespace {

JitLinkApi open_api(const std::string& path) {
  const SharedLibrary library(path.c_str());
  JitLinkApi api{};
  const auto find = [&]<class Function>(Function& function, std::string_view name) {
    function = reinterpret_cast<Function>(library.find(cat("nvJitLink", name).c_str()));
    if (function == nullptr) refuse_ptx("a device link needs a newer nvJitLink than ", path);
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
    for (const std::string_view line : split(c_string_at(log, 0), "\r\n")) message += cat("\n  ", printable(line, 400));
    refuse_ptx(message, contains(log, "Undefined reference") ? "\nGive all the files of the device link at once." : "");
  };
  check(created);
  for (const std::string_view input : inputs) check(api.add(link, kind, input.data(), input.size(), "piece"));
  check(api.complete(link));
  return read(is_lto ? api.ptx : api.cubin);
}

}  // namespace

std::string JitLinker::find(uint32_t toolkit, const std::string& root) {
  std::vector<std::string> folders;
  const auto add = [&](const std::vector<std::string>& more) {
    folders.insert(folders.end(), more.begin(), more.end());
  };
  if (!root.empty()) {
    add(library_folders_in(root));
    add(library_folders_in(root + "/../nvjitlink"));  // NVIDIA's wheels for CUDA 12 have a folder for each component.
  }
  add(listed_library_folders());
  if (const auto nvcc = environment_variable("CUDACXX")) add(library_folders_in(parent_path(real_path(*nvcc)) + "/.."));
  add(library_folders_in(default_toolkit()));
  for (const std::string& wheels : nvidia_wheel_folders()) {
    for (const char* wheel : {"/cu13", "/nvjitlink"}) add(library_folders_in(wheels + wheel));
  }
  add(system_library_folders());
  for (const std::string& folder : folders) {
    if (std::string path = cat(folder, '/', jit_linker_name(toolkit / 100)); file_status(path)) return path;
  }
  return "";
}

JitLinker::~JitLinker() { delete api_; }

const JitLinkApi& JitLinker::opened_api() const {
  if (!is_installed()) {
    refuse_ptx("a device link needs ", jit_linker_name(toolkit_ / 100),
               ", which was not found. Install the CUDA toolkit's or the wheel nvidia-nvjitlink",
               toolkit_ < 1300 ? "-cu12" : "", ", and put its folder in ", kLibraryPathVariable, '.');
  }
  return make_once(api_, [&] { return open_api(path_); });
}

void JitLinker::prepare(Arch /*target*/, int /*ordinal*/) const {
  try {
    opened_api();
  } catch (const Error& error) {
    is_broken_ = !error.is_shortage();  // It is not thrown, since the cache may have the link.
  }
  is_prepared_ = true;
}

std::string JitLinker::run(const CompileInput& input) const {
  if (api_ == nullptr && is_installed()) {
    if (is_broken_) refuse_ptx("a device link needs ", path_, ", which could not be opened, or is too old");
    throw Error(ErrorKind::kIo, cat("a device link needs ", path_, ", which could not be opened just now"),
                {.is_shortage = true});
  }
  std::vector<std::string_view> cubins;
  for (const Fatbin& piece : read_fatbins(input.text)) cubins.push_back(piece.at(0).stored);
  return run_link(opened_api(), JitLinkApi::Input::kCubin, cubins, input.options.target);
}

std::string JitLinker::link_lto_ir(const std::vector<std::string_view>& fatbins, Arch target) const {
  return run_link(opened_api(), JitLinkApi::Input::kFatbin, fatbins, target);
}

const JitLinker& nvjitlink() {
  return make_once(
      [] { return JitLinker(nvptx_compiler().identity(), nvptx_toolkit(), JitLinker::find(nvptx_toolkit())); });
}

}  // namespace kpk
