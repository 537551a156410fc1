#include "prefetch/recorder.hpp"

#include <algorithm>

#include "os/files.hpp"

namespace kpk {

std::string Recorder::addition(std::string_view unread, const Selector& kernel) {
  const bool is_start = read_up_to_ == 0;
  if (is_start && (unread.starts_with("\xFF\xFE") || unread.starts_with("\xFE\xFF")))
    byte_order_mark_ = unread.substr(0, 2);
  const std::string file = cat(is_start ? "" : byte_order_mark_, unread);
  for (const Selector& line : with_context(path_, [&] { return parse_profile(file); })) known_.insert(line.text());
  const bool is_listed_as_used = kernel.is_ahead && known_.contains(Selector{kernel.name, kernel.module}.text());
  if (!known_.insert(kernel.text()).second || is_listed_as_used) return {};

  std::string storage;
  const std::string_view text = decode_text(file, storage);
  const std::string_view gap = text.empty() || text.ends_with('\n') ? "" : "\n";
  if (byte_order_mark_.empty()) return cat(gap, kernel.text(), '\n');

  // A mangled name is ASCII, and the module can be done without.
  const bool is_ascii = std::ranges::all_of(kernel.module, [](unsigned char c) { return c < 0x80; });
  std::string wide;
  for (const char c : cat(gap, is_ascii ? kernel.text() : kernel.name, '\n')) {
    wide += byte_order_mark_[0] == '\xFF' ? std::string{c, '\0'} : std::string{'\0', c};
  }
  return wide;
}

void Recorder::add_unit_of(const RoutedModule& module, std::string_view name) {
  const std::optional<size_t> unit = module.is_cut() ? module.find_unit(name) : std::nullopt;
  if (!unit) return;
  if (const RoutedModule* const bound = module.bound(*unit)) {
    add_unit_of(*bound, name);
    return;
  }
  const std::vector<std::string>& kernels = module.plan()->units[*unit].kernels;
  if (!kernels.empty()) add({.name = kernels[0], .module = module.module().name, .is_ahead = true});
}

void Recorder::add(const Selector& kernel) {
  if (!is_on()) return;
  const Lock lock(mutex_);
  if (failed_ || (known_.contains(kernel.text()) && unwritten_.empty())) return;
  if (std::ranges::count(unwritten_, kernel) == 0) unwritten_.push_back(kernel);
  try {
    for (; !unwritten_.empty(); unwritten_.pop_front()) {
      const auto add_first = [&](std::string_view unread)
                                 KPK_REQUIRES(mutex_) { return addition(unread, unwritten_.front()); };
      read_up_to_ = append_to_file(path_, read_up_to_, add_first);
    }
  } catch (const Error& error) {
    failed_ = !error.is_shortage();
    if (failed_) log_.warn("not recording to KPACK_RECORD: ", error.what());
  }
}

}  // namespace kpk
