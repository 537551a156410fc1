#include "os/thread.hpp"

#include <process.h>

#include <algorithm>

#include "base/error.hpp"
#include "os/windows/process_handle.hpp"

namespace kpk {

/// A thread can neither start nor end while another holds the loader lock, as one does in DllMain and in a DLL's static
/// constructors and destructors. So it is these events that are waited for.
struct ThreadEvents {
  Handle has_started{CreateEventW(nullptr, TRUE, FALSE, nullptr)};
  Handle has_finished{CreateEventW(nullptr, TRUE, FALSE, nullptr)};
};

namespace {

constexpr size_t kStackSize = size_t{8} << 20;

thread_local const char* own_name = nullptr;

struct Start {
  const char* name;
  std::function<void()> body;
  std::shared_ptr<ThreadEvents> events;
};

unsigned run_thread(void* argument) {
  std::unique_ptr<Start> start(static_cast<Start*>(argument));
  const std::shared_ptr<ThreadEvents> events = start->events;
  own_name = start->name;
  SetEvent(events->has_started.get());
  start->body();
  start.reset();
  SetEvent(events->has_finished.get());
  return 0;
}

/// A thread's ID, or 0. Microsoft's AuxUlibIsDLLSynchronizationHeld reads the same, but only MSVC can link it. The
/// offsets are those of 64-bit Windows.
int loader_lock_holder() {
  constexpr size_t kProcessBlockInThreadBlock = 0x60;
  constexpr size_t kLockInProcessBlock = 0x110;
  const auto pointer_at = [](const void* block, size_t offset) {
    return *reinterpret_cast<void* const*>(static_cast<const char*>(block) + offset);
  };
  const auto* const lock = static_cast<const CRITICAL_SECTION*>(
      pointer_at(pointer_at(NtCurrentTeb(), kProcessBlockInThreadBlock), kLockInProcessBlock));
  return lock != nullptr ? to_number(lock->OwningThread) : 0;
}

/// For a thread whose body has returned. Wine can crash if the process exits while the thread is still ending. The wait
/// is bounded, since other DLLs run their own code on an ending thread.
void wait_for_end(HANDLE thread, int id) {
  constexpr DWORD kLookMilliseconds = 10;
  constexpr int kMostLooks = 100;
  if (loader_lock_holder() == thread_id()) return;
  for (int looks = 0; looks < kMostLooks && WaitForSingleObject(thread, kLookMilliseconds) == WAIT_TIMEOUT; ++looks) {
    if (const int holder = loader_lock_holder(); holder != 0 && holder != id)
      return;  // It may be waiting for the caller.
  }
}

/// FreeLibrary must not unmap the code under a thread that is still leaving it.
void keep_library_loaded() {
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const wchar_t*>(&kStackSize), &library);
}

// NOLINTNEXTLINE(readability-identifier-naming): it is set as the library is loaded.
[[maybe_unused]] const bool is_kept_loaded = (keep_library_loaded(), true);

}  // namespace

struct Thread::System {
  Handle thread;
  unsigned id = 0;
  std::shared_ptr<ThreadEvents> events = std::make_shared<ThreadEvents>();
  bool is_detached = false;
};

Thread::Thread(const char* name, std::function<void()> body, size_t least_stack) : system_(std::make_unique<System>()) {
  constexpr DWORD kLongestStart = 100;  // Milliseconds.
  if (loader_lock_holder() == thread_id())
    fail(ErrorKind::kOutOfMemory, "cannot start a thread while a DLL is being loaded or unloaded");
  auto start = std::make_unique<Start>(Start{name, std::move(body), system_->events});
  if (start->events->has_started && start->events->has_finished) {
    system_->thread = Handle(reinterpret_cast<HANDLE>(  // NOLINT(performance-no-int-to-ptr)
        _beginthreadex(nullptr, static_cast<unsigned>(kStackSize + least_stack), run_thread, start.get(),
                       CREATE_SUSPENDED | STACK_SIZE_PARAM_IS_A_RESERVATION, &system_->id)));
  }
  if (!system_->thread) fail(ErrorKind::kOutOfMemory, "cannot start a thread: ", describe_error(GetLastError()));
  std::ignore = start.release();
  ResumeThread(system_->thread.get());
  // The caller might otherwise go on to unload a DLL, whose destructors wait for work that this thread was to do.
  WaitForSingleObject(system_->events->has_started.get(), kLongestStart);
}

Thread::~Thread() {
  if (system_->is_detached || !is_awaitable()) return;
  const std::array ends{system_->events->has_finished.get(), system_->thread.get()};
  WaitForMultipleObjects(static_cast<DWORD>(ends.size()), ends.data(), FALSE, INFINITE);
  wait_for_end(system_->thread.get(), static_cast<int>(system_->id));
}

bool Thread::is_awaitable() const { return system_->id != GetCurrentThreadId(); }

Seconds Thread::cpu_time() const { return read_times(GetThreadTimes, system_->thread.get()).cpu; }

void Thread::detach_self() { system_->is_detached = true; }

size_t stack_left() {
  constexpr size_t kGuardPages = 64 << 10;
  ULONG_PTR lowest = 0;
  ULONG_PTR highest = 0;
  GetCurrentThreadStackLimits(&lowest, &highest);
  const auto here = reinterpret_cast<uintptr_t>(&lowest);
  return here > lowest + kGuardPages && here < highest ? here - lowest - kGuardPages : 0;
}

Seconds process_cpu_time() { return read_times(GetProcessTimes, GetCurrentProcess()).cpu; }

int thread_id() { return static_cast<int>(GetCurrentThreadId()); }

std::string thread_name() { return own_name != nullptr ? own_name : "application"; }

// A thread's priority counts from its process's, so the process's own is the zero.
int process_niceness() { return 0; }

// No thread has the ID of a process.
bool set_niceness(int thread, int niceness) {
  const auto id = static_cast<DWORD>(thread);
  if (const Handle opened(OpenThread(THREAD_SET_INFORMATION, FALSE, id)); opened)
    return SetThreadPriority(opened.get(), niceness > 0 ? THREAD_PRIORITY_LOWEST : THREAD_PRIORITY_NORMAL) != 0;
  const Handle process(OpenProcess(PROCESS_SET_INFORMATION, FALSE, id));
  const DWORD own = GetPriorityClass(GetCurrentProcess());
  const bool is_own_low = own == IDLE_PRIORITY_CLASS || own == BELOW_NORMAL_PRIORITY_CLASS;
  const DWORD usual = is_own_low ? own : NORMAL_PRIORITY_CLASS;
  return process && SetPriorityClass(process.get(), niceness > 0 ? IDLE_PRIORITY_CLASS : usual) != 0;
}

void sleep_on(std::atomic<uint32_t>& word, uint32_t seen, std::optional<std::chrono::nanoseconds> timeout) {
  constexpr int64_t kLongestWait = 3'600'000;
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(timeout.value_or(std::chrono::nanoseconds()));
  WaitOnAddress(&word, &seen, sizeof seen,
                timeout ? static_cast<DWORD>(std::min<int64_t>(milliseconds.count(), kLongestWait)) : INFINITE);
}

void wake_all(std::atomic<uint32_t>& word) { WakeByAddressAll(&word); }

}  // namespace kpk
