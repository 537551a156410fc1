#include "adapter/adapter.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "adapter/hook_list.hpp"
#include "adapter/load_image.hpp"
#include "support/once.hpp"
#include "support/process.hpp"
#include "support/terminal.hpp"

namespace kpk::adapter {
namespace {

std::mutex instance_mutex;
std::atomic<Adapter*> instance = nullptr;
std::atomic<const char*> unknown_function = nullptr;
std::atomic<bool> has_private_access = false;

bool is_set(const char* variable) { return environment_variable(variable).value_or("0") != "0"; }

bool loads_eagerly() {
  CUmoduleLoadingMode mode = CU_MODULE_LAZY_LOADING;
  driver().cuModuleGetLoadingMode(&mode);
  return mode == CU_MODULE_EAGER_LOADING;
}

/// What keeps the adapter from serving any module, or empty.
std::string reason_to_serve_nothing() {
  if (const char* const function = unknown_function)
    return cat("the program uses a newer ", function, " than this kpack knows");
  return is_set("CUDA_FORCE_PTX_JIT") || is_set("CUDA_FORCE_JIT")
             ? "CUDA_FORCE_PTX_JIT asks for it; KPACK_POLICY=ptx does the same with kpack"
             : "";
}

/// The worst among the calls that take a module, a library or a kernel.
Bypass look_up_bypass() {
  return make_once([] {
#define KPK_BYPASS(symbol, name, since) bypass_of({#symbol, #name}),
    return std::max({KPK_CODE_HOOKS(KPK_BYPASS)});
#undef KPK_BYPASS
  });
}

bool has_sass_for_all(const Module& module, const std::vector<Device>& devices) {
  return std::ranges::all_of(devices, [&](const Device& device) {
    const Choice choice = choose_route(module, device, {});
    return choice.route == Route::kExactSass || choice.route == Route::kCompatibleSass;
  });
}

}  // namespace

Adapter::Adapter(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)),
      table_(*engine_),
      usage_(engine_->cache()),
      prefetcher_(*engine_, table_, libraries_, usage_) {
  engine_->publisher().annotate([this] { return annotation(); });
  // Registered before the Scheduler's, so it runs when the last compile has ended.
  std::atexit([] { get().finish(); });
}

Adapter& Adapter::get() {
  if (Adapter* const made = instance) return *made;
  const std::lock_guard lock(instance_mutex);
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
  const std::lock_guard lock(instance_mutex);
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
  prefetcher_.resume();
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
    const std::lock_guard lock(mutex_);
    if (std::ranges::count(report_.left, note) == 0) report_.left.push_back(note);
  }
  engine_->publisher().republish();
}

/// Empty if the driver is to have it.
std::optional<CUresult> Adapter::serve(Api api, const std::shared_ptr<TrackedModule>& tracked,
                                       const LoadRequest& request, const LoadOptions& options) {
  CUcontext context = api == Api::kModule ? owning_context() : nullptr;
  if (api == Api::kModule && context == nullptr) return std::nullopt;
  const std::vector<Device> devices = api == Api::kModule ? std::vector{find_device(-1)} : distinct_devices();
  const Verdict verdict = judge(request.module, devices, engine_->settings().rules);
  const std::string general = reason_to_serve_nothing();
  const bool is_forced =
      !general.empty() && unknown_function == nullptr && std::ranges::any_of(request.module.images, &Image::is_ptx);
  if (request.is_inert || (!verdict.needs_compiler() && !is_forced && has_sass_for_all(request.module, devices))) {
    if (engine_->recorder().is_on()) identify(*tracked, request.fatbin);
    const std::lock_guard lock(mutex_);
    ++report_.with_sass;
    return std::nullopt;
  }

  identify(*tracked, request.fatbin);
  for (const std::string& reason : {request.reason, general, verdict.reason}) {
    if (!reason.empty()) fail(ErrorKind::kNoImage, reason);
  }
  if (verdict.ptx == nullptr) {
    Module named = request.module;
    named.name = tracked->name;
    tracked->why_no_route = explain_no_route(named, devices[0], engine_->settings().rules);
    return std::nullopt;
  }

  const auto code = std::make_shared<SplitModule>(*engine_, table_, tracked->name, verdict);
  const Settings& settings = engine_->settings();
  const char* whole = reason_to_serve_whole(
      {request.form, api, verdict.ptx->code.size, has_private_access, look_up_bypass(), settings.splitting});
  // Somebody has warmed this module for a machine that may not compile, and the units are all that can work there.
  if (whole != nullptr && settings.rules.policy == Policy::kNoCompile && code->is_cached_only_as_units())
    whole = nullptr;
  if (whole != nullptr) log().debug("serving ", printable(tracked->name), " whole: ", whole);
  const CUresult result =
      whole != nullptr ? load_whole(*code, context, tracked->handle) : serve_split(*tracked, code, context, options);
  if (result != CUDA_SUCCESS) return result;
  options.report_success();
  const std::lock_guard lock(mutex_);
  ++report_.served;
  if (whole != nullptr) ++report_.served_whole;
  return result;
}

