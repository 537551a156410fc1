#pragma once

// Every driver function that the adapter stands in front of: the symbol, the name that cuGetProcAddress knows it
// by, and the first CUDA version in which that name means this symbol. No launch is among them.
#define KPK_HOOKS(X) KPK_START_HOOKS(X) KPK_CODE_HOOKS(X) KPK_LINK_HOOKS(X)

// Those that start the driver, or make or end a context.
#define KPK_START_HOOKS(X)                                          \
  X(cuInit, cuInit, 2000)                                           \
  X(cuGetProcAddress, cuGetProcAddress, 11030)                      \
  X(cuGetProcAddress_v2, cuGetProcAddress, 12000)                   \
  X(cuCtxCreate_v2, cuCtxCreate, 3020)                              \
  X(cuCtxCreate_v3, cuCtxCreate, 11040)                             \
  X(cuCtxCreate_v4, cuCtxCreate, 12050)                             \
  X(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, 7000)       \
  X(cuCtxDestroy_v2, cuCtxDestroy, 4000)                            \
  X(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease, 7000)     \
  X(cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease, 11000) \
  X(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset, 7000)         \
  X(cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxReset, 11000)

#define KPK_LINK_HOOKS(X)                  \
  X(cuLinkCreate_v2, cuLinkCreate, 6050)   \
  X(cuLinkAddData_v2, cuLinkAddData, 6050) \
  X(cuLinkAddFile_v2, cuLinkAddFile, 6050) \
  X(cuLinkDestroy, cuLinkDestroy, 5050)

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

