__managed__ int finished;

static __global__ void finish(volatile int* flag, int value) {
  __threadfence_system();
  *flag = value;
}
void* keep_finish = reinterpret_cast<void*>(finish);
