__device__ int calls = 10;
__constant__ int factor = 2;

__device__ int scale(int x) {
  ++calls;
  return x * factor;
}