// All the others that take or give a function, a kernel or node parameters. They are hooked only in a process that may
// be given deferred handles. The last column is the hook's kind, in handle_hooks.cpp.
// clang-format off
#define KPK_HANDLE_HOOKS(X) \
  X(cuLaunchKernel, cuLaunchKernel, 4000, Launch<void**, void**>) \
  X(cuLaunchKernel_ptsz, cuLaunchKernel, 7000, Launch<void**, void**>) \
  X(cuLaunchKernelEx, cuLaunchKernelEx, 11060, Run<const CUlaunchConfig*, CUfunction, void**, void**>) \
  X(cuLaunchKernelEx_ptsz, cuLaunchKernelEx, 11060, Run<const CUlaunchConfig*, CUfunction, void**, void**>) \
  X(cuLaunchCooperativeKernel, cuLaunchCooperativeKernel, 9000, Launch<void**>) \
  X(cuLaunchCooperativeKernel_ptsz, cuLaunchCooperativeKernel, 9000, Launch<void**>) \
  X(cuLaunchCooperativeKernelMultiDevice, cuLaunchCooperativeKernelMultiDevice, 9000, LaunchOnMany) \
  X(cuLaunch, cuLaunch, 2000, Run<CUfunction>) \
  X(cuLaunchGrid, cuLaunchGrid, 2000, Run<CUfunction, int, int>) \
  X(cuLaunchGridAsync, cuLaunchGridAsync, 2000, Run<CUfunction, int, int, CUstream>) \
  X(cuFuncSetBlockShape, cuFuncSetBlockShape, 2000, Use<CUfunction, int, int, int>) \
  X(cuFuncSetSharedSize, cuFuncSetSharedSize, 2000, Use<CUfunction, unsigned>) \
  X(cuFuncSetSharedMemConfig, cuFuncSetSharedMemConfig, 4020, Use<CUfunction, int>) \
  X(cuParamSetSize, cuParamSetSize, 2000, Use<CUfunction, unsigned>) \
  X(cuParamSeti, cuParamSeti, 2000, Use<CUfunction, int, unsigned>) \
  X(cuParamSetf, cuParamSetf, 2000, Use<CUfunction, int, float>) \
  X(cuParamSetv, cuParamSetv, 2000, Use<CUfunction, int, void*, unsigned>) \
  X(cuParamSetTexRef, cuParamSetTexRef, 2000, Use<CUfunction, int, CUtexref>) \
  X(cuFuncGetAttribute, cuFuncGetAttribute, 2020, Use<int*, int, CUfunction>) \
  X(cuFuncGetParamInfo, cuFuncGetParamInfo, 12040, Use<CUfunction, size_t, size_t*, size_t*>) \
  X(cuFuncGetParamCount, cuFuncGetParamCount, 13020, Use<CUfunction, size_t*>) \
  X(cuFuncIsLoaded, cuFuncIsLoaded, 12040, Use<int*, CUfunction>) \
  X(cuFuncLoad, cuFuncLoad, 12040, Use<CUfunction>) \
  X(cuFuncSetAttribute, cuFuncSetAttribute, 9000, SetFunctionAttribute) \
  X(cuFuncSetCacheConfig, cuFuncSetCacheConfig, 3000, SetFunctionCache) \
  X(cuKernelGetAttribute, cuKernelGetAttribute, 12000, GetKernelAttribute) \
  X(cuKernelGetParamInfo, cuKernelGetParamInfo, 12040, Use<CUkernel, size_t, size_t*, size_t*>) \
  X(cuKernelGetParamCount, cuKernelGetParamCount, 13020, Use<CUkernel, size_t*>) \
  X(cuKernelSetAttribute, cuKernelSetAttribute, 12000, SetKernelAttribute) \
  X(cuKernelSetCacheConfig, cuKernelSetCacheConfig, 12000, SetKernelCache) \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050, \
    Use<int*, CUfunction, int, size_t>) \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 7000, \
    Use<int*, CUfunction, int, size_t, unsigned>) \
  X(cuOccupancyMaxPotentialBlockSize, cuOccupancyMaxPotentialBlockSize, 6050, \
    Use<int*, int*, CUfunction, void*, size_t, int>) \
  X(cuOccupancyMaxPotentialBlockSizeWithFlags, cuOccupancyMaxPotentialBlockSizeWithFlags, 7000, \
    Use<int*, int*, CUfunction, void*, size_t, int, unsigned>) \
  X(cuOccupancyAvailableDynamicSMemPerBlock, cuOccupancyAvailableDynamicSMemPerBlock, 10020, \
    Use<size_t*, CUfunction, int, int>) \
  X(cuOccupancyMaxPotentialClusterSize, cuOccupancyMaxPotentialClusterSize, 11070, \
    Use<int*, CUfunction, const CUlaunchConfig*>) \
  X(cuOccupancyMaxActiveClusters, cuOccupancyMaxActiveClusters, 11070, Use<int*, CUfunction, const CUlaunchConfig*>) \
  X(cuGraphAddKernelNode, cuGraphAddKernelNode, 10000, Use<void*, CUgraph, void*, size_t, const OldKernelNode*>) \
  X(cuGraphAddKernelNode_v2, cuGraphAddKernelNode, 12000, Use<void*, CUgraph, void*, size_t, const KernelNode*>) \
  X(cuGraphKernelNodeSetParams, cuGraphKernelNodeSetParams, 10000, Use<CUgraphNode, const OldKernelNode*>) \
  X(cuGraphKernelNodeSetParams_v2, cuGraphKernelNodeSetParams, 12000, Use<CUgraphNode, const KernelNode*>) \
  X(cuGraphExecKernelNodeSetParams, cuGraphExecKernelNodeSetParams, 10010, \
    Use<CUgraphExec, CUgraphNode, const OldKernelNode*>) \
  X(cuGraphExecKernelNodeSetParams_v2, cuGraphExecKernelNodeSetParams, 12000, \
    Use<CUgraphExec, CUgraphNode, const KernelNode*>) \
  X(cuGraphKernelNodeGetParams, cuGraphKernelNodeGetParams, 10000, GetNode<OldKernelNode>) \
  X(cuGraphKernelNodeGetParams_v2, cuGraphKernelNodeGetParams, 12000, GetNode<KernelNode>) \
  X(cuGraphAddNode, cuGraphAddNode, 12020, Use<void*, CUgraph, void*, size_t, const AnyNode*>) \
  X(cuGraphAddNode_v2, cuGraphAddNode, 12030, Use<void*, CUgraph, void*, void*, size_t, const AnyNode*>) \
  X(cuGraphAddNode_v3, cuGraphAddNode, 13040, Use<void*, CUgraph, void*, void*, size_t, const AnyNode*>) \
  X(cuGraphNodeSetParams, cuGraphNodeSetParams, 12020, Use<CUgraphNode, const AnyNode*>) \
  X(cuGraphNodeSetParams_v2, cuGraphNodeSetParams, 13040, Use<CUgraphNode, const AnyNode*>) \
  X(cuGraphExecNodeSetParams, cuGraphExecNodeSetParams, 12020, Use<CUgraphExec, CUgraphNode, const AnyNode*>) \
  X(cuGraphNodeGetParams, cuGraphNodeGetParams, 13020, GetNode<AnyNode>)
// clang-format on

// The adapter notes that somebody has asked for the driver's private tables, and gives them the driver's own function.
// clang-format off
#define KPK_WATCHED(X) \
  X(cuGetExportTable, cuGetExportTable, 3000)
// clang-format on
