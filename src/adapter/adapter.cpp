#include "adapter/adapter.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "adapter/deferred/interception.hpp"
#include "adapter/hooks/process_environment.hpp"
#include "base/once.hpp"
#include "os/process.hpp"
#include "os/terminal.hpp"

namespace kpk::adapter {
namespace {

Mutex instance_mutex;
std::atomic<Adapter*> instance = nullptr;

}  // namespace

Adapter::Adapter(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)),
      table_(*engine_, [](const std::string& module) { return Libraries::of_process().modules_beside(module); }),
      usage_(engine_->cache(), program_identity()),
      prefetcher_(table_, libraries_, usage_) {
  engine_->publisher().annotate([this] { return annotation(); });
  // Registered before the Scheduler's, so it runs when the last compile has ended.
  std::atexit([] { get().finish(); });
}

Adapter& Adapter::get() {
  if (Adapter* const made = instance) return *made;
  const Lock lock(instance_mutex);
  if (instance == nullptr)
    instance = new Adapter(std::make_shared<Engine>(with_own_program(read_settings(Settings::talkative()))));
  return *instance;
}

void Adapter::require_hooks() {
  if (!adapter_is_in_front()) {
    fail(ErrorKind::kInvalidArgument,
         "the adapter is not in front of the driver. Link kpack::adapter into the program itself, not into a library, "
         "or start it with 'kpack run'.");
  }
}

void Adapter::attach(std::shared_ptr<Engine> engine) {
  require_hooks();
  const Lock lock(instance_mutex);
  if (instance == nullptr) {
    instance = new Adapter(std::move(engine));
  } else if (instance.load()->engine_ != engine) {
    fail(ErrorKind::kInvalidArgument,
         "the adapter has started already. Attach one loader, before the first CUDA call.");
  }
}

bool Adapter::is_running() { return instance != nullptr && instance.load()->process_ == process_id(); }

const Settings& Adapter::settings() {
  if (const Adapter* const made = instance) return made->engine_->settings();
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
  engine_->fetch_ahead(WorkingSet::kPlans);
  prefetcher_.anticipate();
}

void Adapter::after_init() {
  if (steps_aside()) return;
  int nobody = 0;
  if (process_.compare_exchange_strong(nobody, process_id())) prefetcher_.limit_awaiting();
  const std::vector<Device> devices = distinct_devices();
  for (const Device& device : devices) engine_->fetch_ahead(device.arch.number);
  prefetcher_.look_ahead(devices);
  prefetcher_.start_held_back();
  if (engine_->publisher().writes_files()) engine_->publisher().start();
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
    const Report::Note note{module, reason};
    const Lock lock(mutex_);
    if (std::ranges::count(report_.left, note) == 0) report_.left.push_back(note);
  }
  engine_->publisher().republish();
}

std::string Adapter::why_no_shells() {
  const Surroundings now = surroundings();
  if (now.is_jit_forced) return "CUDA_FORCE_PTX_JIT is set";
  const bool is_bypassed = now.unknown_function != nullptr || now.bypass() != Bypass::kNever ||
                           (settings().deferring != Deferring::kNever && !start_intercepting(Audience::kOldRuntimes));
  return is_bypassed ? "its CUDA runtime is older than 12, and a library in front of the adapter may take calls past it"
                     : "";
}

CUresult Adapter::note_failure(const TrackedModule* tracked, CUresult result) {
  if (tracked != nullptr && !tracked->why_no_route.empty()) note_left(tracked->name, tracked->why_no_route);
  return result;
}

ServedModule::Place Adapter::locate(ServedModule& module, std::string_view name) {
  const WaitTimer timer(*this);
  prefetcher_.start_held_back();
  return module.locate(name);
}

ServedModule::Place Adapter::locate(VariableHomes& homes, std::string_view kernel, CUcontext context) {
  const WaitTimer timer(*this);
  LoadedModule::Place place = homes.locate(kernel, context);
  return {place.unit->handle, std::move(place.name)};
}

ServedModule::Place Adapter::locate_variable(TrackedModule& split, std::string_view name) {
  ServedModule& served = *split.served;
  ServedModule::Place place = locate(served, name);
  const std::optional<size_t> unit = split.deferred ? served.ptx().find_unit(name) : std::nullopt;
  if (!unit || (served.homes() != nullptr && served.homes()->may_be_apart(*unit))) return place;
  // A profile can name the unit only by a kernel, though the program may never launch one.
  const std::vector<std::string>& kernels = served.ptx().plan()->units[*unit].kernels;
  if (!kernels.empty()) remember(split, kernels[0]);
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

std::shared_ptr<void> Adapter::watch_load(const std::string& module, std::string_view name) {
  return has_given_kernel_ && !name.empty() ? known_use_.watch_load(module, name) : nullptr;
}

void Adapter::forget(CUcontext ended) {
  load_ahead_.forget(ended);
  handles_.forget(ended);
}

void Adapter::remember(const TrackedModule& tracked, const std::string& kernel) {
  const Selector line{kernel, tracked.name};
  engine_->recorder().add(line);
  prefetcher_.mark_known(line);
  if (tracked.served && tracked.served->is_split() && tracked.library) usage_.add(tracked.library->name(), line);
}

std::unique_ptr<Warmup> Adapter::warm_up(const Request& request, const std::vector<Device>& devices,
                                         Reporter::Listener listener) {
  auto warmup = std::make_unique<Warmup>(*engine_, select_jobs(table_, libraries_.loaded(), request, devices),
                                         std::move(listener));
  prefetcher_.start_held_back();
  return warmup;
}

Report Adapter::report() {
  Lock lock(mutex_);
  Report report = report_;
  lock.unlock();
  report.unknown_names = prefetcher_.unknown_names();
  report.awaited_names = prefetcher_.awaited_names();
  report.unreached = old_runtimes_.unreached();
  report.shells = old_runtimes_.shell_count();
  report.deferred = deferred_;
  return report;
}

Annotation Adapter::annotation() {
  const Report now = report();
  // The progress may be older than the search that has found the last awaited name, and so lack its jobs.
  const Lock lock(schedule_mutex);
  const bool may_be_ready = now.awaited_names == 0 && engine_->tracker().reached(Tracker::Goal::kReady);
  return {prefetcher_.has_profile(), now.json(), may_be_ready};
}

std::string Adapter::status_json() {
  return engine_->publisher().status_json(engine_->tracker().progress(), annotation());
}

void Adapter::finish() {
  // A thread that holds a mutex has been interrupted by a signal handler which has called exit().
  if (process_ != process_id() || holds_any_mutex()) return;
  try {
    usage_.save();
    engine_->cache().save_statistics();
    engine_->publisher().close_status_file();
    const Report last = report();
    const ProgressStyle style = engine_->settings().progress;
    const std::optional<std::string> summary = last.summary(engine_->tracker().progress());
    if (style == ProgressStyle::kJson) print_line(status_json());
    if (style == ProgressStyle::kAuto && summary) print_line(*summary);
    for (const std::string& line : last.shortfalls()) log().warn(line);
  } catch (const std::exception& error) {
    log().warn("no closing summary: ", error.what());
  }
}

}  // namespace kpk::adapter
