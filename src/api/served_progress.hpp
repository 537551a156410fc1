#pragma once

#include "progress/status.hpp"

namespace kpk {

/// The adapter's part of kpk_prepare(). Empty if the process has no adapter.
std::optional<Status> prepare_adapter();

}  // namespace kpk
