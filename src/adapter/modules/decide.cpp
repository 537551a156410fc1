#include "adapter/modules/decide.hpp"

#include <algorithm>

namespace kpk::adapter {
namespace {

/// Empty if kpack may serve it.
std::string reason_to_leave(const LoadRequest& request, const SharedChoice& shared, const std::vector<Device>& devices,
                            const ProcessEnvironment& environment) {
  if (!request.reason.empty()) return request.reason;
  if (request.is_piece) return "it is one piece of a device link (-rdc)";
  if (!request.pieces.empty() && shared.ptx == nullptr && shared.reason.empty())
    return "it needs a device link (-rdc), and not every piece has PTX for this GPU";
  if (request.target != 0 &&
      std::ranges::any_of(devices, [&](const Device& each) { return each.arch.number != request.target; }))
    return cat("it is loaded with CU_JIT_TARGET ", request.target, ", which is not the GPU's own");
  if (environment.unknown_function != nullptr)
    return cat("the program uses a newer ", environment.unknown_function, " than this kpack knows");
  if (environment.is_jit_forced) return "CUDA_FORCE_PTX_JIT asks for it; KPACK_POLICY=ptx does the same with kpack";
  return shared.reason;
}

/// A split module is empty until a kernel or a variable in it is looked up through the adapter. This says why one might
/// be found in another way, so that the module must be served whole. Null if it may be split.
const char* reason_to_serve_whole(Form form, Api api, uint64_t ptx_bytes, Splitting splitting,
                                  const ProcessEnvironment& environment) {
  // Below this a module compiles in a few seconds at most, so splitting would gain little for its risk.
  constexpr uint64_t kLargestSmallModule = uint64_t{512} << 10;
  if (splitting != Splitting::kAuto) return splitting == Splitting::kNever ? "KPACK_SPLIT is never" : nullptr;
  const Bypass bypass = environment.bypass();
  if (bypass == Bypass::kAlways || (bypass == Bypass::kIfLinked && form != Form::kWrapper))
    return "a library in front of the adapter may take look-ups past it";

  // The CUDA runtime looks up each kernel of a wrapper by the public calls. NVIDIA's libraries also load bare fatbins,
  // and may find their kernels by private ones. Such a library may be linked into the program, so the file that a
  // fatbin lies in does not show whose it is.
  const bool is_small = ptx_bytes <= kLargestSmallModule;
  const bool is_exposed = form == Form::kFatbin ? environment.has_private_access || (is_small && api == Api::kModule)
                                                : form == Form::kText && environment.has_private_access && is_small;
  return is_exposed ? "its kernels may be found without a public look-up" : nullptr;
}

}  // namespace

Decision decide(const LoadRequest& request, Api api, const std::vector<Device>& devices, const Settings& settings,
                const ProcessEnvironment& environment) {
  using enum Decision::Kind;
  if (request.is_inert) return {kPass};
  const SharedChoice shared = choose_for_all(request.module, devices, settings.rules);
  const std::string reason = reason_to_leave(request, shared, devices, environment);
  const bool is_forced = environment.is_jit_forced && std::ranges::any_of(request.module.images, &Image::is_ptx);
  const bool can_upgrade = shared.sass != nullptr && reason.empty();
  if (!shared.needs_compiler() && !is_forced && !can_upgrade && has_sass_for_all(request.module, devices))
    return {kPass};
  if (!reason.empty()) return {shared.is_mixed && reason == shared.reason ? kByKind : kLeave, reason};
  if (shared.ptx == nullptr) return {kNoRoute};
  const char* const whole =
      reason_to_serve_whole(request.form, api, shared.ptx->code.size, settings.splitting, environment);
  return whole != nullptr ? Decision{kWhole, whole, shared} : Decision{kSplit, "", shared};
}

bool would_serve_whole(const LoadRequest& request, const Image& ptx, Api api, const Settings& settings,
                       const ProcessEnvironment& environment) {
  return reason_to_serve_whole(request.form, api, ptx.code.size, settings.splitting, environment) != nullptr;
}

bool needs_compiler(const Decision& decision, const Module& module, const std::vector<Device>& devices) {
  if (decision.kind == Decision::Kind::kPass || decision.kind == Decision::Kind::kNoRoute) return false;
  const auto lacks_sass = [&](const Device& device) { return !may_have_sass(module, device); };
  return module.opaque_image() == nullptr || std::ranges::any_of(devices, lacks_sass);
}

}  // namespace kpk::adapter
