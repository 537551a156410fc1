#include "os/child_process.hpp"

#include "base/limits.hpp"

namespace kpk {

bool Channel::send(std::string_view message, const Wait& wait) const {
  const uint64_t size = message.size();
  return write_all({reinterpret_cast<const char*>(&size), sizeof size}, wait) && write_all(message, wait);
}

std::optional<std::string> Channel::receive(const Wait& wait) const {
  uint64_t size = 0;
  if (!read_exactly(reinterpret_cast<char*>(&size), sizeof size, wait) || size > 2 * limits::kImageBytes) return {};
  std::string message(size, '\0');
  if (!read_exactly(message.data(), size, wait)) return {};
  return message;
}

bool ChildProcess::has_ended() { return reap(false); }

void ChildProcess::end() {
  kill();
  reap(true);
}

int ChildProcess::wait() {
  constexpr int kFirstOfSignals = 128;
  reap(true);
  return fatal_signal_ > 0 ? kFirstOfSignals + fatal_signal_ : exit_status_;
}

}  // namespace kpk
