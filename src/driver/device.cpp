#include "driver/device.hpp"

#include <algorithm>
#include <array>

#include "driver/driver.hpp"
#include "support/error.hpp"

namespace kpk {
namespace {

Device read_device(const Driver& cuda, int ordinal) {
  constexpr std::string_view kAction = "query a device";
  CUdevice device = 0;
  int major = 0;
  int minor = 0;
  std::array<char, 256> name{};
  cuda.check(cuda.cuDeviceGet(&device, ordinal), kAction);
  cuda.check(cuda.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device), kAction);
  cuda.check(cuda.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device), kAction);
  cuda.check(cuda.cuDeviceGetName(name.data(), static_cast<int>(name.size()) - 1, device), kAction);
  return {{static_cast<uint32_t>(major * 10 + minor)}, cuda.version, ordinal, name.data()};
}

std::vector<Device> read_devices() {
  const Driver& cuda = driver();
  int count = 0;
  cuda.check(cuda.cuDeviceGetCount(&count), "count the devices");
  std::vector<Device> devices;
  devices.reserve(static_cast<size_t>(count));
  for (int ordinal = 0; ordinal < count; ++ordinal) devices.push_back(read_device(cuda, ordinal));
  return devices;
}

/// A CUdevice is the device's ordinal.
std::optional<int> current_ordinal() {
  CUdevice device = 0;
  return driver().cuCtxGetDevice(&device) == CUDA_SUCCESS ? std::optional(device) : std::nullopt;
}

/// Never released, as in the CUDA runtime: that could destroy the program's memory with it.
CUcontext primary_context(int ordinal) {
  CUcontext context = nullptr;
  driver().check(driver().cuDevicePrimaryCtxRetain(&context, ordinal), cat("make a context on device ", ordinal));
  return context;
}

}  // namespace

std::string Device::describe() const {
  return ordinal >= 0 ? cat("device ", ordinal, " (", name, ", ", arch.sm_name(), ')') : arch.sm_name();
}

const std::vector<Device>& all_devices() {
  // Never destroyed: the program's static destructors may still look kernels up.
  static const auto* const devices = new std::vector<Device>(read_devices());
  return *devices;
}

const Device& find_device(int ordinal) {
  const std::vector<Device>& devices = all_devices();
  const auto index = static_cast<size_t>(ordinal >= 0 ? ordinal : current_ordinal().value_or(0));
  if (index >= devices.size()) {
    fail(ErrorKind::kNoDevice, "there is no device ", index, ": the driver shows ", count_of(devices.size(), "GPU"),
         ". Check CUDA_VISIBLE_DEVICES.");
  }
  return devices[index];
}

std::vector<Device> distinct_devices() {
  std::vector<Device> devices{find_device(0)};
  for (const Device& device : all_devices()) {
    if (std::ranges::count(devices, device.arch, &Device::arch) == 0) devices.push_back(device);
  }
  return devices;
}

bool has_gpu(Arch arch) {
  try {
    return std::ranges::count(all_devices(), Arch{arch.number}, &Device::arch) > 0;
  } catch (const Error&) {
    return false;
  }
}

CUcontext current_context() {
  CUcontext current = nullptr;
  driver().cuCtxGetCurrent(&current);
  return current;
}

CUcontext active_primary_context(int ordinal) {
  unsigned flags = 0;
  int active = 0;
  if (driver().cuDevicePrimaryCtxGetState(ordinal, &flags, &active) != CUDA_SUCCESS || active == 0) return nullptr;
  CUcontext context = primary_context(ordinal);
  driver().cuDevicePrimaryCtxRelease(ordinal);
  return context;
}

CUcontext owning_context() {
  void* green = nullptr;
  const auto get_green = driver().get_green_context;
  const bool is_green = get_green != nullptr && get_green(nullptr, &green) == CUDA_SUCCESS && green != nullptr;
  CUcontext primary = is_green ? active_primary_context(current_ordinal().value_or(0)) : nullptr;
  return primary != nullptr ? primary : current_context();
}

bool adopt_primary_context(int ordinal) {
  CUcontext current = nullptr;
  if (driver().cuCtxGetCurrent(&current) != CUDA_SUCCESS || current != nullptr) return false;
  return driver().cuCtxSetCurrent(primary_context(ordinal)) == CUDA_SUCCESS;
}

ScopedContext::ScopedContext(CUcontext context) {
  pushed_ = context != nullptr && context != current_context() && driver().cuCtxPushCurrent(context) == CUDA_SUCCESS;
}

ScopedContext::ScopedContext(int ordinal) {
  if (current_ordinal() == ordinal) return;
  driver().check(driver().cuCtxPushCurrent(primary_context(ordinal)), cat("use device ", ordinal));
  pushed_ = true;
}

ScopedContext::~ScopedContext() {
  CUcontext popped = nullptr;
  if (pushed_) driver().cuCtxPopCurrent(&popped);
}

ScopedRelaxedCapture::ScopedRelaxedCapture() : mode_(CU_STREAM_CAPTURE_MODE_RELAXED) { exchange(); }

ScopedRelaxedCapture::~ScopedRelaxedCapture() { exchange(); }

void ScopedRelaxedCapture::exchange() {
  auto mode = static_cast<CUstreamCaptureMode>(mode_);
  driver().cuThreadExchangeStreamCaptureMode(&mode);
  mode_ = mode;
}

}  // namespace kpk
