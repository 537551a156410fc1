// A status for scripts. docs/reference.md has the schema and the metrics.
#pragma once

#include "progress/status.hpp"

namespace kpk {

/// One line.
std::string status_json(const Status& status);

/// In Prometheus' text format.
std::string status_metrics(const Status& status);

}  // namespace kpk
