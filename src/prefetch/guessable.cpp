#include "prefetch/guessable.hpp"

#include <utility>

#include "os/mapping.hpp"

namespace kpk {

void Guessable::read(const Workspace& workspace) {
  if (std::exchange(is_read_, true)) return;
  try {
    Image& own = module_.images[0];
    // The program may come to share this source, and its library's file may be overwritten.
    if (!own.has_current_plan()) own.code.stored = snapshot(own.code.stored);
    routed_.emplace(workspace, module_, devices_, RouteSpec{{route_, &own}}, RoutedModule::Purpose::kGuesses);
    const ptx::Plan& plan = *routed_->plan();
    for (size_t unit = 0; unit < plan.units.size(); ++unit) {
      const std::string hash = plan.units[unit].hash.hex();
      for (size_t i = 0; i < plan.units[unit].kernels.size(); ++i)
        kernels_.push_back({Instance(plan.units[unit].kernels[i]), unit, std::hash<std::string>()(hash) + i});
    }
  } catch (const Error& error) {
    // If the program uses this module, that is where the fault is reported.
    workspace.log().debug("cannot guess in ", printable(module_.name), ": ", error.what());
  }
}

double Guessable::predicted_seconds(size_t unit) const {
  const ptx::Unit& planned = routed_->plan()->units[unit];
  return predict_seconds(planned.instructions, planned.kernels.size());
}

}  // namespace kpk
