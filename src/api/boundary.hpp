// What every function of the C ABI does at its edge: handles, sized structs and errors.
#pragma once

#include <kpack/kpack.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <memory>

#include "loader/package.hpp"
#include "os/process.hpp"

namespace kpk {

struct Counted {
  std::atomic<size_t> references = 1;
};

/// Whether a call must do nothing, because a lock of kpack's may never be free again. On Windows, exit has killed the
/// thread that held it. Elsewhere a signal handler has called exit() on that thread, which now runs the destructors.
inline bool is_cut_off() { return have_threads_been_killed() || (holds_any_mutex() && is_process_exiting()); }

template <class Handle>
void retain(Handle* handle) {
  if (handle != nullptr) ++handle->references;
}

template <class Handle>
void release(Handle* handle) {
  // A destructor of the program's may run before kpack has learnt of the exit.
  if (handle != nullptr && --handle->references == 0 && !is_cut_off() && !holds_any_mutex()) delete handle;
}

/// Keeps the exception being handled for kpk_last_error(), and returns its status.
kpk_status report_current_error() noexcept;

/// Runs `action`, which returns nothing or a status, and lets no exception out.
template <class Action>
kpk_status guarded(const Action& action) {
  try {
    if (is_cut_off()) fail(ErrorKind::kCancelled, "the process is exiting");
    if constexpr (std::is_void_v<decltype(action())>) {
      action();
      return KPK_OK;
    } else {
      return action();
    }
  } catch (const std::exception&) {
    return report_current_error();
  }
}

/// As guarded(), for a short call that programs make in a loop. A signal that arrived inside it could find the heap
/// locked, and a handler that calls exit() would then wait for ever for kpack's threads.
template <class Action>
kpk_status guarded_poll(const Action& action) {
  const ScopedBlockedSignals blocked;
  return guarded(action);
}

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorKind::kInvalidArgument, "the argument '", name, "' is NULL");
  return pointer;
}

/// An output handle, which is NULL unless the call succeeds.
template <class Handle>
Handle*& output(Handle** handle, const char* name) {
  return *required(handle, name) = nullptr;
}

/// The size that each struct had when it was first released, whatever has been added since. No caller has a shorter
/// one. A new struct does not compile until it is listed here.
template <class Struct>
constexpr size_t kOldestSize = Struct::must_be_listed;
// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-sizeof-expression)
#define KPK_RELEASED_UP_TO(Struct, field) \
  template <>                             \
  inline constexpr size_t kOldestSize<Struct> = offsetof(Struct, field) + sizeof(Struct::field)
KPK_RELEASED_UP_TO(kpk_device_info, name);
KPK_RELEASED_UP_TO(kpk_progress, compiling);
KPK_RELEASED_UP_TO(kpk_options, log_user_data);
KPK_RELEASED_UP_TO(kpk_request, needed_only);
KPK_RELEASED_UP_TO(kpk_estimate, wall_seconds);
KPK_RELEASED_UP_TO(kpk_kernel_info, signature);
KPK_RELEASED_UP_TO(kpk_launch_config, stream);
#undef KPK_RELEASED_UP_TO
// NOLINTEND(bugprone-macro-parentheses,bugprone-sizeof-expression)

template <class Struct>
size_t checked_size(const Struct* value, const char* name) {
  if (required(value, name)->size < kOldestSize<Struct>) {
    fail(ErrorKind::kInvalidArgument, "set ", name, "->size to the size of the struct; it is ", value->size);
  }
  return std::min(value->size, sizeof(Struct));
}

/// Fields that the caller's version lacks are zero.
template <class Struct>
Struct read_sized(const Struct* value, const char* name) {
  Struct copy{};
  std::memcpy(&copy, value, checked_size(value, name));
  return copy;
}

/// Fields that the caller's version lacks are left out, and those that this version lacks left alone.
template <class Struct>
void write_sized(Struct* target, Struct value, const char* name) {
  const size_t size = checked_size(target, name);
  value.size = target->size;
  std::memcpy(target, &value, size);
}

/// Empty for a negative time, and for one so long that it makes no difference.
Deadline deadline_after(int64_t timeout_ms);

/// As snprintf does.
size_t copy_text(std::string_view text, char* buffer, size_t capacity);

}  // namespace kpk

struct kpk_loader : kpk::Counted {
  std::shared_ptr<kpk::Loader> loader;
};

struct kpk_package : kpk::Counted {
  std::shared_ptr<kpk::Package> package;
};

struct kpk_warmup : kpk::Counted {
  std::shared_ptr<kpk::Package> package;
  std::unique_ptr<kpk::Warmup> warmup;
};

struct kpk_kernel : kpk::Counted {
  std::shared_ptr<kpk::Package> package;
  kpk::Kernel kernel;
  std::string signature;
};
