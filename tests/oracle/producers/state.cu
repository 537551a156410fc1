// Every way for kernels to share something, with no header, so that any CUDA compiler takes it.
extern "C" __device__ int printf(const char* format, ...);

__device__ int total;
__device__ const char* const kTag = "tag";
__device__ int* total_address = &total;
__constant__ int table[4] = {11, 22, 33, 44};
__constant__ float scale;
extern __shared__ float dynamic_tile[];

namespace {
__device__ int hidden = 3;
__device__ int& temporary() {
  static int&& value = 5;
  return value;
}
__device__ __attribute__((noinline)) int depth(int n) { return n < 2 ? n : depth(n - 1) + depth(n - 2); }
__device__ __attribute__((noinline)) const char* who() { return __func__; }
__device__ __attribute__((noinline)) float swap_through_shared(float x, int i) {
  __shared__ float tile[64];
  tile[i] = x;
  return tile[63 - i];
}
}  // namespace

__global__ void add(int x) { total += x; }
__global__ void read_through_pointer(int* out) { *out = *total_address; }
__global__ void put_temporary(int x) { temporary() = x; }
__global__ void get_temporary(int* out) { *out = temporary() + hidden++; }
__global__ void publish_names(const char** slots) {
  slots[0] = kTag;
  slots[1] = who();
}
__global__ void compare_names(const char** slots, int* out) { *out = (slots[0] == kTag) + (slots[1] == who()); }
__global__ void look_up(int* out) { *out = table[*out]; }
__global__ void multiply(float* out) { *out *= scale; }

template <int Step>
__global__ void report(int x) {
  printf("%s: %d\n", x > Step ? "more" : "less", x);
}
template __global__ void report<1>(int);
template __global__ void report<2>(int);

template <int Step>
__global__ void mix(float* out, int i) {
  dynamic_tile[i] = swap_through_shared(*out, i);
  *out = dynamic_tile[Step] + static_cast<float>(depth(i) + "letters"[i]);
}
template __global__ void mix<1>(float*, int);
template __global__ void mix<2>(float*, int);
