#include "ops/build.hpp"

#include <algorithm>
#include <map>

#include "arch/compatibility.hpp"
#include "compiler/linker.hpp"
#include "compiler/ptxas_options.hpp"
#include "compiler/worker.hpp"
#include "ops/input.hpp"
#include "ops/link.hpp"
#include "ops/nvcc.hpp"
#include "os/file_tree.hpp"
#include "os/files.hpp"
#include "os/thread.hpp"
#include "package/format.hpp"
#include "package/link_set.hpp"
#include "package/name_index.hpp"
#include "package/pack.hpp"

namespace kpk::ops {
namespace {

struct Part {
  Contents contents;
  std::vector<Module> relocatable;
  std::vector<LtoPiece> lto_pieces;
  bool has_wanted_sass = false;
  bool is_bare_image = false;
  std::string nvcc_warnings;
};

/// Checked before the work, and so that a slip of the hand cannot replace a source.
void check_output(const BuildOptions& options) {
  const std::string& output = options.output;
  const auto refuse = [&](ErrorKind kind, std::string_view why) { fail(kind, "cannot write ", output, ": ", why); };
  if (!file_status(parent_path(output))) refuse(ErrorKind::kIo, "its folder does not exist");
  const std::string name = lower(base_name(output));
  constexpr auto kBinaries = std::to_array<std::string_view>({".so", ".dll", ".pyd", ".exe", ".a", ".o", ".whl"});
  if (contains(name, ".so.") ? is_digit(name.back()) : std::ranges::any_of(kBinaries, [&](std::string_view suffix) {
        return name.ends_with(suffix);
      })) {
    refuse(
        ErrorKind::kInvalidArgument,
        "'build' writes a package, such as model.kpk. For a copy of a binary that has more SASS, use 'kpack retarget'");
  }
  if (!file_status(output)) return;
  if (!follow_to_file(output))
    refuse(ErrorKind::kInvalidArgument, "it is not a regular file; name one such as model.kpk");
  const bool is_input =
      std::ranges::any_of(options.inputs, [&](const std::string& input) { return is_same_file(input, output); });
  if ((is_input || output.ends_with(".cu") || output.ends_with(".ptx")) && !looks_like_package(map_file(output).view)) {
    refuse(ErrorKind::kInvalidArgument, "that would replace a source; name a file such as model.kpk");
  }
}

ArchList read_archs(const std::string& text) {
  if (text.empty()) return {};
  return parse_arch_list(text, [] {
    std::vector<Arch> archs;
    for (const Device& device : distinct_devices()) archs.push_back(device.arch);
    return archs;
  });
}

struct MinimumPtx {
  uint32_t number;
  std::string modules;  ///< A glob, or empty for all.
};

MinimumPtx read_minimum(const std::string& text) {
  const Selector given = Selector::parse(text);
  const std::optional<Arch> arch = parse_arch(given.name);
  if (!arch && lower(given.name) != "none") {
    fail(ErrorKind::kInvalidArgument,
         "--min-ptx takes an architecture or 'none', as in compute_80 or 'none @ gemm.cu', not '", printable(text),
         '\'');
  }
  return {arch ? arch->number : Module::kNoPtx, given.module};
}

void apply(const MinimumPtx& minimum, std::vector<Module>& modules) {
  bool matched = false;
  for (Module& module : modules) {
    if (!minimum.modules.empty() && module.name != minimum.modules && !glob_matches(minimum.modules, module.name))
      continue;
    module.minimum_ptx = minimum.number;
    matched = true;
  }
  if (!matched)
    fail(ErrorKind::kInvalidArgument, "--min-ptx names no module: '", printable(minimum.modules),
         "'. 'kpack explain' lists them.");
}

std::vector<Part> read_parts(const BuildOptions& options, const ArchList& archs, const Loader& loader,
                             const Steps& steps) {
  const auto is_source = [](const std::string& path) { return lower(path).ends_with(".cu"); };
  const auto sources = static_cast<unsigned>(std::ranges::count_if(options.inputs, is_source));
  if (sources == 0 && !options.nvcc_flags.empty())
    loader.log().warn("ignoring the flags for nvcc: no input is a .cu file");
  const unsigned jobs = loader.settings().budget.jobs;
  std::vector<Part> parts(options.inputs.size());
  steps.run("reading and compiling", parts.size(), jobs, [&](size_t i) {
    const std::string& path = options.inputs[i];
    if (is_source(path)) {
      CompiledSource compiled = compile_source(path, archs, options.nvcc_flags, std::max(jobs / sources, 1U));
      const SharedBytes fatbin = SharedBytes::own(std::move(compiled.fatbin));
      Import made = with_context(path, [&] { return scan_file(fatbin, base_name(path)); });
      with_context(path, [&] { made.require_code(); });
      for (const std::string& warning : made.warnings) loader.log().warn(warning);
      for (Module& module : made.modules.empty() ? made.pieces : made.modules) module.name = base_name(path);
      parts[i] = {.contents = {std::move(made.modules)},
                  .relocatable = std::move(made.pieces),
                  .lto_pieces = std::move(made.lto_pieces),
                  .has_wanted_sass = true,
                  .nvcc_warnings = std::move(compiled.warnings)};
    } else {
      Input input(path, loader.log(), Input::Use::kWithOthers);
      parts[i] = {.contents = std::move(input.contents),
                  .relocatable = std::move(input.pieces),
                  .lto_pieces = std::move(input.lto_pieces),
                  .is_bare_image = input.is_bare_image};
    }
  });
  return parts;
}

bool has_image(const Module& module, Image::Kind kind, Arch arch) {
  return std::ranges::any_of(module.images,
                             [&](const Image& image) { return image.kind == kind && image.arch == arch; });
}

/// Files such as gemm.sm_86.cubin, gemm.sm_90.cubin and gemm.ptx are one module: they have the same kernels.
void merge_bare_images(std::vector<Part>& parts) {
  std::map<std::vector<std::string>, Module*> by_kernels;
  for (Part& part : parts) {
    if (!part.is_bare_image) continue;
    Module& module = part.contents.modules[0];
    index_module(module, plan_of);
    const auto [first, is_new] = by_kernels.try_emplace(module.kernels, &module);
    const Image& image = module.images[0];
    if (is_new || module.kernels.empty() || has_image(*first->second, image.kind, image.arch)) continue;
    first->second->images.push_back(image);
    part.contents.modules.clear();
  }
}

struct Assembly {
  Module* module;
  Image ptx;
  Arch target;
  const Compiler* compiler;
};

std::vector<Assembly> missing_sass(std::vector<Part>& parts, const ArchList& archs, const Loader& loader) {
  const Rules rules = loader.settings().rules.with(Policy::kPtx, CompilerKind::kNvptx);
  std::vector<Assembly> assemblies;
  for (const Arch arch : archs.sass) {
    std::vector<std::string> without;
    for (Part& part : parts) {
      for (Module& module : part.contents.modules) {
        if (part.has_wanted_sass || has_image(module, Image::Kind::kSass, arch)) continue;
        const Device device{{arch.number}};
        const bool is_link = std::ranges::any_of(module.images, &Image::needs_link);
        const Image* const ptx = choose_route(module, device, is_link ? offline_ptx_rules(rules) : rules).image;
        if (ptx == nullptr || !ptx->is_ptx() || (ptx->needs_link() && !own_compiler(rules).linker()->is_installed())) {
          without.push_back(module.name);
          continue;
        }
        const Arch target = ptx->arch.suffix == Arch::Suffix::kSpecific ? compile_target(ptx->arch, arch) : arch;
        if (!has_image(module, Image::Kind::kSass, target))
          assemblies.push_back({&module, *ptx, target, find_compiler(*ptx, device, rules)});
      }
    }
    if (without.empty()) continue;
    loader.log().warn("cannot add ", arch.sm_name(), " to ", count_of(without.size(), "module"),
                      " with no PTX that kpack can compile for it: ", printable(join(without, ", "), 200));
  }
  return assemblies;
}

/// Whole modules are compiled, so that the SASS is what nvcc would have made.
void add_sass(const std::vector<Assembly>& assemblies, Loader& loader, const Steps& steps) {
  const Budget& budget = loader.settings().budget;
  uint64_t largest = 0;
  for (const Assembly& assembly : assemblies) largest = std::max(largest, assembly.ptx.code.size);
  const uint64_t fitting = std::min<uint64_t>(budget.memory / predict_memory(largest), assemblies.size());
  const auto workers = static_cast<unsigned>(std::clamp<uint64_t>(fitting, 1, budget.jobs));

  std::vector<Image> images(assemblies.size());
  steps.run("assembling", images.size(), workers, [&](size_t i) {
    const Assembly& assembly = assemblies[i];
    CompileOptions compile{assembly.target, translate_ptxas_options(assembly.ptx.options), {}};
    images[i] = with_context(printable(assembly.module->name), [&] {
      if (assembly.ptx.needs_link())
        return link_sass(pieces_of(SharedBytes::own(assembly.ptx.read_ptx())), assembly.target, loader, steps);
      for (const ptx::Unit& unit : plan_of(assembly.ptx).units) {
        compile.kernels.insert(compile.kernels.end(), unit.kernels.begin(), unit.kernels.end());
      }
      // On one thread: the cubin records the thread count, and would differ between machines.
      return bare_image(SharedBytes::own(Worker::compile_once(*assembly.compiler, loader.engine().worker_program(),
                                                              {assembly.ptx.read_ptx(), compile})));
    });
    images[i].arch = assembly.target;
  });
  for (size_t i = 0; i < images.size(); ++i) {
    Module& module = *assemblies[i].module;
    if (!has_image(module, Image::Kind::kSass, images[i].arch)) module.images.push_back(std::move(images[i]));
  }
}

/// Adds a part that is the link of all the relocatable code, if there is any.
void link_parts(std::vector<Part>& parts, const ArchList& archs, Loader& loader, const Steps& steps) {
  std::vector<Module> pieces;
  std::vector<LtoPiece> lto_pieces;
  for (Part& part : parts) {
    std::ranges::move(part.relocatable, std::back_inserter(pieces));
    std::ranges::move(part.lto_pieces, std::back_inserter(lto_pieces));
  }
  if (pieces.empty() && lto_pieces.empty()) return;
  Module linked = link_module(pieces, lto_pieces, archs.sass, loader, steps);
  // The PTX that comes of LTO-IR has still to be assembled.
  const bool is_complete = std::ranges::count(linked.images, Image::Kind::kPtx, &Image::kind) == 0;
  parts.push_back({.contents = {{std::move(linked)}}, .has_wanted_sass = is_complete});
}

/// The library is silent when it runs, so this is where its user can learn of it. --min-ptx says that the user knows.
void warn_of_old_ptx(const Contents& contents, const Log& log) {
  std::vector<std::string> names;
  std::string example;
  for (const Module& module : contents.modules) {
    for (const Image& sass : module.images) {
      if (sass.kind != Image::Kind::kSass || module.minimum_ptx != 0) continue;
      const Device next_generation{{(sass.arch.generation() + 1) * 10}};
      const auto warning = old_ptx_warning(module, next_generation, choose_route(module, next_generation, {}));
      if (!warning) continue;
      if (names.empty()) example = cat(printable(module.name), ' ', *warning);
      names.push_back(module.name);
      break;
    }
  }
  if (names.empty()) return;
  log.warn(
      example, names.size() > 1 ? cat(". So it is for ", count_of(names.size() - 1, "other module")) : "",
      ". Add PTX for the newest SASS to --arch, or give --min-ptx the oldest PTX that the host code can work with");
}

void warn_of_gaps(const Contents& contents, const Log& log) {
  std::vector<std::string> without_fallback;
  for (const Module& module : contents.modules) {
    const auto is_fallback = [&](const Image& image) {
      return image.is_ptx() && image.arch.suffix == Arch::Suffix::kNone && image.arch.number >= module.minimum_ptx;
    };
    if (!module.kernels.empty() && std::ranges::none_of(module.images, is_fallback))
      without_fallback.push_back(module.name);
  }
  if (!without_fallback.empty()) {
    log.warn("future GPUs cannot run ", count_of(without_fallback.size(), "module"), " with no plain PTX (",
             printable(join(without_fallback, ", "), 200), "). Add one such as compute_80 to --arch");
  }
  const NameIndex kernels(contents.modules, NameIndex::Subject::kKernels);
  std::vector<std::string> unknown;
  for (const Selector& line : parse_profile(contents.profile)) {
    if (kernels.match({line.name, ""}).empty()) unknown.push_back(line.name);
  }
  if (unknown.empty()) return;
  log.warn("no kernel matches ", count_of(unknown.size(), "name"),
           " in the profile: ", printable(join(unknown, ", "), 200));
}

BuildResult build_fatbin(const BuildOptions& options, const ArchList& archs) {
  if (options.inputs.size() != 1 || !options.inputs[0].ends_with(".cu"))
    fail(ErrorKind::kInvalidArgument, "--fatbin takes one .cu file");
  const CompiledSource compiled = compile_source(options.inputs[0], archs, options.nvcc_flags, 1);
  replace_file(file_to_replace(options.output), compiled.fatbin, Access::kDefault);
  BuildResult result;
  if (!compiled.warnings.empty()) result.nvcc_warnings.push_back(compiled.warnings);
  return result;
}

/// Returns its size.
uint64_t write_package(const Contents& contents, const std::string& path) {
  const EncodedPackage package = encode_package(contents);
  FileReplacement output(file_to_replace(path), Access::kDefault);
  uint64_t bytes = 0;
  for (const SharedBytes& piece : package.pieces) {
    output.write(piece.view);
    bytes += piece.view.size();
  }
  output.commit(Durability::kSynced);
  return bytes;
}

}  // namespace

BuildResult build(const BuildOptions& options, Settings settings, const Steps& steps) {
  settings.cache_disabled = true;
  Loader loader(settings);
  const ArchList archs = read_archs(options.archs);
  std::vector<MinimumPtx> minimums;
  std::ranges::transform(options.minimum_ptx, std::back_inserter(minimums), read_minimum);
  check_output(options);
  if (options.fatbin) return build_fatbin(options, archs);

  Contents contents{.profile = format_profile(read_profiles(options.profiles))};

  std::vector<Part> parts = read_parts(options, archs, loader, steps);
  merge_bare_images(parts);
  link_parts(parts, archs, loader, steps);
  add_sass(missing_sass(parts, archs, loader), loader, steps);
  BuildResult result;
  for (Part& part : parts) {
    std::ranges::move(part.contents.modules, std::back_inserter(contents.modules));
    contents.profile += part.contents.profile;
    if (!part.nvcc_warnings.empty()) result.nvcc_warnings.push_back(part.nvcc_warnings);
  }
  contents.profile = format_profile(parse_profile(contents.profile));
  make_names_unique(contents.modules);
  for (const MinimumPtx& minimum : minimums) apply(minimum, contents.modules);
  steps.run("packing", contents.modules.size(), settings.budget.jobs, [&](size_t i) {
    pack_module(contents.modules[i], options.compression > 0 ? options.compression : kDefaultCompression);
  });
  warn_of_gaps(contents, loader.log());
  warn_of_old_ptx(contents, loader.log());

  result.bytes = write_package(contents, options.output);
  result.modules = contents.modules.size();
  for (const Module& module : contents.modules) result.kernels += module.kernels.size();
  return result;
}

}  // namespace kpk::ops
