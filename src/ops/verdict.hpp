// What happens when a program starts on a GPU, in one line.
#pragma once

#include "ops/estimate.hpp"
#include "ops/survey.hpp"
#include "output.hpp"

namespace kpk::tool {

struct Verdict {
  std::string line;
  Json json;
};

/// `subject` names the paths. Code in a package is judged as kpack loads it, and any other as the driver does.
Verdict judge(const Survey& survey, const std::string& subject, const Device& device, const DeviceFlags& flags,
              const Settings& settings, const ColdStart& start);

/// Why the file cannot run on the kind of machine that the device is in, or nothing.
std::optional<std::string> why_not_host(const Survey::File& file, const Device& device, const DeviceFlags& flags);

/// The command that gives a module that the device would compile its SASS.
std::string cure_for(const Survey& survey, size_t module, const Device& device);

/// As explain_no_route(), with a remedy that suits how the module is stored.
std::string explain_gap(const Survey& survey, size_t module, const Device& device, const Rules& rules);

}  // namespace kpk::tool
