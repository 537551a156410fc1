#include "adapter/adapter.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "adapter/hook_list.hpp"
#include "support/once.hpp"
#include "support/process.hpp"
#include "support/terminal.hpp"

namespace kpk::adapter {
namespace {

Mutex instance_mutex;
std::atomic<Adapter*> instance = nullptr;
std::atomic<const char*> unknown_function = nullptr;
std::atomic<bool> has_private_access = false;

bool is_set(const char* variable) { return environment_variable(variable).value_or("0") != "0"; }

/// The worst among the calls that take a module, a library or a kernel.
Bypass look_up_bypass() {
  return make_once([] {
#define KPK_BYPASS(symbol, name, since) bypass_of({#symbol, #name}),
    return std::max({KPK_CODE_HOOKS(KPK_BYPASS)});
#undef KPK_BYPASS
  });
}

Surroundings surroundings() {
  return {unknown_function, is_set("CUDA_FORCE_PTX_JIT") || is_set("CUDA_FORCE_JIT"), has_private_access,
          look_up_bypass};
}

}  // namespace

/// Adds its own lifetime to the time that the program has waited.
class Adapter::WaitTimer {
 public:
  explicit WaitTimer(Adapter& adapter) : adapter_(adapter) {}
  ~WaitTimer() {
    const Lock lock(adapter_.mutex_);
    adapter_.report_.waited += Clock::now() - start_;
  }
  WaitTimer(const WaitTimer&) = delete;
  WaitTimer& operator=(const WaitTimer&) = delete;

 private:
  Adapter& adapter_;
  Clock::time_point start_ = Clock::now();
};

Adapter::Adapter(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)),
      table_(*engine_),
      usage_(engine_->cache(), program_identity()),
      prefetcher_(table_, libraries_, usage_) {
  engine_->publisher().annotate([this] { return annotation(); });
  // Registered before the Scheduler's, so it runs when the last compile has ended.
  std::atexit([] { get().finish(); });
}

Adapter& Adapter::get() {
  if (Adapter* const made = instance) return *made;
  const Lock lock(instance_mutex);
  if (instance == nullptr) instance = new Adapter(std::make_shared<Engine>(read_settings(Settings::talkative())));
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

void Adapter::stop_serving(const char* function) { unknown_function = function; }

void Adapter::note_private_access() { has_private_access = true; }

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
  if (!anticipated_.exchange(true)) prefetcher_.anticipate();
}

void Adapter::after_init() {
  if (steps_aside()) return;
  int nobody = 0;
  process_.compare_exchange_strong(nobody, process_id());
  prefetcher_.look_ahead(distinct_devices());
  prefetcher_.start_held_back();
  if (!engine_->settings().status_file.empty()) engine_->publisher().start();
}

/// Somebody whom the hooks do not see may have called cuInit. The adapter itself never does so first.
bool Adapter::is_initialised() {
  if (process_ != 0) return process_ == process_id();
  CUcontext context = nullptr;
  void* const get_current = driver_function("cuCtxGetCurrent");
  return reinterpret_cast<decltype(&cuCtxGetCurrent)>(get_current)(&context) == CUDA_SUCCESS;
}