CUresult Adapter::serve_split(TrackedModule& tracked, const std::shared_ptr<SplitModule>& code, CUcontext context,
                              const LoadOptions& options) {
  if (!tracked.library) prefetcher_.add_from_memory(*code);
  // The driver reports bad PTX when a module is loaded, and programs act on that. For a library it does so later.
  if (engine_->settings().rules.policy != Policy::kNoCompile) {
    if (options.has_error_log()) {
      code->compile_all();
    } else if (context != nullptr) {
      code->validate();
    }
  }
  ProxyModule& proxy = tracked.proxy.emplace(
      code, context, [this, name = tracked.name](const std::string& reason) { note_left(name, reason); });
  CUresult result = loads_eagerly() ? load_all(proxy) : CUDA_SUCCESS;
  if (result == CUDA_SUCCESS) result = proxy.open(tracked.handle);
  if (result != CUDA_SUCCESS) proxy.close();
  return result;
}

CUresult Adapter::load(Api api, void*& handle, const std::function<LoadRequest()>& read, const LoadOptions& options,
                       const std::function<CUresult()>& by_driver) {
  const auto tracked = std::make_shared<TrackedModule>();
  std::optional<CUresult> result;
  try {
    if (steps_aside() || !is_initialised()) return by_driver();
    after_init();
    timed([&] {
      result = serve(api, tracked, read(), options);
      return CUDA_SUCCESS;
    });
  } catch (const std::exception& error) {
    if (tracked->proxy) tracked->proxy->close();
    tracked->proxy.reset();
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
  if (!tracked.proxy) return;
  tracked.proxy->close();
  tracked.proxy.reset();
  table_.forget_unused();
}

CUresult Adapter::timed(const std::function<CUresult()>& action) {
  // An inner wait is part of the outer one.
  thread_local bool is_timing = false;
  struct Timer {
    Adapter& adapter;
    bool is_outermost = !std::exchange(is_timing, true);
    Clock::time_point start = Clock::now();

    ~Timer() {
      if (!is_outermost) return;
      is_timing = false;
      const std::lock_guard lock(adapter.mutex_);
      adapter.report_.waited += Clock::now() - start;
    }
  };
  const Timer timer{*this};
  return action();
}

CUresult Adapter::locate(ProxyModule& proxy, std::string_view name, ProxyModule::Place& place) {
  return timed([&] { return proxy.locate(name, place); });
}

CUresult Adapter::load_all(ProxyModule& proxy) {
  return timed([&] { return proxy.load_all(); });
}

void Adapter::note_use(const TrackedModule& tracked, const char* kernel) {
  const Selector line{kernel, tracked.name};
  engine_->recorder().add(line);
  prefetcher_.mark_known(line);
  if (tracked.proxy && tracked.library) usage_.add(tracked.library->name(), line);
}

std::unique_ptr<Warmup> Adapter::warm_up(const Request& request, const std::vector<Device>& devices,
                                         Reporter::Listener listener) {
  std::mutex mutex;
  std::vector<Warmup::Item> items;
  std::set<const Job*> chosen;
  const auto search = [&](const Profile& lines, Priority priority) {
    const auto on_found = [&](SplitModule& module, const std::vector<size_t>& units) {
      const std::lock_guard lock(mutex);
      for (const size_t unit : units) {
        for (const std::shared_ptr<Job>& job : module.jobs(unit)) {
          if (chosen.insert(job.get()).second) items.push_back({job, priority});
        }
      }
    };
    for (const std::shared_ptr<Library>& library : libraries_.loaded()) {
      Search{*engine_, table_, devices, on_found}.run(*library, lines_for(lines, library.get()));
    }
  };
  search(request.profile, Priority::kNeeded);
  search(request.kernels, Priority::kNeeded);
  if (request.rest) search({{"*", ""}}, *request.rest);
  return std::make_unique<Warmup>(*engine_, std::move(items), std::move(listener));
}

/// Call it with the lock held.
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
  const std::lock_guard lock(mutex_);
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
