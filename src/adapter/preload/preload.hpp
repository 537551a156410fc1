// What the files of libkpack_adapter.so share.
#pragma once

#include "os/linux/import_slots.hpp"

namespace kpk::preload {

/// The C library's dlsym, with RTLD_NEXT counted from this library.
void* libc_dlsym(void* handle, const char* symbol);
/// A function of libkpack's, which this opens. Null, after one warning, if it cannot be.
void* engine_function(const char* symbol);

/// It calls no library unless the name starts with "nvrtc".
bool is_nvrtc_function(const char* symbol);
/// What a program is to call in place of `function`, which it has found under such a name.
void* nvrtc_hook_for(const char* symbol, void* function);
/// It does nothing unless the slot is for such a function.
void hook_nvrtc_import(const ImportSlot& slot);

}  // namespace kpk::preload
