// Thrust's and CUB's algorithms, which are compiled into the program and so reach the GPU as PTX.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>
#include <thrust/unique.h>

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_reduce.cuh>

#include "digest.hpp"

constexpr int kCount = 1 << 20;
constexpr int kBins = 64;

struct Wave {
  __device__ float operator()(int i) const { return sinf(0.37F * static_cast<float>(i)); }
};
struct Scatter {
  __device__ unsigned operator()(unsigned i) const { return i * 2654435761U % 50021; }
};

template <class Value>
void print_digest(const char* name, const thrust::device_vector<Value>& values) {
  print_digest(name, values.data().get(), values.size() * sizeof(Value));
}

/// CUB's calls first say how much scratch memory they need.
template <class Call>
void with_scratch(const Call& call) {
  size_t size = 0;
  REQUIRE(call(nullptr, size));
  thrust::device_vector<char> scratch(size);
  REQUIRE(call(scratch.data().get(), size));
}

int main() {
  thrust::device_vector<float> values(kCount);
  thrust::device_vector<unsigned> keys(kCount);
  thrust::tabulate(values.begin(), values.end(), Wave());
  thrust::tabulate(keys.begin(), keys.end(), Scatter());
  print_digest("tabulate", values);

  thrust::device_vector<float> sum(1);
  with_scratch([&](void* scratch, size_t& size) {
    return cub::DeviceReduce::Sum(scratch, size, values.data().get(), sum.data().get(), kCount);
  });
  print_digest("reduce", sum);
  thrust::device_vector<int> bins(kBins);
  with_scratch([&](void* scratch, size_t& size) {
    return cub::DeviceHistogram::HistogramEven(scratch, size, values.data().get(), bins.data().get(), kBins + 1, -1.0F,
                                               1.0F, kCount);
  });
  print_digest("histogram", bins);

  thrust::stable_sort_by_key(keys.begin(), keys.end(), values.begin());
  print_digest("sort_by_key", values);
  keys.erase(thrust::unique(keys.begin(), keys.end()), keys.end());
  thrust::inclusive_scan(keys.begin(), keys.end(), keys.begin());
  print_digest("unique_and_scan", keys);
}
