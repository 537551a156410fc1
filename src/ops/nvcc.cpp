#include "ops/nvcc.hpp"

#include "base/error.hpp"
#include "os/child_process.hpp"
#include "os/conventions.hpp"
#include "os/files.hpp"
#include "os/install.hpp"
#include "os/process.hpp"
#include "package/import.hpp"

namespace kpk::ops {
namespace {

std::string find_nvcc() {
  if (const auto named = environment_variable("CUDACXX")) return *named;
  if (const std::vector<std::string> found = programs_on_path("nvcc"); !found.empty()) return found[0];
  if (std::string path = cat(default_toolkit(), "/bin/nvcc", kProgramSuffix); file_status(path)) return path;
  fail(ErrorKind::kIo, "nvcc is needed for .cu files, and is not on PATH. Install the CUDA toolkit, or set CUDACXX.");
}

/// Passes `flag` and `path`, written together, to one of nvcc's tools. nvcc splits the value at commas and
/// then gives it to a shell, and has no way to pass every character.
void forward(std::vector<std::string>& command, const char* tool, std::string_view flag, const std::string& path) {
  if (path.find_first_of("'\"\\$`") != std::string::npos) return;
  command.insert(command.end(), {tool, cat(flag, '\'', replace_all(path, ",", "\\,"), '\'')});
}

/// nvcc puts a hash of the source's path, and sometimes its own process ID, into the names of static and
/// anonymous things, and `assert` puts the path itself into the code.
void make_reproducible(std::vector<std::string>& command, const std::string& path) {
  if (contains(run_process({command[0], "--help"}).output, "--frandom-seed")) command.emplace_back("--frandom-seed=1");
  if (!kHasPosixShell) return;
  forward(command, "-Xcicc", "--orig_src_path_name,", cat('/', base_name(path)));
  for (const std::string& folder : {real_path("."), parent_path(path)}) {
    if (folder != "/" && !contains(folder, "=")) forward(command, "-Xcompiler", "-fmacro-prefix-map=", folder + "/=");
  }
}

}  // namespace

CompiledSource compile_source(const std::string& path, const ArchList& archs, const std::vector<std::string>& flags,
                              unsigned threads) {
  read_file(path);  // For a plainer message than nvcc's if it cannot be read.
  const TemporaryDirectory scratch;
  const std::string output = scratch.path() + "/module.fatbin";
  std::vector<std::string> command{find_nvcc(), "--fatbin", cat("--threads=", threads), "-o", output};
  make_reproducible(command, path);
  for (const Arch arch : archs.sass)
    command.push_back(cat("-gencode=arch=", arch.compute_name(), ",code=", arch.sm_name()));
  for (const Arch arch : archs.ptx) {
    command.push_back(cat("-gencode=arch=", arch.compute_name(), ",code=", arch.compute_name()));
  }
  command.insert(command.end(), flags.begin(), flags.end());
  command.push_back(path);

  const ProcessResult result = run_process(command);
  if (result.status != 0) fail(ErrorKind::kCompile, "nvcc failed on ", path, ":\n", trim(result.output));
  return {read_file(output), std::string(trim(result.output))};
}

}  // namespace kpk::ops
