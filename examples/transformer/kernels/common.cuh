#pragma once

#include <cuda_fp16.h>

constexpr int kWarp = 32;

/// Gives every lane the result of `combine` over the warp.
template <class Combine>
__device__ float across_warp(float value, Combine combine) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
  }
  return value;
}

__device__ inline float warp_sum(float value) {
  return across_warp(value, [](float a, float b) { return a + b; });
}

// A kernel template yields code only for the instances that are named. An inference library names one for
// every shape and weight type that it supports, and a run uses a handful.
#define FOR_EACH_WEIGHT(X, ...) X(float, __VA_ARGS__) X(half, __VA_ARGS__) X(signed char, __VA_ARGS__)
