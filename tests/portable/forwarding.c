/* The adapter's entry points are written in assembly for each processor. */
#include <dlfcn.h>
#include <stdint.h>

typedef int Load(intptr_t*, const char*, void*, void*, unsigned, void*, void*, unsigned);
extern Load cuLibraryLoadData;
extern int echo_marker;

static int echoes(Load* load) {
  intptr_t sum = 0;
  return load(&sum, "\1", (void*)2, (void*)4, 8, (void*)16, (void*)32, 64) == 42 && sum == 127;
}

int main(void) {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  Load* hook = 0;
  Load* original = 0;
  *(void**)&hook = dlsym(driver, "cuLibraryLoadData");
  void* (*unhooked)(void*, const char*) = 0;
  *(void**)&unhooked = dlsym(dlopen(0, RTLD_NOW), "kpk_unhooked_dlsym");
  *(void**)&original = unhooked(driver, "cuLibraryLoadData");
  return echo_marker && echoes(cuLibraryLoadData) && echoes(hook) && hook != original && dlsym(driver, "echo_marker")
             ? 0
             : 1;
}
