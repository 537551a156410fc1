#include "os/linux/linker.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <exception>
#include <functional>
#include <span>

#include "base/error.hpp"
#include "os/files.hpp"
#include "os/linux/dynamic_section.hpp"
#include "os/process.hpp"

namespace kpk {
namespace {

/// What libkpack_adapter.so exports as the dlsym that it stands in front of.
constexpr const char* kUnhookedDlsym = "kpk_unhooked_dlsym";

using Dlsym = decltype(&dlsym);

/// With the program's dlsym if `function` is null.
void* look_up(Dlsym function, void* handle, const char* symbol) {
  void* const found = function != nullptr ? function(handle, symbol) : dlsym(handle, symbol);
  dlerror();  // The program must not find kpack's failures there.
  return found;
}

/// The C library's dlsym as called from the adapter, or null if there is no adapter.
Dlsym unhooked_dlsym() { return reinterpret_cast<Dlsym>(look_up(nullptr, RTLD_DEFAULT, kUnhookedDlsym)); }

LoadedObject describe(const dl_phdr_info& info) {
  return {*info.dlpi_name == '\0' ? program_path() : info.dlpi_name, info.dlpi_addr};
}

/// One of the dynamic linker's counters, which it reports alike with every object.
uint64_t linker_count(unsigned long long dl_phdr_info::* counter) {
  uint64_t count = 0;
  visit_objects([&](const dl_phdr_info& info) {
    count = info.*counter;
    return true;
  });
  return count;
}

}  // namespace

SharedLibrary::SharedLibrary(const char* name, Scope scope)
    : handle_(dlopen(name, RTLD_NOW | (scope == Scope::kGlobal ? RTLD_GLOBAL : RTLD_LOCAL))) {
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();
  require_free_descriptor();
  fail(ErrorKind::kIo, reason);
}

std::optional<SharedLibrary> SharedLibrary::if_loaded(const char* name) {
  void* const handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  dlerror();
  return handle != nullptr ? std::optional(SharedLibrary(handle)) : std::nullopt;
}

void* SharedLibrary::find(const char* symbol) const { return look_up(unhooked_dlsym(), handle_, symbol); }

void* SharedLibrary::find_as_program(const char* symbol) const { return look_up(nullptr, handle_, symbol); }

void* SharedLibrary::find_behind_adapter(const char* symbol) const {
  return look_up(reinterpret_cast<Dlsym>(find_linked_behind_adapter("dlsym")), handle_, symbol);
}

void* find_linked(const char* symbol) { return look_up(unhooked_dlsym(), RTLD_DEFAULT, symbol); }

void* find_linked_behind_adapter(const char* symbol) {
  const Dlsym from_adapter = unhooked_dlsym();
  return from_adapter != nullptr ? look_up(from_adapter, RTLD_NEXT, symbol) : nullptr;
}

bool adapter_always_hooks(const char* symbol) {
  void* const ask = find_linked("kpk_always_hooks");
  return ask != nullptr && reinterpret_cast<bool (*)(const char*)>(ask)(symbol);
}

bool is_part_of_adapter(const void* address) {
  const std::optional<LoadedObject> owner = object_containing(address);
  const auto has = [&](const void* other) {
    const std::optional<LoadedObject> object = object_containing(other);
    return owner && object && owner->base == object->base;
  };
  // A program that links kpack statically still gets its hooks from the shared library.
  return has(reinterpret_cast<void*>(unhooked_dlsym())) || has(kUnhookedDlsym) ||
         (owner && contains(owner->path, "/libkpack.so"));
}

void visit_objects(const std::function<bool(const dl_phdr_info&)>& visit) {
  std::exception_ptr failure;  // It must not pass through the linker, which holds a lock.
  std::function<bool(const dl_phdr_info&)> guarded = [&](const dl_phdr_info& info) {
    try {
      return visit(info);
    } catch (...) {
      failure = std::current_exception();
      return true;
    }
  };
  const auto call = [](dl_phdr_info* info, size_t /*size*/, void* data) {
    return (*static_cast<decltype(guarded)*>(data))(*info) ? 1 : 0;
  };
  dl_iterate_phdr(call, &guarded);
  if (failure) std::rethrow_exception(failure);
}

std::vector<LoadedObject> loaded_objects() {
  std::vector<LoadedObject> objects;
  visit_objects([&](const dl_phdr_info& info) {
    objects.push_back(describe(info));
    return false;
  });
  return objects;
}

std::optional<LoadedObject> object_containing(const void* address) {
  std::optional<LoadedObject> found;
  visit_objects([&](const dl_phdr_info& info) {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - info.dlpi_addr;
    const auto holds = [&](const ElfW(Phdr) & segment) {
      return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
    };
    if (std::ranges::any_of(std::span(info.dlpi_phdr, info.dlpi_phnum), holds)) found = describe(info);
    return found.has_value();
  });
  return found;
}

bool is_preloaded(const void* address) {
  const std::optional<LoadedObject> owner = object_containing(address);
  if (!owner || owner->path == program_path()) return false;
  // The variable may have changed since. Preloaded libraries come before the linker's own entry, as do those that the
  // program needs, and nothing before them needs them.
  const std::string name(base_name(owner->path));
  bool is_brought_by_another = false;
  visit_objects([&](const dl_phdr_info& info) {
    if (info.dlpi_addr == owner->base) return true;
    is_brought_by_another =
        (info.dlpi_addr != 0 && info.dlpi_addr == getauxval(AT_BASE)) || needs_library(info, name.c_str());
    return is_brought_by_another;
  });
  return !is_brought_by_another;
}

bool with_writable_data(uintptr_t address, size_t size, const std::function<void()>& action) {
  bool is_writable = false;
  visit_objects([&](const dl_phdr_info& info) {
    const uintptr_t start = address - info.dlpi_addr;
    bool is_protected = false;
    for (const ElfW(Phdr) & segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
      const uintptr_t end = segment.p_vaddr + segment.p_memsz;
      if (start >= end || start + size <= segment.p_vaddr) continue;
      is_protected = is_protected || segment.p_type == PT_GNU_RELRO;
      if (segment.p_type == PT_LOAD)
        is_writable = (segment.p_flags & PF_W) != 0 && start >= segment.p_vaddr && start + size <= end;
    }
    is_writable = is_writable && !is_protected;
    if (is_writable) action();
    return is_writable;
  });
  return is_writable;
}

uint64_t loads_so_far() { return linker_count(&dl_phdr_info::dlpi_adds); }

uint64_t unloads_so_far() { return linker_count(&dl_phdr_info::dlpi_subs); }

bool is_linked_with(uintptr_t base, const char* file_name) {
  bool is_linked = false;
  visit_objects([&](const dl_phdr_info& info) {
    is_linked = info.dlpi_addr == base && needs_library(info, file_name);
    return is_linked;
  });
  return is_linked;
}

bool adapter_is_bound_late() {
  void* const ask = find_linked("kpk_is_bound_late");
  return ask != nullptr && reinterpret_cast<bool (*)()>(ask)();
}

bool adapter_is_in_front() {
  if (adapter_is_bound_late()) return true;
  // The C library is the first to define dlsym, unless the adapter comes before it.
  const auto adapter = object_containing(reinterpret_cast<void*>(unhooked_dlsym()));
  for (const LoadedObject& object : loaded_objects()) {
    if (adapter && object.base == adapter->base) return true;
    if (contains(object.path, "/libc.so.")) break;
  }
  return false;
}

}  // namespace kpk
