// Lists what files hold: modules, images, units and kernels.
#pragma once

#include <map>

#include "binary/cubin.hpp"
#include "ops/survey.hpp"

namespace kpk::ops {

struct InspectOptions {
  Paths paths;
  DeviceFlags device;    ///< One at most.
  bool kernels = false;  ///< Find their resources too. With a device, that compiles what it would compile.
};

struct KernelReport {
  size_t unit = 0;  ///< From 1, within the module.
  std::vector<std::pair<Arch, KernelResources>> resources;
};

struct ModuleReport {
  std::optional<Route> route;  ///< Given a device.
  size_t unit_count = 0;
  std::map<std::string, KernelReport> kernels;
  std::vector<std::pair<size_t, std::string>> reasons;  ///< Why a unit is larger than one kernel.
};

/// The images of one name, such as sm_90, in all the modules.
struct ImageTotals {
  std::string name;
  size_t modules = 0;
  uint64_t bytes = 0;
  uint64_t stored_bytes = 0;
};

struct Inspection {
  Survey survey;
  std::optional<Device> device;
  std::vector<ModuleReport> modules;  ///< In the survey's order.
  std::vector<ImageTotals> images;
  uint64_t bytes = 0;  ///< Of the files.
  size_t kernel_count = 0;
  size_t unit_count = 0;
  size_t profile_size = 0;
};

Inspection inspect(const InspectOptions& options, Settings settings, const Steps& steps);

}  // namespace kpk::ops
