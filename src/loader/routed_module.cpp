#include "loader/routed_module.hpp"

#include <algorithm>
#include <list>

#include "arch/compatibility.hpp"
#include "binary/fatbin.hpp"
#include "compiler/driver_compiler.hpp"
#include "loader/device_link.hpp"
#include "loader/guessable.hpp"
#include "ptx/clean.hpp"

namespace kpk {
namespace {

const Compiler& compiler_for(const Module& module, const Device& device, const Choice& choice, const Rules& rules) {
  if (const Compiler* const own = choice.route == Route::kPtx ? find_compiler(*choice.image, device, rules) : nullptr)
    return *own;
  if (device.ordinal < 0 && !has_gpu(device.arch)) {
    fail(ErrorKind::kNoDevice, "cannot compile ", printable(module.name), " for ", device.describe(),
         " here: ", explain_choice(module, device, rules), ", and the driver compiles only for this machine's GPUs.\n",
         "Run this on such a GPU, or set KPACK_PTXAS to a ptxas that suits it. For a CUDA 12 driver, the wheel "
         "nvidia-cuda-nvcc-cu12 has one.");
  }
  return driver_compiler();
}

/// By a profile or a warm-up. That has foreseen the units to come too, and guesses would only slow them.
bool is_foreseen(const Job& job) {
  const Lock lock(schedule_mutex);
  return !job.is_idle() && !job.is_guess();
}

}  // namespace

UnitCode wait_for_code(const Jobs& jobs) {
  UnitCode code;
  std::list<std::string> cubins;
  Fatbin entries;
  for (const std::shared_ptr<Job>& job : jobs) {
    Job::Result result = job->wait();
    const std::string& bytes = cubins.emplace_back(std::move(result.bytes));
    entries.push_back({.kind = FatbinEntry::Kind::kSass, .arch = result.cubin.arch, .stored = bytes});
    if (!code.cubin) code.cubin = std::move(result.cubin);
    code.from_cache = code.from_cache || result.from_cache;
  }
  code.bytes = SharedBytes::own(cubins.size() == 1 ? std::move(cubins.front()) : write_fatbin(entries));
  return code;
}

RoutedModule::RoutedModule(JobTable& table, const Module& module, const std::vector<Device>& devices, Step step,
                           Purpose purpose)
    : table_(table), module_(module), devices_(devices), step_(step) {
  Engine& engine = table.engine();
  for (const Device& device : devices) {
    engine.log().debug(printable(module.name), " reaches ", device.describe(), " by ", route_name(route()), " from ",
                       image().name());
    // The driver takes the pieces of a link only through its linker.
    if (!step.choice.compiles() || (step.is_driver_jit && !image().needs_link())) continue;
    const Compiler& compiler = compiler_for(module, device, step.choice, engine.settings().rules);
    targets_.push_back({&compiler,
                        {compile_target(image().arch, device.arch), compiler.translate_options(image().options)},
                        device.ordinal,
                        find_equivalents(compiler, device, engine.settings().rules)});
  }
  if (!step.choice.compiles()) return;

  source_ = engine.source_for(image());
  plan_ = with_context(printable(module.name),
                       [&] { return purpose == Purpose::kUse ? &source_->plan() : &source_->plan_for_guesses(); });
  if (!is_cut()) return;
  for (size_t i = 0; i < plan_->units.size(); ++i) {
    for (const std::string& name : plan_->units[i].kernels) unit_by_name_.emplace(name, i);
    for (const std::string& name : plan_->units[i].variables) unit_by_name_.emplace(name, i);
  }
  for (const ptx::Literal& literal : plan_->literals) unit_by_name_.emplace(literal.name, literal.unit);
}

std::optional<size_t> RoutedModule::find_unit(std::string_view name) const {
  if (!is_cut()) return 0;
  const auto found = unit_by_name_.find(name);
  return found == unit_by_name_.end() ? std::nullopt : std::optional(found->second);
}

std::string RoutedModule::compiled_name(std::string_view name) const {
  return is_cut() ? plan_->compiled_name(name) : std::string(name);
}

/// Whether the plan has one unit, and that has all the module's names unchanged.
bool RoutedModule::is_its_only_unit() const {
  const auto is_renamed = [](const ptx::Literal& literal) { return literal.name != literal.compiled_name; };
  return plan_->units.size() == 1 && plan_->tag.empty() && std::ranges::none_of(plan_->literals, is_renamed);
}

/// These two leave out what depends on the architecture, and set `text` to the hash for the key.
UnitSpec RoutedModule::unit_spec(size_t unit, Hash128& text) const {
  const ptx::Unit& planned = plan_->units[unit];
  text = planned.hash;
  UnitSpec spec{.read_text = [source = source_, unit] { return source->read(unit); },
                .bytes = planned.bytes,
                .instructions = planned.instructions,
                .data_bytes = planned.data_bytes};
  for (const std::string& name : planned.kernels) spec.options.kernels.push_back(plan_->compiled_name(name));
  return spec;
}

UnitSpec RoutedModule::whole_spec(Hash128& text) const {
  // It is known by the stored bytes, so that a warm start need not decode and clean them.
  text = hash128(cat("whole ", ptx::kCleanerVersion, ' ', hash128(image().code.stored.view).hex()));
  const auto read_text = [source = source_] {
    const std::shared_ptr<const std::string> clean = source->text();
    return SharedBytes{*clean, clean};
  };
  UnitSpec spec{.read_text = read_text, .bytes = image().code.size};
  uint64_t largest = 0;
  for (const ptx::Unit& unit : plan_->units) {
    largest = std::max(largest, unit.bytes);
    spec.options.kernels.insert(spec.options.kernels.end(), unit.kernels.begin(), unit.kernels.end());
    spec.instructions += unit.instructions;
    spec.data_bytes += unit.data_bytes;
  }
  // On one thread the compiler works on one kernel at a time. Each of the others has taken at most a quarter as much
  // memory, in the modules of llama.cpp and TensorFlow.
  if (step_.is_reproducible) spec.bytes = std::min(spec.bytes, largest + spec.bytes / 3);
  return spec;
}

UnitSpec RoutedModule::for_target(UnitSpec spec, Hash128 text, const Target& target) const {
  // The driver's compiler takes a whole link set at once.
  const auto links_pieces = [&](const Compiler* compiler) {
    return image().needs_link() && compiler->linker() != nullptr;
  };
  spec.options.target = target.options.target;
  for (const Compiler* const other : target.equivalents) {
    spec.options.ptxas = other->translate_options(image().options);
    spec.other_keys.push_back((links_pieces(other) ? *other->linker() : *other).key_for(text, spec.options));
    spec.other_compilers.push_back(other->identity());
  }
  spec.compiler = target.compiler;
  spec.options.ptxas = target.options.ptxas;
  spec.key = target.compiler->key_for(text, spec.options);
  return links_pieces(target.compiler) ? link_spec(table_.engine(), std::move(spec), text, target.ordinal) : spec;
}

Jobs RoutedModule::jobs(size_t unit) const {
  if (targets_.empty()) return {};
  const Lock lock(mutex_);
  if (const auto known = jobs_.find(unit); known != jobs_.end()) return known->second;
  Hash128 text;
  UnitSpec spec = is_cut() || is_its_only_unit() ? unit_spec(unit, text) : whole_spec(text);
  spec.module = module_.name;
  spec.options.is_reproducible = step_.is_reproducible;
  // A piece that only declares variables has no code, and no profile can name it.
  const bool has_code = !spec.options.kernels.empty() || spec.instructions > 0;
  spec.may_compile = !has_code || table_.engine().settings().rules.policy != Policy::kNoCompile;
  Jobs made;
  for (const Target& target : targets_)
    made.push_back(table_.find_or_add(for_target(spec, text, target), target.ordinal));
  return jobs_[unit] = std::move(made);
}

/// Tells the guesser. Null if the look-up is to cause no guess.
std::shared_ptr<Guessable> RoutedModule::note_use(size_t unit, std::string_view name) const {
  const Settings& settings = table_.engine().settings();
  if (settings.guesses == 0 || settings.budget.jobs == 1 || settings.rules.policy == Policy::kNoCompile || !is_cut() ||
      image().needs_link() || std::ranges::count(plan_->units[unit].kernels, name) == 0)
    return nullptr;
  const Lock lock(mutex_);
  if (!guessable_) guessable_ = std::make_shared<Guessable>(module_.name, step_.choice, devices_);
  table_.guesser().note_use(guessable_, name);
  return guessable_;
}

UnitCode RoutedModule::code(size_t unit, std::string_view name) const {
  if (step_.is_driver_jit && targets_.empty()) {
    return {SharedBytes::own(is_cut() ? wrap_for_driver(source_->read(unit).view, image().options)
                                      : wrap_for_driver(*source_->text(), image().options))};
  }
  if (targets_.empty()) {
    // The driver is given no length, so the bytes are checked here.
    return with_context(printable(module_.name), [&] {
      UnitCode stored{image().code.read_shared()};
      if (image().kind == Image::Kind::kFatbin) read_fatbin(stored.bytes.view);
      if (image().kind == Image::Kind::kSass) stored.cubin = read_cubin(stored.bytes.view);
      return stored;
    });
  }

  const Jobs wanted = jobs(unit);
  const std::shared_ptr<Guessable> guessable = note_use(unit, name);
  Wants meanwhile;
  std::optional<Guesser::Waiting> guessing;
  if (!std::ranges::all_of(wanted, &Job::is_available)) {
    const bool may_guess = guessable && !is_foreseen(*wanted[0]);
    for (const std::shared_ptr<Job>& job : wanted) job->prepare();
    meanwhile.add(wanted, Priority::kDemand);
    table_.engine().publisher().start();
    if (may_guess) guessing.emplace(table_.guesser(), guessable, *wanted[0]);
  }
  UnitCode compiled = wait_for_code(wanted);
  source_->free_text();
  return compiled;
}

void RoutedModule::record_unit_of(std::string_view name) const {
  const std::optional<size_t> unit = is_cut() ? find_unit(name) : std::nullopt;
  if (!unit || plan_->units[*unit].kernels.empty()) return;
  table_.engine().recorder().add({plan_->units[*unit].kernels[0], module_.name});
}

void RoutedModule::supersede(std::optional<size_t> unit) const {
  const Lock own(mutex_);
  const Lock lock(schedule_mutex);
  for (const auto& [index, made] : jobs_) {
    if (index != unit.value_or(index)) continue;
    for (const std::shared_ptr<Job>& job : made) job->status()->superseded = true;
  }
  table_.engine().scheduler().announce_change();
}

}  // namespace kpk
