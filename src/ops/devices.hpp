// The GPUs that an operation is for.
#pragma once

#include "select/route.hpp"

namespace kpk::ops {

/// --device and --driver, as they were typed.
struct DeviceFlags {
  std::string devices;
  std::string driver;
};

struct Gpu {
  Device device;
  std::string name;    ///< As the user wrote it, or as the driver reports it.
  std::string driver;  ///< As the user wrote it, or empty.
  bool needs_arm_host = false;
  /// It is one of "all" or of a generation, so code that was never meant for it is no fault.
  bool is_implied = false;
};

/// Those that the flags name, as in "H100,sm_86@550,Ada" or "all". `rules` has the compilers that "all" goes by.
std::vector<Gpu> named_gpus(const DeviceFlags& flags, const Rules& rules = {});
/// Those, or else one GPU of this machine for each architecture that it has.
std::vector<Gpu> named_or_local_gpus(const DeviceFlags& flags, const Rules& rules);

/// Where code is made for several GPUs, --driver is the oldest. This gives a GPU that came later its first driver.
void raise_drivers(std::vector<Gpu>& gpus);

std::vector<Device> devices_of(const std::vector<Gpu>& gpus);
inline std::vector<Device> assumed_devices(const DeviceFlags& flags) { return devices_of(named_gpus(flags)); }

/// Older drivers refuse a module whose image is in zstd.
constexpr uint32_t kFirstDriverWithZstd = 1204;

inline bool driver_decodes(Encoding encoding, const Device& device) {
  return encoding != Encoding::kZstd || device.driver_version == 0 || device.driver_version >= kFirstDriverWithZstd;
}

/// PTX that fits every GPU, for asking which compiler a GPU would get.
const Image& oldest_ptx();

}  // namespace kpk::ops
