#include "loader/engine.hpp"

#include <utility>

#include "ptx/split.hpp"
#include "support/process.hpp"

namespace kpk {

namespace {

std::shared_ptr<JobContext> make_context(Settings& settings) {
  const Log log(settings.log_level, settings.log_sink);
  for (const std::string& warning : settings.warnings) log.warn(warning);
  if (settings.cache_disabled) {
    settings.cache = {};
  } else if (settings.cache.directory.empty() && settings.cache.seed_directories.empty()) {
    log.warn("there is no disk cache, because HOME is not set. Set KPACK_CACHE_DIR to keep compiled kernels");
  }
  const bool is_isolated = settings.isolation == Isolation::kProcess ||
                           (settings.isolation == Isolation::kAuto && settings.prefers_processes);
  auto context = std::make_shared<JobContext>(settings.cache, settings.budget, log,
                                              is_isolated ? WorkerProgram::installed_path() : "");
  if (!settings.remote.url.empty()) context->fleet = std::make_shared<Fleet>(settings.remote, log);
  return context;
}

}  // namespace

Engine::Engine(Settings settings)
    : settings_(std::move(settings)), context_(make_context(settings_)), recorder_(settings_.record, log()) {}

std::shared_ptr<PtxSource> Engine::source_for(const Image& image) {
  if (image.has_current_plan()) return std::make_shared<PtxSource>(context_, image, std::nullopt);
  // Some options change the plan, so the same text with those is another source.
  const Hash128 hash = hash128(cat(hash128(image.code.stored.view).hex(), ptx::whole_module_option(image.options)));
  // Borrowed bytes go away with their package, so nobody else may come to rely on them.
  if (!image.code.stored.owner) return std::make_shared<PtxSource>(context_, image, hash);
  const std::lock_guard lock(sources_mutex_);
  std::shared_ptr<PtxSource> source = sources_[hash].lock();
  if (!source) sources_[hash] = source = std::make_shared<PtxSource>(context_, image, hash);
  if (sources_.size() > sweep_sources_at_) {
    std::erase_if(sources_, [](const auto& entry) { return entry.second.expired(); });
    sweep_sources_at_ = 2 * sources_.size();
  }
  return source;
}

Profile Engine::configured_profile() const {
  Profile profile;
  for (const std::string& path : settings_.profiles) {
    try {
      const Profile more = read_profiles({path});
      profile.insert(profile.end(), more.begin(), more.end());
    } catch (const Error& error) {
      log().warn("ignoring a file of KPACK_PROFILE: ", error.what());
    }
  }
  return profile;
}

void Engine::show_progress() {
  if (settings_.progress == ProgressStyle::kOff && settings_.status_file.empty()) return;
  std::call_once(reporter_started_, [&] {
    const auto show = [this, printer = ProgressPrinter(settings_.progress)](const Progress& progress) mutable {
      const std::optional<Annotation> more = annotation();
      printer(progress, more);
      write_status(progress, more, false);
    };
    try {
      reporter_.emplace(std::shared_ptr<Tracker>(context_, &context_->tracker), show, Reporter::Ending::kWithReport);
    } catch (const Error& error) {
      log().warn("no progress is shown: ", error.what());
    }
  });
}

void Engine::annotate_progress(std::function<Annotation()> source) {
  const std::lock_guard lock(status_mutex_);
  annotator_ = std::move(source);
}

std::optional<Annotation> Engine::annotation() {
  std::unique_lock lock(status_mutex_);
  const std::function<Annotation()> source = annotator_;
  lock.unlock();
  return source ? std::optional(source()) : std::nullopt;
}

void Engine::announce_news() {
  Pool::Lock lock = Pool::get().lock();
  ++context_->tracker.news;
  Pool::get().announce_change(lock);
}

void Engine::write_status(const Progress& progress, const std::optional<Annotation>& annotation, bool is_last) {
  const std::lock_guard lock(status_mutex_);
  if (settings_.status_file.empty() || std::exchange(status_closed_, status_closed_ || is_last)) return;
  try {
    const std::string path = replace_all(settings_.status_file, "%p", cat(process_id()));
    make_directories(parent_path(path), Access::kDefault);
    replace_file(path, progress_json(progress, annotation) + '\n', Access::kDefault);
  } catch (const Error& error) {
    if (!std::exchange(status_failed_, true)) log().warn("no KPACK_STATUS_FILE: ", error.what());
  }
}

void Engine::close_status_file() { write_status(context_->tracker.progress(), annotation(), true); }

void Engine::warn_of_old_ptx(const Module& module, const Device& device, const Choice& choice) {
  const std::optional<std::string> warning = old_ptx_warning(module, device, choice);
  if (warning && !warned_of_old_ptx_.exchange(true)) log().warn(printable(module.name), ' ', *warning);
}

}  // namespace kpk
