#include "adapter/adapter.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "adapter/deferred/interception.hpp"
#include "adapter/modules/process_environment.hpp"
#include "base/once.hpp"
#include "os/process.hpp"
#include "os/terminal.hpp"
#include "progress/status_json.hpp"

namespace kpk::adapter {
namespace {

Mutex instance_mutex;
std::atomic<Adapter*> instance = nullptr;

std::shared_ptr<Loader> with_embedded_seeds(std::shared_ptr<Loader> loader) {
  for (const LoadedObject& object : loaded_objects()) {
    if (is_linked_with(object.base, "libkpack_adapter.so")) loader->adopt_embedded_seed(object.path);
  }
  return loader;
}

}  // namespace

Adapter::Adapter(std::shared_ptr<Loader> loader)
    : loader_(with_embedded_seeds(std::move(loader))),
      engine_(loader_->engine()),
      front_(*loader_, [](const std::string& module) { return Libraries::of_process().modules_beside(module); }),
      remembered_(engine_.store(), log(), program_identity()),
      prefetcher_(
          front_.workspace, [] { return Libraries::of_process().sources(); }, loader_->configured_profile(),
          remembered_, loader_->settings().ready_timeout) {
  loader_->extend_status([this](Status& status) { add_report(status); });
  // Registered before the Scheduler's, so it runs when the last compile has ended.
  std::atexit([] { get().finish(); });
}

Adapter& Adapter::get() {
  if (Adapter* const made = instance) return *made;
  const Lock lock(instance_mutex);
  if (instance == nullptr)
    instance = new Adapter(std::make_shared<Loader>(with_own_program(read_settings(Settings::talkative()))));
  return *instance;
}

void Adapter::require_hooks() {
  if (!adapter_is_in_front()) {
    fail(ErrorKind::kInvalidArgument,
         "the adapter is not in front of the driver. Link kpack::adapter into the program itself, not into a library, "
         "or start it with 'kpack run'.");
  }
}

void Adapter::attach(std::shared_ptr<Loader> loader) {
  require_hooks();
  const Lock lock(instance_mutex);
  if (instance == nullptr) {
    instance = new Adapter(std::move(loader));
  } else if (instance.load()->loader_ != loader) {
    fail(ErrorKind::kInvalidArgument,
         "the adapter has started already. Attach one loader, before the first CUDA call.");
  }
}

bool Adapter::is_running() { return instance != nullptr && instance.load()->process_ == process_id(); }

const Settings& Adapter::settings() {
  if (const Adapter* const made = instance) return made->loader_->settings();
  return make_once([] { return read_settings(); });
}

/// The adapter's own calls to the driver would get round a limiter that it cannot call through, so it then makes none.
bool Adapter::steps_aside() {
  const std::string& limiter = unreachable_limiter();
  if (!limiter.empty() && !has_stepped_aside_.exchange(true)) {
    log().warn("this program runs without kpack, which would otherwise get round ", printable(limiter),
               ". That library controls which GPUs the program sees. To use both, put libkpack_adapter.so before it in "
               "LD_PRELOAD.");
  }
  return !limiter.empty();
}

void Adapter::before_init() {
  if (anticipated_.exchange(true)) return;
  engine_.store().fetch_ahead(WorkingSet::kPlans);
  prefetcher_.anticipate();
}

void Adapter::after_init() {
  if (steps_aside()) return;
  int nobody = 0;
  if (process_.compare_exchange_strong(nobody, process_id())) prefetcher_.awaited().start_clock();
  front_.workspace.set_binds_variables(settings().deferring != Deferring::kNever &&
                                       !must_load_all(loading_mode(), settings()));
  const std::vector<Device> devices = distinct_devices();
  for (const Device& device : devices) engine_.store().fetch_ahead(device.arch.number);
  if (const uint64_t loads = loads_so_far(); loads_seen_.exchange(loads) != loads) prefetcher_.look_ahead(devices);
  nvrtc_calls_.replay_profiles(devices);
  prepare_pending();
  if (loader_->publisher().writes_files()) engine_.start_reporting();
}

/// Somebody whom the hooks do not see may have called cuInit. The adapter itself never does so first.
bool Adapter::is_initialised() {
  if (process_ != 0) return process_ == process_id();
  CUcontext context = nullptr;
  void* const get_current = driver_function("cuCtxGetCurrent");
  return reinterpret_cast<decltype(&cuCtxGetCurrent)>(get_current)(&context) == CUDA_SUCCESS;
}

void Adapter::note_left(const std::string& module, const std::string& reason) {
  log().info("leaving ", printable(module), " to the driver: ", reason);
  {
    const AdapterReport::Note note{module, reason};
    const Lock lock(mutex_);
    if (std::ranges::count(report_.left, note) == 0) report_.left.push_back(note);
  }
  engine_.request_report();
}

std::string Adapter::why_no_shells() {
  const ProcessEnvironment now = process_environment();
  if (now.is_jit_forced) return "CUDA_FORCE_PTX_JIT is set";
  const bool is_bypassed = now.unknown_function != nullptr || now.bypass() != Bypass::kNever ||
                           (settings().deferring != Deferring::kNever && !start_intercepting(Listeners::kOldRuntimes));
  return is_bypassed ? "its CUDA runtime is older than 12, and a library in front of the adapter may take calls past it"
                     : "";
}

CUresult Adapter::note_failure(const TrackedModule* tracked, CUresult result) {
  if (tracked != nullptr && !tracked->why_no_route.empty()) note_left(tracked->name, tracked->why_no_route);
  return result;
}

ServedModule::Place Adapter::locate(ServedModule& module, std::string_view name) {
  const WaitTimer timer(*this);
  prepare_pending();
  return module.locate(name);
}

ServedModule::Place Adapter::locate(DataModules& data, std::string_view name, CUcontext context) {
  const WaitTimer timer(*this);
  LoadedModule::Place place = data.locate(name, context);
  return {place.unit->handle, std::move(place.name), context != nullptr};
}

bool Adapter::settle_separate_variables(ServedModule& module, std::string_view kernel) {
  const WaitTimer timer(*this);
  return module.data_modules() != nullptr && module.data_modules()->settle_separate_variables(kernel);
}

ServedModule::Place Adapter::load_code_of(TrackedModule& split, std::string_view variable, CUcontext context) {
  DataModules& data = *split.served->data_modules();
  const ScopedRelaxedCapture relaxed;
  const ScopedContext current(context);
  const std::string* const kernel = data.kernel_beside(variable);
  // A load that is held up is remembered by this name, and only a kernel's is sure to load the code.
  ServedModule::Place place = locate(data, kernel != nullptr ? *kernel : variable, context);
  place.name = variable;
  if (kernel != nullptr) remember(split, *kernel);
  return place;
}

ServedModule::Place Adapter::locate_variable(const std::shared_ptr<TrackedModule>& split, std::string_view name,
                                             CUcontext context, const void* caller) {
  using enum DataModules::Needs;
  ServedModule& served = *split->served;
  ServedModule::Place place = locate(served, name);
  DataModules* const data = served.data_modules();
  if (data != nullptr && context != nullptr && data->module_of(name) != nullptr) {
    const DataModules::Needs needs = data->needs_of(name);
    if (needs == kAddress) return load_code_of(*split, name, context);
    if (needs == kContents && !blank_tables_.leave_blank(split, name, context, caller))
      load_code_of(*split, name, context);
  }
  const std::optional<size_t> unit = split->deferred ? served.ptx().find_unit(name) : std::nullopt;
  if (!unit || (data != nullptr && data->may_be_separate(*unit))) return place;
  // A profile can name the unit only by a kernel, though the program may never launch one.
  const std::vector<std::string>& kernels = served.ptx().plan()->units[*unit].kernels;
  if (!kernels.empty()) remember(*split, kernels[0]);
  return place;
}

void Adapter::load_all(ServedModule& module) {
  const WaitTimer timer(*this);
  module.load_all();
}

void Adapter::note_use(const TrackedModule& tracked, const char* kernel) {
  note_kernel_given();
  if (tracked.deferred) has_used_kernel_ = true;
  remember(tracked, kernel);
}

Hold Adapter::watch_load(const std::string& module, std::string_view name) {
  return has_given_kernel_ && !name.empty() ? known_use_.watch_load(module, name) : nullptr;
}

void Adapter::forget(CUcontext ended) {
  load_ahead_.forget(ended);
  blank_tables_.forget(ended);
  handles_.forget(ended);
}

void Adapter::remember(const TrackedModule& tracked, const std::string& kernel) {
  const Selector line{kernel, tracked.name};
  if (tracked.belongs_in_profile) loader_->recorder().add(line);
  prefetcher_.awaited().note_match(line);
  if (tracked.served && tracked.served->is_split() && tracked.library) remembered_.add(tracked.library->name(), line);
}

std::unique_ptr<Warmup> Adapter::warm_up(const Request& request, const std::vector<Device>& devices,
                                         const Warmup::Listener& listener) {
  SearchedCatalogue catalogue(front_.workspace, libraries_.sources(), devices);
  auto warmup = std::make_unique<Warmup>(engine_, list_work(request, catalogue), listener);
  prepare_pending();
  return warmup;
}

std::optional<Status> Adapter::prepare() {
  if (steps_aside()) return std::nullopt;
  loader_->publisher().hide_bar();
  before_init();
  all_devices();
  after_init();
  prefetcher_.awaited().give_up();  // The program loads nothing while it waits.
  return engine_.status();
}

/// The driver's compiler needs a context, so it waits until the program has chosen its GPU.
void Adapter::prepare_pending() { engine_.prepare_pending(has_chosen_device); }

void Adapter::add_report(Status& status) {
  Lock lock(mutex_);
  AdapterReport report = report_;
  lock.unlock();
  report.unknown_names = prefetcher_.awaited().unknown_count();
  report.awaited_names = prefetcher_.awaited().awaited_count();
  report.unreached = old_runtimes_.unreached();
  report.shells = old_runtimes_.shell_count();
  report.deferred = deferred_;
  nvrtc_calls_.add_to(report);
  status.adapter = std::move(report);
  status.is_total_known = !prefetcher_.profile().empty() || nvrtc_calls_.has_recording();
}

Status Adapter::status() {
  Status status = engine_.status();
  add_report(status);
  return status;
}

void Adapter::finish() {
  // A thread that holds a mutex has been interrupted by a signal handler which has called exit().
  if ((process_ != process_id() && !nvrtc_calls_.has_served_here()) || holds_any_mutex()) return;
  try {
    engine_.store().cache().save_statistics();
    const Status last = status();
    loader_->publisher().close_files(last);
    const ProgressStyle style = settings().progress;
    const std::optional<std::string> summary = last.adapter->summary(last.progress);
    if (style == ProgressStyle::kJson) print_line(status_json(last));
    if (style == ProgressStyle::kAuto && summary) print_line(*summary);
    for (const std::string& line : last.adapter->shortfalls()) log().warn(line);
    remembered_.save();
  } catch (const std::exception& error) {
    log().warn("no closing summary: ", error.what());
  }
}

}  // namespace kpk::adapter
