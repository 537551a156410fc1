// A status for scripts. docs/formats.md has the schema, and docs/observing.md the metrics.
#pragma once

#include "progress/status.hpp"

namespace kpk {

/// One line.
std::string status_json(const Status& status);

/// In Prometheus' text format.
std::string status_metrics(const Status& status);

}  // namespace kpk
