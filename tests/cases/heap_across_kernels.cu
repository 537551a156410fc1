// One kernel may use and free what another took from the device's heap.
#include "check.cuh"

__global__ void take(int** slot) {
  *slot = static_cast<int*>(malloc(sizeof(int)));
  **slot = 42;
}

__global__ void give_back(int** slot, int* out) {
  *out = **slot;
  free(*slot);
}

__global__ void unrelated(int* out, int x) { *out = 3 * x; }

int main() {
  int* out = device_zeros<int>(1);
  int** slot = device_zeros<int*>(1);
  unrelated<<<1, 1>>>(out, 11);
  EXPECT(read_back(out) == 33);
  take<<<1, 1>>>(slot);
  give_back<<<1, 1>>>(slot, out);
  EXPECT(read_back(out) == 42);
  std::puts("ok");
}
