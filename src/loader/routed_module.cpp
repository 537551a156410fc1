#include "loader/routed_module.hpp"

#include <mutex>

#include "arch/compatibility.hpp"
#include "compiler/driver_compiler.hpp"

namespace kpk {

RoutedModule::RoutedModule(Engine& engine, JobTable& jobs, const Module& module, const Device& device, Choice choice)
    : engine_(engine), jobs_(jobs), module_(module), choice_(choice), ordinal_(device.ordinal) {
  engine.log().debug(printable(module.name), " reaches ", device.describe(), " by ", route_name(route()), " from ",
                     image().name());
  if (!choice.compiles()) return;

  options_.target = compile_target(image().arch, device.arch);
  if (route() == Route::kDriver) {
    if (device.ordinal < 0 && !has_gpu(device.arch)) {
      fail(ErrorKind::kNoDevice, "cannot compile ", printable(module.name), " for ", device.describe(),
           " here: ", explain_choice(module, device, engine.settings().rules),
           ", and the driver compiles only for this machine's GPUs.\n", "Run this on such a GPU.");
    }
  }
  compiler_ = route() == Route::kDriver ? &driver_compiler() : &nvptx_compiler();
  options_.ptxas = compiler_->translate_options(image().options);
  source_ = engine.source_for(image());
  plan_ = with_context(printable(module.name), [&] { return &source_->plan(); });
  const std::vector<ptx::Unit>& units = plan_->units;
  for (size_t i = 0; i < units.size(); ++i) {
    for (const std::string& name : units[i].kernels) unit_by_name_.emplace(name, i);
    for (const std::string& name : units[i].variables) unit_by_name_.emplace(name, i);
  }
  for (const ptx::Literal& literal : plan_->literals) unit_by_name_.emplace(literal.name, literal.unit);
}

size_t RoutedModule::unit_count() const { return source_ ? plan_->units.size() : 1; }

std::optional<size_t> RoutedModule::find_unit(std::string_view name) const {
  if (!source_) return 0;
  const auto found = unit_by_name_.find(name);
  return found == unit_by_name_.end() ? std::nullopt : std::optional(found->second);
}

std::string RoutedModule::compiled_name(std::string_view name) const {
  return source_ ? plan_->compiled_name(name) : std::string(name);
}

std::shared_ptr<Job> RoutedModule::job(size_t unit) const {
  if (!source_) return nullptr;
  const ptx::Unit& planned = plan_->units[unit];
  UnitSpec spec{compiler_->key_for(planned.hash, options_),
                compiler_,
                options_,
                [source = source_, unit] { return source->read(unit); },
                module_.name,
                engine_.settings().rules.policy != Policy::kNoCompile,
                planned.bytes,
                planned.instructions,
                planned.data_bytes};
  for (const std::string& name : planned.kernels) spec.options.kernels.push_back(compiled_name(name));
  return jobs_.find_or_add(std::move(spec), ordinal_);
}

SharedBytes RoutedModule::cubin(size_t unit) const {
  if (!source_) return with_context(printable(module_.name), [&] { return image().code.read_shared(); });
  engine_.publisher().start();
  return SharedBytes::own(job(unit)->wait().bytes);
}

}  // namespace kpk
