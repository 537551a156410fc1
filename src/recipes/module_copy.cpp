#include "recipes/module_copy.hpp"

#include <algorithm>

#include "os/mapping.hpp"

namespace kpk {

ModuleCopy::ModuleCopy(const Workspace& workspace, const Module& original, std::string name, const SharedChoice& shared)
    : module{.name = std::move(name), .images = original.images} {
  for (size_t i = 0; i < module.images.size(); ++i) {
    SharedBytes& stored = module.images[i].code.stored;
    const Image* const image = &original.images[i];
    if (image != shared.ptx && image != shared.sass) {
      stored = {};
    } else {
      stored = stored.owner ? snapshot(stored) : SharedBytes::own(std::string(stored.view));
    }
    if (image == shared.ptx) source = workspace.source_for(module.images[i]);
  }
  for (const ptx::Unit& unit : source->plan(PtxSource::Afterwards::kKeepText).units) {
    module.kernels.insert(module.kernels.end(), unit.kernels.begin(), unit.kernels.end());
    // The driver brings its own version of the device runtime into such a link.
    if (shared.ptx->needs_link() && std::ranges::count(unit.variables, "__CNPRT_VERSION_NUMBER__") > 0)
      fail(ErrorKind::kCompile, "it is linked with the device runtime, for dynamic parallelism");
  }
}

}  // namespace kpk
