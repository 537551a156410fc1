#include "driver/device.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/once.hpp"
#include "driver/driver.hpp"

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

/// Retains the context once for the life of the process, as the CUDA runtime does. The program may have its memory
/// there by the time that kpack is done with it.
CUcontext keep_primary_context(int ordinal) {
  constexpr size_t kMostDevices = 1024;
  static std::array<std::atomic<bool>, kMostDevices> is_kept{};
  const bool was_inactive = active_primary_context(ordinal) == nullptr;
  PrimaryContext context(ordinal);
  // A reset may have ended the earlier reference.
  if (!is_kept.at(ordinal).exchange(true) || was_inactive) context.keep();
  return context.get();
}

}  // namespace

std::string Device::describe() const {
  return ordinal >= 0 ? cat("device ", ordinal, " (", name, ", ", arch.sm_name(), ')') : arch.sm_name();
}

const std::vector<Device>& all_devices() {
  return make_once([] { return read_devices(); });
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

std::optional<int> current_ordinal() {
  CUdevice device = 0;  // It is the device's ordinal.
  return driver().cuCtxGetDevice(&device) == CUDA_SUCCESS ? std::optional(device) : std::nullopt;
}

bool has_chosen_device() {
  const auto is_used = [](const Device& device) { return active_primary_context(device.ordinal) != nullptr; };
  return all_devices().size() == 1 || current_context() != nullptr || std::ranges::any_of(all_devices(), is_used);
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
  return PrimaryContext(ordinal).get();
}

PrimaryContext::PrimaryContext(int ordinal) : ordinal_(ordinal) {
  driver().check(driver().cuDevicePrimaryCtxRetain(&context_, ordinal), cat("make a context on device ", ordinal));
}

PrimaryContext::~PrimaryContext() {
  if (needs_release_) driver().cuDevicePrimaryCtxRelease(ordinal_);
}

CUcontext owning_context() {
  CUcontext current = current_context();
  const auto get_green = driver().get_green_context;
  if (current == nullptr || get_green == nullptr) return current;
  CUcontext primary = active_primary_context(current_ordinal().value_or(0));
  if (primary == nullptr || primary == current) return current;
  // Only the legacy stream can tell, and asking it would end any capture of a blocking stream.
  CUstreamCaptureStatus status{};
  if (driver().cuStreamIsCapturing(nullptr, &status) != CUDA_SUCCESS) return current;
  void* green = nullptr;
  return get_green(nullptr, &green) == CUDA_SUCCESS && green != nullptr ? primary : current;
}

bool adopt_primary_context(int ordinal) {
  CUcontext current = nullptr;
  if (driver().cuCtxGetCurrent(&current) != CUDA_SUCCESS || current != nullptr) return false;
  return driver().cuCtxSetCurrent(keep_primary_context(ordinal)) == CUDA_SUCCESS;
}

ScopedContext::ScopedContext(CUcontext context) {
  pushed_ = context != nullptr && context != current_context() && driver().cuCtxPushCurrent(context) == CUDA_SUCCESS;
}

ScopedContext::ScopedContext(int ordinal) {
  if (current_ordinal() == ordinal) return;
  driver().check(driver().cuCtxPushCurrent(keep_primary_context(ordinal)), cat("use device ", ordinal));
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
