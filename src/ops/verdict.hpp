// What happens when a program starts on a GPU, and what cures that.
#pragma once

#include "ops/estimate.hpp"
#include "ops/survey.hpp"

namespace kpk::ops {

/// For how many seconds the driver would compile.
struct Stall {
  double least = 0;
  double likely = 0;
  double most = 0;
};

struct Verdict {
  enum class Kind { kRunsAtOnce, kStalls, kCannotRun, kUnknown };

  Kind kind = Kind::kUnknown;
  std::string summary;              ///< In one line, as in "runs at once.", with the cure if there is one.
  std::optional<std::string> cure;  ///< A command, where one can do it.
  std::optional<Stall> driver_stall;
};

/// Code in a package is judged as kpack loads it, and any other as the driver does.
Verdict judge(const Survey& survey, const Device& device, const DeviceFlags& flags, const Settings& settings,
              const ColdStart& start);

/// Why the file cannot run on the kind of machine that the device is in, or nothing.
std::optional<std::string> why_not_host(const Survey::File& file, const Device& device, const DeviceFlags& flags);

/// The command that gives a module that the device would compile its SASS.
std::string cure_for(const Survey& survey, size_t module, const Device& device);

/// As explain_no_route(), with a remedy that suits how the module is stored.
std::string explain_gap(const Survey& survey, size_t module, const Device& device, const Rules& rules);

}  // namespace kpk::ops
