#include "compiler/ptxas_search.hpp"

#include <algorithm>
#include <set>

#include "base/once.hpp"
#include "compiler/own_program.hpp"
#include "compiler/wheels.hpp"
#include "os/conventions.hpp"
#include "os/install.hpp"
#include "os/process.hpp"
#include "store/disk_store.hpp"

namespace kpk {
namespace {

std::set<std::string> installed_paths() {
  std::vector<std::string> toolkits = installed_toolkits();
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const auto root = environment_variable(variable); root && is_absolute(*root)) toolkits.push_back(*root);
  }
  for (const std::string& wheels : nvidia_wheel_folders()) {
    for (const std::string& name : list_directory(wheels)) toolkits.push_back(cat(wheels, '/', name));
  }
  std::set<std::string> paths;
  for (const std::string& path : programs_on_path("ptxas")) paths.insert(real_path(path));
  for (const std::string& root : toolkits) {
    if (const std::string path = cat(root, "/bin/ptxas", kProgramSuffix); file_status(path))
      paths.insert(real_path(path));
  }
  return paths;
}

}  // namespace

PtxasSearch::PtxasSearch(std::string setting, std::vector<std::string> seeds, Log log)
    : setting_(std::move(setting)), seeds_(std::move(seeds)), log_(std::move(log)) {}

PtxasSearch::~PtxasSearch() {
  for (const auto* const list : {&named_, &installed_, &in_reserve_, &of_seeds_}) delete *list;
}

const PtxasProgram* PtxasSearch::named() const {
  if (setting_ == "auto" || is_off()) return nullptr;
  const Programs& programs = make_once(named_, [&] {
    Programs one;
    try {
      const std::vector<std::string> found = has_folder(setting_) ? std::vector{setting_} : programs_on_path(setting_);
      if (found.empty()) fail(ErrorKind::kNotFound, "there is no ", printable(setting_), " on PATH");
      one.emplace_back(PtxasProgram::version_at(found[0]), real_path(found[0]));
    } catch (const Error& error) {
      if (error.is_shortage()) throw;
      log_.warn("ignoring KPACK_PTXAS: ", error.what(), ". Name the program itself, as in ", default_toolkit(),
                "/bin/ptxas", kProgramSuffix);
    }
    return one;
  });
  return programs.empty() ? nullptr : &programs.front();
}

void PtxasSearch::add_programs(const std::set<std::string>& paths, Programs& programs) const {
  for (const std::string& path : paths) {
    try {
      programs.emplace_back(PtxasProgram::version_at(path), path);
    } catch (const Error& error) {
      if (error.is_shortage()) throw;
      log_.info("passing over a compiler: ", error.what());
    }
  }
  programs.sort([](const PtxasProgram& a, const PtxasProgram& b) { return a.toolkit() > b.toolkit(); });
}

const PtxasSearch::Programs& PtxasSearch::installed() const {
  return make_once(installed_, [&] {
    require_free_descriptor();
    Programs programs;
    if (!is_off()) add_programs(installed_paths(), programs);
    return programs;
  });
}

const PtxasSearch::Programs& PtxasSearch::in_reserve() const {
  return make_once(in_reserve_, [&] {
    require_free_descriptor();
    Programs programs;
    if (is_off()) return programs;
    const std::string folder = install_root() + "/libexec/kpack";
    for (const std::string& name : list_directory(folder)) {
      std::string_view version = name;
      try {
        if (!consume_prefix(version, "compiler-")) continue;
        check_own_program(cat(folder, '/', name), cat("kpack compiler ", version));
        programs.emplace_back(std::string(version), cat(folder, '/', name), PtxasProgram::Bundled());
      } catch (const Error& error) {
        if (error.is_shortage()) throw;
        log_.warn("passing over a compiler: ", error.what());
      }
    }
    std::set<std::string> carried = compilers_in_wheels();
    for (const PtxasProgram& known : installed()) carried.erase(known.path());
    add_programs(carried, programs);
    return programs;
  });
}

const PtxasSearch::Programs& PtxasSearch::of_seeds() const {
  return make_once(of_seeds_, [&] {
    if (!seeds_.empty()) require_free_descriptor();
    std::set<std::string> makers;
    for (const std::string& seed : seeds_)
      std::ranges::move(DiskStore({seed, true}, log_).makers(), std::inserter(makers, makers.end()));
    Programs programs;
    for (const std::string& maker : makers) {
      const std::vector<std::string_view> words = split(maker, " ");
      if (words.size() != 2) continue;
      if (words[0] == PtxasProgram::kProgram || (words[0] == PtxasProgram::kLibrary && !kCanLinkCompiler))
        programs.emplace_front(std::string(words[1]), "", words[0]);
    }
    return programs;
  });
}

}  // namespace kpk
