// A device link whose kernels all share variables. Each is compiled by itself, and must still see the one copy.
#include "../check.cuh"
#include "shared.cuh"

__global__ void read_square(int* out) { *out = *pointer_into_squares + squares[1] + large[7]; }
__global__ void write_square(int value) { squares[2] = large[7] = value; }
__global__ void take_count(int* out) { *out = count(); }
__global__ void scale(int* out) { *out = factor * counter; }
__global__ void never_launched(int* out) { *out = squares[3] + count(); }

namespace {

template <class T>
T value_of(const T& variable) {
  T value{};
  CHECK(cudaMemcpyFromSymbol(&value, variable, sizeof value));
  return value;
}

void check_plain_variables(int* out) {
  read_square<<<1, 1>>>(out);
  EXPECT(read_back(out) == 5);
  write_square<<<1, 1>>>(20);
  read_square<<<1, 1>>>(out);
  EXPECT(read_back(out) == 41);
  take_count<<<1, 1>>>(out);
  EXPECT(read_back(out) == 100 && value_of(counter) == 101);
}

void check_constant(int* out) {
  const int three = 3;
  EXPECT(value_of(factor) == 2);
  CHECK(cudaMemcpyToSymbol(factor, &three, sizeof three));
  scale<<<1, 1>>>(out);
  EXPECT(read_back(out) == 3 * value_of(counter));
}

/// The table's kernel is first launched while a graph is captured, or else after the host has read the table.
void check_table(int* out, bool is_kernel_first) {
  if (is_kernel_first) {
    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t ready = nullptr;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    apply<<<1, 1, 0, stream>>>(out, 0);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
    CHECK(cudaGraphLaunch(ready, stream));
    EXPECT(read_back(out) == 1009);
  }
  Operation both[2] = {};
  CHECK(cudaMemcpyFromSymbol(static_cast<void*>(both), operations, sizeof both));
  EXPECT(both[0] != both[1]);
  CHECK(cudaMemcpyToSymbol(operations, static_cast<void*>(&both[1]), sizeof both[1]));
  apply<<<1, 1>>>(out, 0);
  EXPECT(read_back(out) == 1101 && value_of(counter) == 102);
}

}  // namespace

int main() {
  for (const bool is_kernel_first : {true, false}) {
    int* out = device_zeros<int>(1);
    check_plain_variables(out);
    check_table(out, is_kernel_first);
    check_constant(out);
    CHECK(cudaDeviceReset());
  }
  for (const auto kernel : {read_square, take_count, scale}) {
    cudaFuncAttributes attributes{};
    CHECK(cudaFuncGetAttributes(&attributes, kernel));
    std::printf("%zu shared, %zu local\n", attributes.sharedSizeBytes, attributes.localSizeBytes);
  }
  std::puts("ok");
}
