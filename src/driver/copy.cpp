#include "driver/copy.hpp"

#include <memory>

#include "driver/device.hpp"

namespace kpk {

void copy_on_device(std::span<const DeviceCopy> copies) {
  if (copies.empty()) return;
  const Driver& cuda = driver();
  const ScopedRelaxedCapture relaxed;
  CUstream stream = nullptr;
  cuda.check(cuda.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "make a stream");
  const std::unique_ptr<CUstream_st, decltype(cuda.cuStreamDestroy)> owner(stream, cuda.cuStreamDestroy);
  for (const DeviceCopy& copy : copies)
    cuda.check(cuda.cuMemcpyDtoDAsync(copy.to, copy.from, copy.bytes, stream), "copy a variable");
  cuda.check(cuda.cuStreamSynchronize(stream), "copy a variable");
}

}  // namespace kpk
