// Each kernel's name starts with how it waits: never, possibly, or for others. None is meant to be run.
#include <cuda/atomic>

#define KERNEL(name) extern "C" __global__ void name(int* flag, int* out, int count)

__device__ int gate;

static __device__ __noinline__ int peek(int* flag) { return *static_cast<volatile int*>(flag); }

static __device__ __noinline__ void wait_for(int* flag) {
  while (*static_cast<volatile int*>(flag) == 0) {
  }
}

KERNEL(never_plain_loop) {
  for (int i = 0; i < flag[0]; ++i) out[i] = count;
}

KERNEL(never_histogram) {
  for (int i = 0; i < count; ++i) atomicAdd(out + flag[i], 1);
}

KERNEL(never_one_volatile_read) { *out = *static_cast<volatile int*>(flag) + count; }

KERNEL(never_volatile_sum) {
  int sum = 0;
  for (int i = 0; i < count; ++i) sum += static_cast<volatile int*>(flag)[i];
  *out = sum;
}

KERNEL(never_compare_and_swap_retry) {
  int found = *out;
  int expected = 0;
  do {
    expected = found;
    found = atomicCAS(out, expected, expected * count + *flag);
  } while (found != expected);
}

KERNEL(never_spin_on_shared_memory) {
  __shared__ volatile int turn;
  turn = *flag;
  while (turn != count) {
  }
  *out = turn;
}

KERNEL(possibly_lock) {
  while (atomicCAS(flag, 0, 1) != 0) {
  }
  *out += count;
  atomicExch(flag, 0);
}

KERNEL(possibly_barrier_of_its_own_blocks) {
  atomicAdd(flag, 1);
  while (*static_cast<volatile int*>(flag) < count) {
  }
  *out = 1;
}

KERNEL(possibly_look_back) {
  volatile int* const tiles = flag;
  while (blockIdx.x > 0 && tiles[blockIdx.x - 1] == 0) {
  }
  tiles[blockIdx.x] = count;
  *out = 1;
}

KERNEL(possibly_work_queue) {
  for (int item = atomicAdd(flag, 1); item < count; item = atomicAdd(flag, 1)) out[item] = 1;
}

KERNEL(possibly_loop_in_a_callee) {
  wait_for(flag);
  *out = count;
}

KERNEL(others_volatile) {
  while (*static_cast<volatile int*>(flag) != count) {
  }
  *out = 1;
}

KERNEL(others_after_a_signal_of_its_own) {
  static_cast<volatile int*>(flag)[1] = 1;
  while (static_cast<volatile int*>(flag)[0] != count) {
  }
  *out = 1;
}

KERNEL(others_atomic_read) {
  while (atomicAdd(flag, 0) != count) __nanosleep(100);
  *out = 1;
}

KERNEL(others_atomic_ref) {
  const cuda::atomic_ref<int, cuda::thread_scope_system> shared(*flag);
  while (shared.load(cuda::memory_order_acquire) != count) {
  }
  *out = 1;
}

KERNEL(others_variable_with_a_time_limit) {
  const long long start = clock64();
  while (*static_cast<volatile int*>(&gate) == 0 && clock64() - start < count) {
  }
  *out = *flag;
}

KERNEL(others_poll_in_a_callee) {
  while (peek(flag) != count) {
  }
  *out = 1;
}
