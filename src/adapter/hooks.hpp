#pragma once

namespace kpk::adapter {

/// What a program is to call in place of the driver's `function`, whose symbol is given: the hook, or the function
/// itself if there is none. It starts nothing.
void* hook_for(const char* symbol, void* function);

}  // namespace kpk::adapter
