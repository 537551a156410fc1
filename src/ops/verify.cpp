#include "ops/verify.hpp"

#include "loader/package.hpp"
#include "ops/judge.hpp"
#include "package/pack.hpp"

namespace kpk::ops {
namespace {

void check_image(const Image& image) {
  image.plan.verify();
  if (!image.is_known()) {
    image.code.verify();
  } else if (!image.is_ptx()) {
    read_cubin(image.code.read());
  } else if (const ptx::Plan plan = make_plan(image, image.read_ptx());
             image.has_current_plan() && plan != ptx::decode_plan(image.plan.read())) {
    fail(ErrorKind::kFormat, "its units do not match its PTX; build the package again");
  }
}

std::vector<Error> check_images(const Survey& survey, unsigned jobs, const Steps& steps) {
  const Contents& contents = survey.contents;
  std::vector<std::vector<Error>> by_module(contents.modules.size());
  steps.run("checking", by_module.size(), jobs, [&](size_t i) {
    const Module& module = contents.modules[i];
    for (const Image& image : module.images) {
      try {
        with_context(cat(printable(survey.label_of(i)), " (", image.name(), ')'), [&] { check_image(image); });
      } catch (const Error& error) {
        by_module[i].push_back(error);
      }
    }
  });
  std::vector<Error> errors;
  for (const std::vector<Error>& some : by_module) errors.insert(errors.end(), some.begin(), some.end());
  return errors;
}

/// Assembles the PTX that fits the device, even where SASS would be chosen: it is the fallback, and a
/// customer's GPU should not be the first to try it. Returns the number of units.
uint64_t assemble(const std::shared_ptr<Loader>& loader, const Survey& survey, const Device& device,
                  std::vector<Error>& errors) {
  Contents with_ptx;
  const std::vector<bool> is_for_others = survey.modules_for_other_gpus(device.arch);
  for (size_t i = 0; i < survey.places.size(); ++i) {
    const Module& module = survey.contents.modules[i];
    const Rules& rules = loader->settings().rules;
    const Choice fallback = choose_route(module, device, rules);
    if (fallback.route == Route::kPtx || (fallback.route == Route::kDriver && has_gpu(device.arch))) {
      with_ptx.modules.push_back(module);
    } else if (fallback.route == Route::kDriver) {
      errors.emplace_back(ErrorKind::kNoDevice,
                          cat("cannot assemble ", printable(module.name), " for ", device.describe(),
                              " here: ", explain_choice(module, device, rules), ". Verify it on such a GPU."));
    } else if (choose_route(module, device, rules.with(Policy::kAuto, rules.compiler)).route == Route::kNone &&
               !is_for_others[i]) {
      errors.emplace_back(ErrorKind::kNoImage,
                          explain_gap(survey, i, device, rules.with(Policy::kAuto, rules.compiler)));
    }
  }
  Package package(loader, std::move(with_ptx));
  const auto warmup = package.warm_up(package.select({.rest = Priority::kNeeded}, device));
  warmup->wait(Goal::kDone);
  for (const Error& error : warmup->errors(Goal::kDone)) errors.push_back(error);
  return all_work(warmup->progress()).total;
}

}  // namespace

VerifyResult verify(const VerifyOptions& options, Settings settings, const Steps& steps) {
  const std::vector<Device> devices = assumed_devices(options.device);
  settings.cache_disabled = true;
  settings.remote = {};
  settings.rules.policy = Policy::kPtx;
  const auto loader = std::make_shared<Loader>(settings);
  const Survey survey = survey_paths(options.paths, loader->log());

  VerifyResult result{.omissions = survey.omissions};
  for (const Module& module : survey.contents.modules) result.images += module.images.size();
  result.errors = check_images(survey, scans_at_once(survey.contents.modules, settings.budget), steps);
  if (result.errors.empty()) {
    for (const Device& device : devices)
      result.units = result.units.value_or(0) + assemble(loader, survey, device, result.errors);
  }
  loader->engine().end_reporting();
  return result;
}

}  // namespace kpk::ops
