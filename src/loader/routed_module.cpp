#include "loader/routed_module.hpp"

#include <mutex>

#include "arch/compatibility.hpp"
#include "compile/ptxas_options.hpp"

namespace kpk {

/// Cuts units from a PTX image. The decompressed module is shared by the compiles that overlap and freed
/// after them, so that a warm-up over many modules holds only a few.
class RoutedModule::PtxSource {
 public:
  PtxSource(Image image, ptx::Plan plan) : image_(std::move(image)), plan_(std::move(plan)) {}

  const ptx::Plan& plan() const { return plan_; }

  SharedBytes read(size_t index) {
    struct Texts {
      std::shared_ptr<const std::string> module;
      std::string unit;
    };
    auto texts = std::make_shared<Texts>(Texts{module_text(), {}});
    const ptx::Unit& unit = plan_.units[index];
    texts->unit = ptx::unit_text(*texts->module, plan_, unit);
    // The key stands for this very text, so nothing else may be stored under it.
    if (hash128(texts->unit) != unit.hash) {
      fail(ErrorKind::kFormat, "the PTX does not match its plan; build the package again");
    }
    return {texts->unit, texts};
  }

 private:
  /// Two workers may both decompress it. That is better than one waiting for another of lower priority.
  std::shared_ptr<const std::string> module_text() {
    std::unique_lock lock(mutex_);
    if (auto text = text_.lock()) return text;
    lock.unlock();
    auto text = std::make_shared<const std::string>(image_.read_ptx());
    lock.lock();
    text_ = text;
    return text;
  }

  const Image image_;
  const ptx::Plan plan_;
  std::mutex mutex_;
  std::weak_ptr<const std::string> text_;
};

RoutedModule::RoutedModule(Engine& engine, JobTable& jobs, const Module& module, const Device& device)
    : engine_(engine), jobs_(jobs), module_(module), choice_(choose_route(module, device, engine.settings().policy)) {
  if (route() == Route::kNone) fail(ErrorKind::kNoImage, explain_refusal(module, device, engine.settings().policy));
  engine.log().debug(printable(module.name), " reaches ", device.describe(), " by ", route_name(route()), " from ",
                     image().name());
  if (route() != Route::kPtx) return;

  target_ = compile_target(image().arch, device.arch);
  options_ = translate_ptxas_options(image().options);
  source_ = std::make_shared<PtxSource>(image(),
                                        with_context(printable(module.name), [&] { return engine.plan_for(image()); }));
  const std::vector<ptx::Unit>& units = source_->plan().units;
  for (size_t i = 0; i < units.size(); ++i) {
    for (const std::string& name : units[i].kernels) unit_by_name_.emplace(name, i);
    for (const std::string& name : units[i].variables) unit_by_name_.emplace(name, i);
  }
}

const ptx::Plan* RoutedModule::plan() const { return source_ ? &source_->plan() : nullptr; }

size_t RoutedModule::unit_count() const { return source_ ? source_->plan().units.size() : 1; }

std::optional<size_t> RoutedModule::find_unit(std::string_view name) const {
  if (!source_) return 0;
  const auto found = unit_by_name_.find(name);
  return found == unit_by_name_.end() ? std::nullopt : std::optional(found->second);
}

std::string RoutedModule::compiled_name(std::string_view name) const {
  return source_ ? source_->plan().compiled_name(name) : std::string(name);
}

std::shared_ptr<Job> RoutedModule::job(size_t unit) const {
  if (!source_) return nullptr;
  const ptx::Unit& planned = source_->plan().units[unit];
  const CacheKey key =
      CacheKey::of({"nvptxcompiler", compiler_version(), target_.sm_name(), join(options_, " "), planned.hash.hex()});
  return jobs_.find_or_add(key, [&] {
    Job::Spec spec{.key = key,
                   .options = {.target = target_, .ptxas = options_},
                   .read_text = [source = source_, unit] { return source->read(unit); },
                   .module = module_.name,
                   .bytes = planned.bytes,
                   .instructions = planned.instructions};
    for (const std::string& name : planned.kernels) spec.options.kernels.push_back(compiled_name(name));
    return spec;
  });
}

std::string RoutedModule::cubin(size_t unit) const {
  if (!source_) return with_context(printable(module_.name), [&] { return image().code.read(); });
  engine_.show_progress();
  return job(unit)->wait();
}

}  // namespace kpk
