// Like the toolkit's stub, which not every toolkit has: every function fails with 34 and writes nothing.
#include "driver/driver.hpp"

#define KPK_STRING(text) #text
#define KPK_DEFINE_STUB(name)                                                      \
  [[gnu::visibility("default")]] CUresult stub_##name() __asm__(KPK_STRING(name)); \
  CUresult stub_##name() { return CUDA_ERROR_STUB_LIBRARY; }
KPK_DRIVER_FUNCTIONS(KPK_DEFINE_STUB)
