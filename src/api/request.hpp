#pragma once

// The arguments of a warm-up.

#include "api/boundary.hpp"

namespace kpk {

/// Null gives the defaults.
kpk_request read_request(const kpk_request* request);

/// `usual` is the profile that applies unless kernels are named.
Request to_request(const kpk_request& given, const Profile& usual);

/// Empty for a null callback.
Warmup::Listener listener_for(kpk_progress_callback callback, void* user_data);

}  // namespace kpk