void Adapter::identify(TrackedModule& tracked, const void* fatbin) {
  const std::shared_ptr<Library> library = fatbin != nullptr ? libraries_.containing(fatbin) : nullptr;
  const std::optional<size_t> index = library ? library->index_of(fatbin) : std::nullopt;
  tracked.name = index ? library->module_name(*index) : std::string(kInMemory);
  if (!index) return;
  tracked.library = library;
  library->reached = true;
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

/// Empty if the driver is to have it.
std::optional<CUresult> Adapter::handle_request(Api api, TrackedModule& tracked, const LoadRequest& request,
                                                const LoadOptions& options) {
  using enum Decision::Way;
  CUcontext context = api == Api::kModule ? owning_context() : nullptr;
  if (api == Api::kModule && context == nullptr) return std::nullopt;
  const std::vector<Device> devices = api == Api::kModule ? std::vector{find_device(-1)} : distinct_devices();
  const Decision decision = decide(request, api, devices, engine_->settings(), surroundings());
  if (decision.way != kPass || engine_->recorder().is_on()) identify(tracked, request.fatbin);
  if (decision.way == kWhole || decision.way == kSplit)
    return serve(tracked, request.module, decision, context, options);

  if (decision.way == kLeave) note_left(tracked.name, decision.reason);
  if (decision.way == kNoRoute) {
    tracked.why_no_route =
        explain_no_route({tracked.name, request.module.images}, devices[0], engine_->settings().rules);
  }
  const Lock lock(mutex_);
  if (decision.way == kPass) ++report_.with_sass;
  return std::nullopt;
}

/// Throws if the driver should try instead.
CUresult Adapter::serve(TrackedModule& tracked, const Module& module, const Decision& decision, CUcontext context,
                        const LoadOptions& options) {
  ServedModule& served =
      tracked.served.emplace(table_, ModuleCopy(*engine_, module, tracked.name, decision.verdict), decision, context,
                             [this, name = tracked.name](const std::string& reason) { note_left(name, reason); });
  if (!served.is_split()) log().debug("serving ", printable(tracked.name), " whole: ", decision.reason);
  if (served.is_split() && !tracked.library) prefetcher_.add_from_memory(served.ptx());
  try {
    tracked.handle = served.open(options);
  } catch (const Error& error) {
    if (error.driver_result() != 0 && !error.blames_image()) return static_cast<CUresult>(error.driver_result());
    if (error.kind() != ErrorKind::kNoImage) throw;
    // The policy forbids compiling, by the driver too.
    log().warn(error.what(),
               served.is_split() ? "" : " A module that is served whole is cached by running the program once.");
    return CUDA_ERROR_JIT_COMPILATION_DISABLED;
  }
  options.report_success();
  const Lock lock(mutex_);
  ++report_.served;
  if (!served.is_split()) ++report_.served_whole;
  return CUDA_SUCCESS;
}

CUresult Adapter::load(Api api, void*& handle, const std::function<LoadRequest()>& read, const LoadOptions& options,
                       const std::function<CUresult()>& by_driver) {
  const auto tracked = std::make_shared<TrackedModule>();
  std::optional<CUresult> result;
  try {
    if (steps_aside() || !is_initialised()) return by_driver();
    after_init();
    const WaitTimer timer(*this);
    result = handle_request(api, *tracked, read(), options);
  } catch (const std::exception& error) {
    tracked->served.reset();
    note_left(tracked->name, error.what());
  }
  const bool is_served = result.has_value();
  if (is_served) {
    handle = tracked->handle;
    engine_->publisher().republish();
  } else {
    result = by_driver();
    tracked->handle = handle;
  }
  if (*result != CUDA_SUCCESS) return note_failure(tracked.get(), *result);
  const bool is_of_interest = is_served || !tracked->why_no_route.empty() || engine_->recorder().is_on();
  handles_.set(handle, is_of_interest ? HandleRecord{tracked, api == Api::kModule ? owning_context() : nullptr}
                                      : HandleRecord());
  return CUDA_SUCCESS;
}

CUresult Adapter::note_failure(const TrackedModule* tracked, CUresult result) {
  if (tracked != nullptr && !tracked->why_no_route.empty()) note_left(tracked->name, tracked->why_no_route);
  return result;
}

void Adapter::unload(TrackedModule& tracked) {
  if (!tracked.served) return;
  tracked.served->close();
  tracked.served.reset();
  table_.forget_unused();
}

ServedModule::Place Adapter::locate(ServedModule& module, std::string_view name) {
  const WaitTimer timer(*this);
  prefetcher_.start_held_back();
  return module.locate(name);
}

void Adapter::load_all(ServedModule& module) {
  const WaitTimer timer(*this);
  module.load_all();
}

void Adapter::note_use(const TrackedModule& tracked, const char* kernel) {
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

void Adapter::find_unreached() {
  const uint64_t loads = loads_so_far();
  if (process_ != process_id() || std::exchange(loads_surveyed_, loads) == loads) return;
  for (const std::shared_ptr<Library>& library : libraries_.loaded()) {
    try {
      if (with_old_runtime_.contains(library) || !library->has_old_runtime()) continue;
      size_t& count = with_old_runtime_[library];
      for (size_t i = 0; i < library->size(); ++i)
        count += judge(library->module(i), distinct_devices(), {}).needs_compiler() ? 1 : 0;
    } catch (const Error& error) {
      log().debug("cannot read ", printable(library->path()), ": ", error.what());
    }
  }
}

Report Adapter::report() {
  const size_t unknown_names = prefetcher_.unknown_names();
  const Lock lock(mutex_);
  find_unreached();
  Report report = report_;
  report.unknown_names = unknown_names;
  for (const auto& [library, count] : with_old_runtime_) {
    if (count == 0 || library->reached) continue;
    report.unreached.push_back(
        {library->path(),
         cat("its CUDA runtime is older than 12 and bypasses kpack, so the driver compiles what it uses of ",
             count_of(count, "module"))});
  }
  return report;
}

Annotation Adapter::annotation() { return {prefetcher_.has_profile(), report().json()}; }

std::string Adapter::status_json() { return progress_json(engine_->tracker().progress(), annotation()); }

void Adapter::finish() {
  if (process_ != process_id()) return;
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
