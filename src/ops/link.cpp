#include "ops/link.hpp"

#include <algorithm>

#include "binary/fatbin.hpp"
#include "compiler/linker.hpp"
#include "compiler/worker.hpp"
#include "package/link_set.hpp"
#include "recipes/device_link.hpp"

namespace kpk::ops {
namespace {

Module optimise_together(const std::vector<LtoPiece>& pieces, const JitLinker& linker) {
  std::vector<std::string_view> fatbins;
  for (const LtoPiece& piece : pieces) fatbins.push_back(piece.fatbin.view);
  const std::string text = linker.link_lto_ir(fatbins, std::ranges::max(pieces, {}, &LtoPiece::arch).arch);
  return {name_of_link(pieces[0].name, pieces.size()), {bare_image(SharedBytes::own(text))}};
}

/// Each piece's own SASS for `target`, or else its PTX. Empty if one has neither.
std::vector<Image> choose_images(const std::vector<Module>& pieces, Arch target, const Rules& rules) {
  std::vector<Image> images;
  for (const Module& piece : pieces) {
    const auto is_exact = [&](const Image& image) { return image.kind == Image::Kind::kSass && image.arch == target; };
    Module plain = piece;
    for (Image& image : plain.images) image.options.clear();  // They say that it cannot be compiled alone.
    const auto sass = std::ranges::find_if(piece.images, is_exact);
    const Image* const ptx = choose_route(plain, Device{.arch = {target.number}}, offline_ptx_rules(rules)).image;
    if (sass == piece.images.end() && ptx == nullptr) return {};
    images.push_back(sass != piece.images.end() ? *sass : piece.images[ptx - plain.images.data()]);
  }
  return images;
}

}  // namespace

Image link_sass(const std::vector<Image>& pieces, Arch target, Loader& loader, const Steps& steps) {
  WorkerProgram& program = loader.engine().worker_program();
  const Compiler& compiler = own_compiler(loader.settings().rules);
  const JitLinker& linker = *compiler.linker();
  std::vector<std::string> fatbins(pieces.size());
  steps.run("assembling pieces", pieces.size(), loader.settings().budget.jobs, [&](size_t i) {
    const auto compile = [&] {
      Recipe recipe = piece_recipe(compiler, pieces[i], {target.number}, cat("piece ", i + 1), "");
      if (target.suffix != Arch::Suffix::kNone) recipe.options.target = target;
      return Worker::compile_once(*recipe.compiler, program, {recipe.read_text().view, recipe.options});
    };
    fatbins[i] = wrap_cubin(pieces[i].is_ptx() ? compile() : pieces[i].code.read(), target);
  });
  linker.prepare(target, -1);
  const CompileOptions options{target};
  Image linked = bare_image(SharedBytes::own(Worker::compile_once(linker, program, {join(fatbins, ""), options})));
  linked.arch = target;
  return linked;
}

std::set<Arch> shared_sass(const std::vector<Module>& pieces) {
  std::map<Arch, size_t> counts;
  std::set<Arch> archs;
  for (const Module& piece : pieces) {
    for (const Image& image : piece.images) {
      if (image.kind == Image::Kind::kSass && ++counts[image.arch] == pieces.size()) archs.insert(image.arch);
    }
  }
  return archs;
}

Module link_module(const std::vector<Module>& pieces, const std::vector<LtoPiece>& lto_pieces,
                   const std::set<Arch>& wanted, Loader& loader, const Steps& steps) {
  const JitLinker& linker = *own_compiler(loader.settings().rules).linker();
  const auto only_lto = std::ranges::find(lto_pieces, false, &LtoPiece::has_other_code);
  const bool all_have_lto = std::ssize(pieces) == std::ranges::count(lto_pieces, true, &LtoPiece::has_other_code);
  if (all_have_lto && (linker.is_installed() || only_lto != lto_pieces.end()))
    return optimise_together(lto_pieces, linker);
  if (only_lto != lto_pieces.end()) {
    fail(ErrorKind::kFormat, printable(only_lto->name),
         " holds only LTO-IR, and other inputs hold none; build them all with -dlto, or add PTX to its -gencode flags");
  }

  Module module{name_of_link(pieces[0].name, pieces.size()), make_link_sets(pieces)};
  std::set<Arch> targets = shared_sass(pieces);
  targets.insert(wanted.begin(), wanted.end());
  const bool can_link =
      linker.is_installed() || module.images.empty();  // If there is no other way, the link says why not.
  for (const Arch target : targets) {
    const std::vector<Image> images = choose_images(pieces, target, loader.settings().rules);
    if (images.empty() || !can_link) {
      loader.log().warn("cannot add ", target.sm_name(), " to ", printable(module.name), ": ",
                        can_link ? "a piece has no code for it" : "nvJitLink is not installed");
      continue;
    }
    module.images.push_back(
        with_context(printable(module.name), [&] { return link_sass(images, target, loader, steps); }));
  }
  return module.images.empty() ? link_pieces(pieces) : module;  // The first throws, with the remedy.
}

}  // namespace kpk::ops
