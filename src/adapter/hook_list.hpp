#pragma once

// Every driver function that the adapter stands in front of: the symbol, the name that cuGetProcAddress knows it
// by, and the first CUDA version in which that name means this symbol. No launch is among them.
#define KPK_HOOKS(X)                                                \
  X(cuInit, cuInit, 2000)                                           \
  X(cuGetProcAddress, cuGetProcAddress, 11030)                      \
  X(cuGetProcAddress_v2, cuGetProcAddress, 12000)                   \
  X(cuCtxDestroy_v2, cuCtxDestroy, 4000)                            \
  X(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease, 7000)     \
  X(cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease, 11000) \
  X(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset, 7000)         \
  X(cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxReset, 11000)     \
  KPK_CODE_HOOKS(X)

// Those that make or take a library, a module or a kernel.
#define KPK_CODE_HOOKS(X)                                            \
  X(cuLibraryLoadData, cuLibraryLoadData, 12000)                     \
  X(cuLibraryLoadFromFile, cuLibraryLoadFromFile, 12000)             \
  X(cuLibraryUnload, cuLibraryUnload, 12000)                         \
  X(cuLibraryGetKernel, cuLibraryGetKernel, 12000)                   \
  X(cuLibraryGetKernelCount, cuLibraryGetKernelCount, 12040)         \
  X(cuLibraryEnumerateKernels, cuLibraryEnumerateKernels, 12040)     \
  X(cuLibraryGetModule, cuLibraryGetModule, 12000)                   \
  X(cuLibraryGetGlobal, cuLibraryGetGlobal, 12000)                   \
  X(cuLibraryGetManaged, cuLibraryGetManaged, 12000)                 \
  X(cuLibraryGetUnifiedFunction, cuLibraryGetUnifiedFunction, 12000) \
  X(cuKernelGetFunction, cuKernelGetFunction, 12000)                 \
  X(cuKernelGetLibrary, cuKernelGetLibrary, 12050)                   \
  X(cuKernelGetName, cuKernelGetName, 12030)                         \
  X(cuModuleLoad, cuModuleLoad, 2000)                                \
  X(cuModuleLoadData, cuModuleLoadData, 2000)                        \
  X(cuModuleLoadDataEx, cuModuleLoadDataEx, 2010)                    \
  X(cuModuleLoadFatBinary, cuModuleLoadFatBinary, 2000)              \
  X(cuModuleUnload, cuModuleUnload, 2000)                            \
  X(cuModuleGetFunction, cuModuleGetFunction, 2000)                  \
  X(cuModuleGetFunctionCount, cuModuleGetFunctionCount, 12040)       \
  X(cuModuleEnumerateFunctions, cuModuleEnumerateFunctions, 12040)   \
  X(cuModuleGetGlobal_v2, cuModuleGetGlobal, 3020)                   \
  X(cuModuleGetTexRef, cuModuleGetTexRef, 2000)                      \
  X(cuModuleGetSurfRef, cuModuleGetSurfRef, 3000)                    \
  X(cuFuncGetModule, cuFuncGetModule, 11000)                         \
  X(cuFuncGetName, cuFuncGetName, 12030)

// The adapter notes that somebody has asked for the driver's private tables, and gives them the driver's own function.
// clang-format off
#define KPK_WATCHED(X) \
  X(cuGetExportTable, cuGetExportTable, 3000)
// clang-format on
