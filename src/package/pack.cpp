#include "package/pack.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "binary/cubin.hpp"
#include "package/link_set.hpp"
#include "ptx/split.hpp"

namespace kpk {
namespace {

class NameCollector {
 public:
  void add(const ptx::Plan& plan) {
    for (const ptx::Unit& unit : plan.units) {
      kernels_.insert(unit.kernels.begin(), unit.kernels.end());
      variables_.insert(unit.variables.begin(), unit.variables.end());
    }
  }
  void add_sass(Image& image, std::string_view bytes) {
    const Cubin cubin = read_cubin(bytes);
    image.version = cubin.toolkit;
    for (const CubinKernel& kernel : cubin.kernels) kernels_.insert(kernel.name);
    variables_.insert(cubin.variables.begin(), cubin.variables.end());
  }
  void store_in(Module& module) const {
    module.kernels.assign(kernels_.begin(), kernels_.end());
    module.variables.assign(variables_.begin(), variables_.end());
  }

 private:
  std::set<std::string> kernels_;
  std::set<std::string> variables_;
};

template <class Visit>
void collect_names(Module& module, const Visit& visit) {
  NameCollector names;
  for (Image& image : module.images) {
    with_context(cat(printable(module.name), " (", image.name(), ')'), [&] { visit(image, names); });
  }
  names.store_in(module);
}

}  // namespace

void index_module(Module& module, const PlanSource& plan_of) {
  collect_names(module, [&](Image& image, NameCollector& names) {
    if (image.is_ptx()) {
      names.add(plan_of(image));
    } else if (image.is_known()) {
      names.add_sass(image, image.code.read());
    }
  });
}

void pack_module(Module& module, int level) {
  std::ranges::stable_sort(module.images, {}, [](const Image& image) { return std::tuple(image.kind, image.arch); });
  const Image* base = nullptr;
  std::string base_code;
  collect_names(module, [&](Image& image, NameCollector& names) {
    if (!image.is_known()) return;
    const std::string code = image.is_ptx() ? image.read_ptx() : image.code.read();
    if (image.is_ptx()) {
      const ptx::Plan plan = make_plan(image, code);
      names.add(plan);
      image.plan = Blob::compress(ptx::encode_plan(plan), level);
      image.splitter_version = ptx::kSplitterVersion;
    } else {
      names.add_sass(image, code);
    }
    // The SASS of one generation's GPUs is often nearly the same. Reading a delta takes its base too, so it must pay.
    if (base != nullptr && !image.is_ptx() && image.arch.generation() == base->arch.generation()) {
      image.code = Blob::delta(code, base->code, base_code);
      if (image.code.stored.view.size() < base->code.stored.view.size() / 2) return;
    }
    // Decoding is a third of the time that SASS takes to load, and nothing beside a compile.
    image.code = Blob::compress(code, level, image.is_ptx() ? Favour::kSize : Favour::kDecoding);
    base = &image;
    base_code = code;
  });
}

ptx::Plan make_plan(const Image& image, std::string_view text) {
  return image.needs_link() ? plan_link_set(text) : ptx::split_module(text, image.options);
}

ptx::Plan plan_of(const Image& image) {
  return image.has_current_plan() ? ptx::decode_plan(image.plan.read()) : make_plan(image, image.read_ptx());
}

}  // namespace kpk
