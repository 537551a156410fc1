// From a name in a module that the adapter tracks to the driver's own handle, and back.
#pragma once

#include "adapter/handles.hpp"

namespace kpk::adapter {

// These compile and load the kernel's unit, and note its use. They throw, with the driver's result if there is one.

CUkernel load_real_kernel(const std::shared_ptr<TrackedModule>& module, const std::string& name, const Device& device);
CUfunction load_real_function(const std::shared_ptr<TrackedModule>& module, const std::string& name, CUcontext context);

// These load into the current context, and note no use. They throw too.

/// A kernel or a variable of a split module. Returns whether that has taken a unit, and not just its variables.
bool load_into_context(TrackedModule& module, const std::string& name, CUcontext context);
void load_proxy_into_context(const TrackedModule& library);

/// Where the GPUs need different images, the library that holds this one's code for the current GPU. Otherwise itself.
CUlibrary library_for_current_gpu(CUlibrary library);

/// A library's module in the current context.
CUmodule module_of(CUlibrary library);

/// Whether one CUkernel of the driver's can be launched in every context. The answer never changes.
bool has_one_real_kernel(TrackedModule& module, const std::string& name);

/// A function may also come from a graph node or a profiler's callback, where the driver has made it of a kernel with
/// no hook to see it. This finds that kernel.
HandleRecord record_of(CUfunction function);
HandleRecord record_of(CUkernel kernel);

}  // namespace kpk::adapter
