#include "adapter/serving.hpp"

namespace kpk::adapter {

const char* reason_to_serve_whole(const Circumstances& circumstances) {
  // Below this a module compiles in a few seconds at most, so splitting would gain little for its risk.
  constexpr uint64_t kLargestSmallModule = uint64_t{512} << 10;
  const auto& [form, api, ptx_bytes, has_private_access, bypass, splitting] = circumstances;
  if (splitting != Splitting::kAuto) return splitting == Splitting::kNever ? "KPACK_SPLIT is never" : nullptr;
  if (bypass == Bypass::kAlways || (bypass == Bypass::kIfLinked && form != Form::kWrapper))
    return "a library in front of the adapter may take look-ups past it";

  // The CUDA runtime looks up each kernel of a wrapper by the public calls. NVIDIA's libraries also load bare fatbins,
  // and may find their kernels by private ones. Such a library may be linked into the program, so its file tells
  // nothing.
  const bool is_small = ptx_bytes <= kLargestSmallModule;
  const bool is_exposed = form == Form::kFatbin ? has_private_access || (is_small && api == Api::kModule)
                                                : form == Form::kText && has_private_access && is_small;
  return is_exposed ? "its kernels may be found without a public look-up" : nullptr;
}

}  // namespace kpk::adapter
