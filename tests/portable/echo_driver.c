/* A libcuda.so.1 whose one hooked function shows what it was given. */
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

EXPORT int echo_marker = 1;

EXPORT int cuCtxGetCurrent(void** context) {
  *context = 0;
  return 3; /* Not initialised, so the adapter passes everything on. */
}

EXPORT int cuLibraryLoadData(intptr_t* out, const char* image, void* c, void* d, unsigned e, void* f, void* g,
                             unsigned h) {
  *out = image[0] + (intptr_t)c + (intptr_t)d + e + (intptr_t)f + (intptr_t)g + h;
  return 42;
}
