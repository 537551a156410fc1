// When the calls that take a function or a kernel are hooked. A program asks for them before it initialises CUDA, so
// this has to foresee whether it will be given deferred handles.
#pragma once

namespace kpk::adapter {

/// Whether `caller`, which asks for such a function, is to get the hook. Null stands for an export of the adapter's,
/// which can be redirected later.
bool intercepts_handles_for(const void* caller, bool may_be_cuda_11);

/// Somebody holds such a function of the driver's own.
void note_unhooked_function();

/// Whose calls must all be hooked before a deferred handle is given out.
enum class Listeners {
  kEveryone,
  kOldRuntimes,  ///< They keep their handles to themselves, and have been given the hooks.
};
/// Has the exports hooked too. False if a call could go past the hooks.
bool start_intercepting(Listeners listeners);

}  // namespace kpk::adapter
