#include "adapter/split_module.hpp"

#include <algorithm>

#include "adapter/guess.hpp"
#include "binary/cubin.hpp"
#include "binary/fatbin.hpp"
#include "compiler/driver_compiler.hpp"

namespace kpk::adapter {
namespace {

bool are_available(const std::vector<std::shared_ptr<Job>>& jobs) {
  return std::ranges::all_of(jobs, [](const auto& job) { return job->is_available(); });
}

bool is_idle(const Job& job) {
  const Lock lock(schedule_mutex);
  return job.is_idle();
}

}  // namespace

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
    const std::string& cubin = cubins.emplace_back(job->wait().bytes);
    // The driver takes no length, so each cubin is checked first.
    entries.push_back({.kind = FatbinEntry::Kind::kSass, .arch = read_cubin(cubin).arch, .stored = cubin});
  }
  return cubins.size() == 1 ? std::move(cubins.front()) : write_fatbin(entries);
}

std::string SplitModule::compiled(size_t unit, std::string_view kernel) {
  const std::vector<std::shared_ptr<Job>> wanted = jobs(unit);
  Wants meanwhile;
  if (!are_available(wanted)) {
    engine_.publisher().start();
    // A unit that was foreseen has its neighbours foreseen too, and more work would only slow them.
    const bool may_guess =
        !kernel.empty() && is_idle(*wanted[0]) && engine_.settings().rules.policy != Policy::kNoCompile;
    for (const std::shared_ptr<Job>& job : wanted) meanwhile.add({job}, Priority::kDemand);
    for (const size_t guess : guess_units(plan(), unit, kernel, may_guess ? engine_.settings().guesses : 0)) {
      for (const std::shared_ptr<Job>& job : jobs(guess)) meanwhile.add({job}, Priority::kBackground);
    }
  }
  std::string image = bundle(wanted);
  source_->free_text();
  return image;
}

std::shared_ptr<Job> SplitModule::extra_job(const RoutedModule& route, Hash128 text, const CompileOptions& options,
                                            std::function<SharedBytes()> read, uint64_t bytes, uint64_t instructions) {
  const bool may_compile = bytes == 0 || engine_.settings().rules.policy != Policy::kNoCompile;
  const std::shared_ptr<Job> job =
      table_.find_or_add({route.compiler().key_for(text, options), &route.compiler(), options, std::move(read),
                          module_.name, may_compile, bytes, instructions},
                         -1);
  const std::lock_guard lock(mutex_);
  return *held_.insert(job).first;
}

bool SplitModule::is_its_only_unit() const {
  const auto is_renamed = [](const ptx::Literal& literal) { return literal.name != literal.compiled_name; };
  return plan().units.size() == 1 && plan().tag.empty() && std::ranges::none_of(plan().literals, is_renamed);
}

std::vector<std::shared_ptr<Job>> SplitModule::whole_jobs() {
  if (is_its_only_unit()) return jobs(0);
  // Known by the stored bytes, so that a warm start need not decode and clean them.
  const Blob& code = module_.images[0].code;
  const Hash128 text = hash128(cat("whole ", ptx::kSplitterVersion, ' ', hash128(code.stored.view).hex()));
  const auto read = [source = source_] {
    const std::shared_ptr<const std::string> clean = source->text();
    return SharedBytes{*clean, clean};
  };
  uint64_t instructions = 0;
  for (const ptx::Unit& unit : plan().units) instructions += unit.instructions;

  std::vector<std::shared_ptr<Job>> jobs;
  for (const RoutedModule& route : routes_) {
    CompileOptions options = route.options();
    options.kernels = module_.kernels;
    jobs.push_back(extra_job(route, text, options, read, code.size, instructions));
  }
  return jobs;
}

std::string SplitModule::compiled_whole() {
  const std::vector<std::shared_ptr<Job>> wanted = whole_jobs();
  Wants together;
  if (!are_available(wanted)) {
    engine_.publisher().start();
    for (const std::shared_ptr<Job>& job : wanted) together.add({job}, Priority::kDemand);
  }
  std::string image = bundle(wanted);
  source_->free_text();
  return image;
}

bool SplitModule::is_cached_only_as_units() {
  if (are_available(whole_jobs())) return false;
  for (size_t unit = 0; unit < plan().unit_count(); ++unit) {
    if (are_available(jobs(unit))) return true;
  }
  return false;
}

std::string SplitModule::compiled_empty() {
  std::vector<std::shared_ptr<Job>> jobs;
  for (const RoutedModule& route : routes_) {
    const CompileOptions options{.target = {route.options().target.number}};
    jobs.push_back(extra_job(route, hash128(kEmptyModule), options, [] { return SharedBytes{kEmptyModule}; }, 0));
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
    for (const std::shared_ptr<Job>& job : jobs(unit)) all.add({job}, Priority::kNeeded);
  }
  engine_.publisher().start();
  for (size_t unit = 0; unit < plan().units.size(); ++unit) bundle(jobs(unit));
}

void SplitModule::validate() {
  CompileOptions options = routes_.front().options();
  if (plan().units.size() == 1 || routes_.front().route() == Route::kDriver) {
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
  extra_job(routes_.front(), hash128(code.stored.view), options, read, code.size / 10)->wait();
}

}  // namespace kpk::adapter
