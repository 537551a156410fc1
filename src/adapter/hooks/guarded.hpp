#pragma once

#include "adapter/adapter.hpp"

namespace kpk::adapter {

/// What the program is told of the exception being handled.
inline CUresult result_for_current_error() {
  const Error error = current_error();
  if (error.driver_result() != 0) return static_cast<CUresult>(error.driver_result());
  if (error.kind() == ErrorKind::kOutOfMemory) return CUDA_ERROR_OUT_OF_MEMORY;
  Adapter::get().log().warn(error.what());
  return error.kind() == ErrorKind::kNoImage ? CUDA_ERROR_JIT_COMPILATION_DISABLED : CUDA_ERROR_UNKNOWN;
}

/// Runs the body of a hook. No exception may reach the program.
template <class Body>
CUresult caught(const Body& body) {
  try {
    return body();
  } catch (const std::exception&) {
    return result_for_current_error();
  }
}

/// The same for a body that takes the adapter, which this starts if need be.
template <class Body>
CUresult guarded(const Body& body) {
  return caught([&] { return body(Adapter::get()); });
}

}  // namespace kpk::adapter
