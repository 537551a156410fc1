#include "ops/embed.hpp"

#include <algorithm>

#include "ops/cache.hpp"
#include "ops/retarget_input.hpp"
#include "ops/shared_libraries.hpp"
#include "ops/shell.hpp"
#include "ops/staging.hpp"
#include "ops/warm_plan.hpp"
#include "os/files.hpp"
#include "recipes/recording.hpp"
#include "rewrite/elf_section.hpp"
#include "store/export.hpp"

namespace kpk::ops {
namespace {

[[noreturn]] void fail_for_profile(const EmbedOptions& options, std::string_view cause) {
  const std::string& file = options.paths.names[0];
  const std::string& profile = options.profiles[0];
  const bool can_start = is_program(map_file(file).view);
  fail(ErrorKind::kNotFound, cause, ". Record it again with a typical run",
       can_start ? "" : " of a program that uses it", ":\n  rm -f ", shell_path(profile), ' ',
       shell_path(recording_beside(profile)), " && kpack run --record ", shell_path(profile), " -- ",
       can_start ? shell_path(absolute_path(file)) : "PROGRAM");
}

void require_fitting_profile(const EmbedOptions& options, const WarmOptions& wanted, const Settings& settings,
                             const Steps& steps) {
  for (const std::string& path : options.profiles) {
    if (!file_status(path)) fail_for_profile(options, cat("there is no profile ", printable(path)));
  }
  const WarmPlan plan(wanted, settings, steps, WarmPlan::Gpus::kNamedOnly);
  if (!plan.survey().omissions.unread.empty()) throw Error(plan.survey().omissions.unread[0]);
  if (plan.profile().empty() && plan.calls().empty()) fail_for_profile(options, "the profile is empty");
  if (plan.stale_names > 0) {
    fail_for_profile(options, cat("the profile no longer fits ", printable(options.paths.names[0]), ": it has ",
                                  count_of(plan.stale_names, "stale name")));
  }
}

/// Compiles through the cache, so that the next build need not, and takes from that just what a start uses.
std::string export_of(WarmOptions wanted, Settings settings, const Steps& steps, EmbedResult& result) {
  const TemporaryDirectory folder;
  for (const bool is_seed : {false, true}) {
    if (wanted.device.devices.empty() || (!is_seed && settings.cache_disabled)) continue;
    wanted.seed = is_seed ? folder.path() + "/seed" : "";
    wanted.from_cache = is_seed;
    const WarmResult warmed = warm(wanted, settings, steps);
    if (!warmed.errors.empty()) throw Error(warmed.errors[0]);
    result.units = warmed.counts.total;
    settings.log_level = LogLevel::kOff;  // It would say the same again.
    settings.progress = ProgressStyle::kOff;
  }
  DiskStore seed({folder.path() + "/seed", true}, Log());
  export_entries(seed, folder.path() + "/export");
  return read_file(folder.path() + "/export");
}

}  // namespace

EmbedResult embed(const EmbedOptions& options, const Settings& settings, const Steps& steps) {
  const std::string path = real_path(options.paths.names[0]);
  const SharedBytes file = map_replaceable_file(path);
  if (!links_adapter(file.view)) {
    fail(ErrorKind::kInvalidArgument, printable(options.paths.names[0]),
         " does not link the adapter, which would use what is embedded. ",
         "Link it with: $(pkg-config --libs kpack-adapter)");
  }
  const WarmOptions wanted{.paths = options.paths, .device = options.device, .profiles = options.profiles};
  require_fitting_profile(options, wanted, settings, steps);

  const Profile profile = read_profiles(options.profiles);
  EmbedResult result{.names = profile.size()};
  const std::string seed = encode_embedded_seed({format_profile(profile), export_of(wanted, settings, steps, result)});
  result.bytes = seed.size();
  Staging staging(path);
  write_file(staging.path(),
             with_context(printable(path), [&] { return with_section(file, kEmbeddedSeedSection, {seed}); }));
  copy_attributes(path, staging.path(), Times::kLeave);
  staging.publish();
  return result;
}

}  // namespace kpk::ops
