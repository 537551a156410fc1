#include "adapter/split_module.hpp"

#include <algorithm>

#include "adapter/guess.hpp"
#include "binary/cubin.hpp"
#include "binary/fatbin.hpp"
#include "compile/driver_compiler.hpp"

namespace kpk::adapter {

Verdict judge(const Module& module, const std::vector<Device>& devices, const Rules& rules) {
  if (const Image* const opaque = module.opaque_image()) return {.reason = "it holds " + describe_unreadable(*opaque)};
  Verdict verdict;
  std::set<const Image*> images;
  for (const Device& device : devices) {
    const Choice choice = choose_route(module, device, rules);
    if (choice.route == Route::kNone && choose_route(module, device, {}).compiles()) {
      return {.reason = cat("KPACK_COMPILER rules out the only compiler for ", device.arch.sm_name())};
    }
    // Null stands for SASS. A GPU that nothing fits fails alone, as it would without kpack.
    if (choice.compiles()) {
      verdict.devices.push_back(device);
      images.insert(choice.image);
    } else if (choose_route(module, device, {}).route != Route::kNone) {
      images.insert(nullptr);
    }
  }
  if (images.size() > 1) {
    return {.reason = "this machine's GPUs need different images; choose one kind with CUDA_VISIBLE_DEVICES"};
  }
  if (!images.empty()) verdict.ptx = *images.begin();
  return verdict;
}

SplitModule::SplitModule(Engine& engine, JobTable& table, std::string name, const Verdict& verdict)
    : engine_(engine), table_(table), module_{.name = std::move(name), .images = {*verdict.ptx}} {
  SharedBytes& stored = module_.images[0].code.stored;
  if (!stored.owner) stored = SharedBytes::own(std::string(stored.view));
  source_ = engine.source_for(module_.images[0]);
  for (const ptx::Unit& unit : source_->plan(PtxSource::Afterwards::kKeepText).units) {
    module_.kernels.insert(module_.kernels.end(), unit.kernels.begin(), unit.kernels.end());
  }
  for (const Device& device : verdict.devices) {
    routes_.emplace_back(engine, table, module_, device, choose_route(module_, device, engine.settings().rules));
  }
}

std::optional<size_t> SplitModule::find_unit(std::string_view name) const {
  return plan().units.size() == 1 ? 0 : routes_.front().find_unit(name);
}

std::vector<std::shared_ptr<Job>> SplitModule::jobs(size_t unit) {
  std::vector<std::shared_ptr<Job>> jobs;
  for (const RoutedModule& route : routes_) jobs.push_back(route.job(unit));
  const std::lock_guard lock(mutex_);
  held_.insert(jobs.begin(), jobs.end());
  return jobs;
}

std::string SplitModule::bundle(const std::vector<std::shared_ptr<Job>>& jobs) {
  std::list<std::string> cubins;
  Fatbin entries;
  for (const std::shared_ptr<Job>& job : jobs) {
    const std::string& cubin = cubins.emplace_back(job->wait());
    // The driver takes no length, so each cubin is checked first.
    entries.push_back({.kind = FatbinEntry::Kind::kSass, .arch = read_cubin(cubin).arch, .stored = cubin});
  }
  return cubins.size() == 1 ? std::move(cubins.front()) : write_fatbin(entries);
}

std::string SplitModule::compiled(size_t unit, std::string_view kernel) {
  const std::vector<std::shared_ptr<Job>> wanted = jobs(unit);
  Wants meanwhile;
  if (!std::ranges::all_of(wanted, [](const auto& job) { return job->is_available(); })) {
    engine_.show_progress();
    // A unit that was foreseen has its neighbours foreseen too, and more work would only slow them.
    const bool may_guess =
        !kernel.empty() && !wanted[0]->is_under_way() && engine_.settings().rules.policy != Policy::kNoCompile;
    for (const std::shared_ptr<Job>& job : wanted) meanwhile.add(job, Priority::kDemand);
    for (const size_t guess : guess_units(plan(), unit, kernel, may_guess ? engine_.settings().guesses : 0)) {
      for (const std::shared_ptr<Job>& job : jobs(guess)) meanwhile.add(job, Priority::kBackground);
    }
  }
  std::string image = bundle(wanted);
  source_->free_text();
  return image;
}

std::shared_ptr<Job> SplitModule::extra_job(Hash128 text, const CompileOptions& options,
                                            std::function<SharedBytes()> read, uint64_t bytes) {
  const CacheKey key = key_for(text, options);
  const std::shared_ptr<Job> job =
      table_.find_or_add(key, [&] { return Job::Spec{key, options, std::move(read), module_.name, bytes}; });
  const std::lock_guard lock(mutex_);
  return *held_.insert(job).first;
}

std::string SplitModule::compiled_empty() {
  std::vector<std::shared_ptr<Job>> jobs;
  for (const RoutedModule& route : routes_) {
    const CompileOptions options{.target = {route.options().target.number}, .compiler = route.options().compiler};
    jobs.push_back(extra_job(hash128(kEmptyModule), options, [] { return SharedBytes{kEmptyModule}; }, 0));
  }
  return bundle(jobs);
}

std::string SplitModule::as_ptx(size_t unit) const {
  return wrap_for_driver(source_->read(unit).view, module_.images[0].options);
}

std::string SplitModule::whole_as_ptx() const { return wrap_for_driver(*source_->text(), module_.images[0].options); }

void SplitModule::compile_all() {
  Wants all;
  for (size_t unit = 0; unit < plan().units.size(); ++unit) {
    for (const std::shared_ptr<Job>& job : jobs(unit)) all.add(job, Priority::kNeeded);
  }
  engine_.show_progress();
  for (size_t unit = 0; unit < plan().units.size(); ++unit) bundle(jobs(unit));
}

void SplitModule::validate() {
  CompileOptions options = routes_.front().options();
  if (plan().units.size() == 1 || options.compiler == Compiler::kDriver) {
    compile_all();
    return;
  }
  // The compiler reads the whole text, and makes code for this one kernel.
  options.ptxas.emplace_back("--entry=kpack_validation");
  const auto read = [source = source_] {
    return SharedBytes::own(*source->text() + ".entry kpack_validation()\n{\nret;\n}\n");
  };
  // Parsing takes about a tenth of the memory that compiling does.
  const Blob& code = module_.images[0].code;
  extra_job(hash128(code.stored.view), options, read, code.size / 10)->wait();
}

}  // namespace kpk::adapter
