#include "loader/engine.hpp"

#include "package/pack.hpp"

namespace kpk {

Engine::Engine(Settings settings) : settings_(std::move(settings)) {
  const Log log(settings_.log_level, settings_.log_sink);
  for (const std::string& warning : settings_.warnings) log.warn(warning);
  if (settings_.cache_disabled) {
    settings_.cache = {};
  } else if (settings_.cache.directory.empty() && settings_.cache.seed_directories.empty()) {
    log.warn("there is no disk cache, because HOME is not set. Set KPACK_CACHE_DIR to keep compiled kernels");
  }
  context_ = std::make_shared<JobContext>(settings_.cache, settings_.budget, log);
}

ptx::Plan Engine::plan_for(const Image& image) {
  if (image.has_current_plan()) return plan_of(image);
  const CacheKey key = CacheKey::of({"plan", cat(ptx::kSplitterVersion), hash128(image.code.stored.view).hex()});
  if (const auto entry = context_->cache.find(key)) {
    try {
      return ptx::decode_plan(decode_entry(*entry));
    } catch (const Error& error) {
      log().warn("ignoring a cached plan: ", error.what());
    }
  }
  const Clock::time_point start = Clock::now();
  ptx::Plan plan = plan_of(image);
  context_->cache.store(key, encode_entry(key, ptx::encode_plan(plan), Clock::now() - start));
  return plan;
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
  if (settings_.progress == ProgressStyle::kOff) return;
  std::call_once(reporter_started_, [&] {
    reporter_.emplace(std::shared_ptr<Tracker>(context_, &context_->tracker), ProgressPrinter(settings_.progress),
                      Reporter::Ending::kWithReport);
  });
}

}  // namespace kpk
