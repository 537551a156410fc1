#include "recipes/device_link.hpp"

#include <algorithm>

#include "arch/compatibility.hpp"
#include "compiler/driver_compiler.hpp"
#include "compiler/linker.hpp"
#include "compiler/ptxas_options.hpp"
#include "package/link_set.hpp"
#include "ptx/outline.hpp"

namespace kpk {
namespace {

std::vector<Recipe> list_pieces(const Recipe& whole) {
  const std::vector<Image> images = pieces_of(whole.read_text());
  std::vector<Recipe> pieces;
  for (const Image& image : images) {
    const std::string label = cat("piece ", pieces.size() + 1, " of ", images.size());
    pieces.push_back(piece_recipe(*whole.compiler, image, {whole.options.target.number}, label, whole.module,
                                  whole.options.is_reproducible));
    pieces.back().may_compile = whole.may_compile;
    if (whole.options.kernels.empty() && whole.instructions == 0) {  // Mere variables are no unit.
      pieces.back().label.clear();
      pieces.back().instructions = 0;
    }
    pieces.back().other_compilers = whole.other_compilers;
  }
  return pieces;
}

}  // namespace

Recipe piece_recipe(const Compiler& compiler, const Image& ptx, Arch device, std::string label, std::string module,
                    bool is_reproducible) {
  const SharedBytes text = SharedBytes::own(ptx.read_ptx() + '\n');
  Recipe recipe{.compiler = &compiler,
                .options = {.target = compile_target(ptx.arch, device), .is_reproducible = is_reproducible},
                .read_text = [text] { return SharedBytes(text); },
                .module = std::move(module),
                .bytes = text.view.size(),
                .instructions = static_cast<uint64_t>(std::ranges::count(text.view, ';')),
                .label = std::move(label)};
  try {
    recipe.options.ptxas = translate_piece_options(ptx.options);
  } catch (const Error& error) {
    refuse_ptx(recipe.label, ' ', error.what());
  }
  for (const ptx::Item& item : ptx::read_outline(text.view, ptx::Scope::kPiece).items) {
    if (item.kind == ptx::Item::Kind::kKernel && !item.body.empty()) recipe.options.kernels.emplace_back(item.name);
  }
  recipe.key = recipe.compiler->key_for(hash128(text.view), recipe.options);
  return recipe;
}

Recipe link_recipe(const Engine& engine, Recipe whole, Hash128 text, int ordinal) {
  Recipe link = whole;
  link.pieces_seconds = predict_link_seconds(whole.instructions);
  link.bytes /= kLinkCostDivisor;
  link.instructions /= kLinkCostDivisor;
  const JitLinker& linker = *whole.compiler->linker();
  link.other_compilers.push_back(whole.compiler->identity());
  link.compiler = &linker;
  link.key = link.compiler->key_for(text, link.options);
  link.list_pieces = [whole = std::move(whole)] { return list_pieces(whole); };
  if (ordinal < 0) return link;

  // The driver can join the cubins too. It does so where nvJitLink is missing, or would have to be opened in a program
  // that may come to need another version of it.
  const CacheKey by_driver = driver_compiler().key_for(hash128(link.key.hash.hex()), link.options);
  const CacheKey all_by_driver = driver_compiler().key_for(text, link.options);
  link.other_keys.insert(link.other_keys.begin(), {by_driver, all_by_driver});
  if (!linker.is_installed() || !engine.worker_program().is_usable()) {
    link.compiler = &driver_compiler();
    std::swap(link.key, link.other_keys[0]);
  }
  return link;
}

}  // namespace kpk
