#include "adapter/modules/decide.hpp"

#include <algorithm>
#include <set>

namespace kpk::adapter {
namespace {

/// Empty unless every device would move from the same SASS to the same PTX.
Verdict judge_upgrade(const Module& module, const std::vector<Device>& devices, const Rules& rules) {
  const Verdict verdict{choose_upgrade(module, devices[0], rules).image, choose_route(module, devices[0], rules).image,
                        devices};
  const auto agrees = [&](const Device& device) {
    return choose_upgrade(module, device, rules).image == verdict.ptx &&
           choose_route(module, device, rules).image == verdict.sass;
  };
  return verdict.ptx != nullptr && std::ranges::all_of(devices, agrees) ? verdict : Verdict();
}

/// Empty if kpack may serve it.
std::string reason_to_leave(const LoadRequest& request, const Verdict& verdict, const std::vector<Device>& devices,
                            const Surroundings& surroundings) {
  if (!request.reason.empty()) return request.reason;
  if (request.is_piece) return "it is one piece of a device link (-rdc)";
  if (!request.pieces.empty() && verdict.ptx == nullptr && verdict.reason.empty())
    return "it needs a device link (-rdc), and not every piece has PTX for this GPU";
  if (request.target != 0 &&
      std::ranges::any_of(devices, [&](const Device& each) { return each.arch.number != request.target; }))
    return cat("it is loaded with CU_JIT_TARGET ", request.target, ", which is not the GPU's own");
  if (surroundings.unknown_function != nullptr)
    return cat("the program uses a newer ", surroundings.unknown_function, " than this kpack knows");
  if (surroundings.is_jit_forced) return "CUDA_FORCE_PTX_JIT asks for it; KPACK_POLICY=ptx does the same with kpack";
  return verdict.reason;
}

/// A split module is empty until a kernel or a variable in it is looked up through the adapter. This says why one might
/// be found in another way, so that the module must be served whole. Null if it may be split.
const char* reason_to_serve_whole(Form form, Api api, uint64_t ptx_bytes, Splitting splitting,
                                  const Surroundings& surroundings) {
  // Below this a module compiles in a few seconds at most, so splitting would gain little for its risk.
  constexpr uint64_t kLargestSmallModule = uint64_t{512} << 10;
  if (splitting != Splitting::kAuto) return splitting == Splitting::kNever ? "KPACK_SPLIT is never" : nullptr;
  const Bypass bypass = surroundings.bypass();
  if (bypass == Bypass::kAlways || (bypass == Bypass::kIfLinked && form != Form::kWrapper))
    return "a library in front of the adapter may take look-ups past it";

  // The CUDA runtime looks up each kernel of a wrapper by the public calls. NVIDIA's libraries also load bare fatbins,
  // and may find their kernels by private ones. Such a library may be linked into the program, so the file that a
  // fatbin lies in does not show whose it is.
  const bool is_small = ptx_bytes <= kLargestSmallModule;
  const bool is_exposed = form == Form::kFatbin ? surroundings.has_private_access || (is_small && api == Api::kModule)
                                                : form == Form::kText && surroundings.has_private_access && is_small;
  return is_exposed ? "its kernels may be found without a public look-up" : nullptr;
}

}  // namespace

bool has_sass_for_all(const Module& module, const std::vector<Device>& devices) {
  return std::ranges::all_of(devices, [&](const Device& device) {
    const Route route = choose_route(module, device, {}).route;
    return route == Route::kExactSass || route == Route::kCompatibleSass;
  });
}

Verdict judge(const Module& module, const std::vector<Device>& devices, const Rules& rules) {
  if (const Image* const opaque = module.opaque_image()) return {.reason = "it holds " + describe_unreadable(*opaque)};
  Verdict verdict;
  std::set<const Image*> images;  // Null stands for any SASS.
  for (const Device& device : devices) {
    const Choice choice = choose_route(module, device, rules);
    if (choice.route == Route::kNone && choose_route(module, device, {}).compiles()) {
      return {.reason = cat("KPACK_COMPILER rules out the only compiler for ", device.arch.sm_name())};
    }
    // A GPU that nothing fits fails alone, as it would without kpack.
    if (choice.compiles()) {
      verdict.devices.push_back(device);
      images.insert(choice.image);
    } else if (choose_route(module, device, {}).route != Route::kNone) {
      images.insert(nullptr);
    }
  }
  if (images.size() > 1) {
    return {.reason = "this machine's GPUs need different images; choose one kind with CUDA_VISIBLE_DEVICES",
            .is_mixed = true};
  }
  if (!images.empty()) verdict.ptx = *images.begin();
  return verdict.ptx != nullptr ? verdict : judge_upgrade(module, devices, rules);
}

std::vector<Verdict> judge_each(const Module& module, const std::vector<Device>& devices, const Rules& rules) {
  std::vector<Verdict> verdicts{judge(module, devices, rules)};
  if (!verdicts[0].is_mixed) return verdicts;
  verdicts.clear();
  for (const Device& device : devices) verdicts.push_back(judge(module, {device}, rules));
  return verdicts;
}

Decision decide(const LoadRequest& request, Api api, const std::vector<Device>& devices, const Settings& settings,
                const Surroundings& surroundings) {
  using enum Decision::Way;
  if (request.is_inert) return {kPass};
  const Verdict verdict = judge(request.module, devices, settings.rules);
  const std::string reason = reason_to_leave(request, verdict, devices, surroundings);
  const bool is_forced = surroundings.is_jit_forced && std::ranges::any_of(request.module.images, &Image::is_ptx);
  const bool can_upgrade = verdict.sass != nullptr && reason.empty();
  if (!verdict.needs_compiler() && !is_forced && !can_upgrade && has_sass_for_all(request.module, devices))
    return {kPass};
  if (!reason.empty()) return {verdict.is_mixed && reason == verdict.reason ? kByKind : kLeave, reason};
  if (verdict.ptx == nullptr) return {kNoRoute};
  const char* const whole =
      reason_to_serve_whole(request.form, api, verdict.ptx->code.size, settings.splitting, surroundings);
  return whole != nullptr ? Decision{kWhole, whole, verdict} : Decision{kSplit, "", verdict};
}

bool needs_compiler(const Decision& decision, const Module& module, const std::vector<Device>& devices) {
  if (decision.way == Decision::Way::kPass || decision.way == Decision::Way::kNoRoute) return false;
  const auto lacks_sass = [&](const Device& device) { return !may_have_sass(module, device); };
  return module.opaque_image() == nullptr || std::ranges::any_of(devices, lacks_sass);
}

}  // namespace kpk::adapter
