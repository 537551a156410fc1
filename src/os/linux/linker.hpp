// What the adapter needs of the dynamic linker.
#pragma once

#include <link.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "os/shared_library.hpp"

namespace kpk {

/// What a program that links `symbol` calls, or null.
void* find_linked(const char* symbol);
/// The same among the libraries behind the adapter. Null too if there is no adapter.
void* find_linked_behind_adapter(const char* symbol);

/// Whether the adapter stands in front of this function in every process, and not only beside deferred handles.
bool adapter_always_hooks(const char* symbol);
/// Whether `address` is in libkpack_adapter.so, or in the library that holds its hooks.
bool is_part_of_adapter(const void* address);

// These do not wait for a dlopen that is running constructors, which may be waiting for a compile.

/// Stops when `visit` returns true. Meanwhile no object is added to the list or taken off it.
void visit_objects(const std::function<bool(const dl_phdr_info&)>& visit);
std::vector<LoadedObject> loaded_objects();

/// Whether `address` is in a library that LD_PRELOAD or /etc/ld.so.preload has brought into the process.
bool is_preloaded(const void* address);

/// Calls `action` if the bytes are writable data of a loaded object, which cannot be unloaded meanwhile.
bool with_writable_data(uintptr_t address, size_t size, const std::function<void()>& action);

/// Grows whenever an object is loaded.
uint64_t loads_so_far();
/// Grows whenever one is unloaded.
uint64_t unloads_so_far();

/// Whether the object at `base` is linked with a library of this file name.
bool is_linked_with(uintptr_t base, const char* file_name);

/// Whether the process has opened the adapter itself, and bound its libraries' imports to it.
bool adapter_is_bound_late();
/// Whether libkpack_adapter.so is loaded, and either early enough or bound so as to see the program's look-ups.
bool adapter_is_in_front();

}  // namespace kpk
