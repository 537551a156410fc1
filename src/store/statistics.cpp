#include "store/statistics.hpp"

#include <map>
#include <thread>

#include "os/lock_file.hpp"

namespace kpk {
namespace {

// A line is a name and a number. Names from a later kpack are kept.
using Counters = std::map<std::string, uint64_t>;

template <class Subject, class Visit>
void for_each_counter(Subject& statistics, const Visit& visit) {
  visit("hits", statistics.hits);
  visit("saved_ms", statistics.saved_ms);
  visit("failed_stores", statistics.failed_stores);
  visit("evictions", statistics.evictions);
  for (size_t i = 0; i < kMissNames.size(); ++i) visit(cat("miss_", kMissNames[i]), statistics.misses[i]);
}

Counters parse_counters(const std::string& text) {
  Counters counters;
  for (const std::string_view line : split(text, "\r\n")) {
    const std::vector<std::string_view> words = split(line, " ");
    if (const auto number = words.size() == 2 ? parse_number(words[1]) : std::nullopt)
      counters[std::string(words[0])] = *number;
  }
  return counters;
}

}  // namespace

Statistics read_statistics(const std::string& path) {
  Statistics statistics;
  try {
    Counters counters = parse_counters(read_start(path, 4096));
    for_each_counter(statistics, [&](const std::string& name, uint64_t& value) { value = counters[name]; });
  } catch (const Error&) {
    return {};
  }
  return statistics;
}

bool add_statistics(const std::string& path, const Statistics& more, Access access) {
  const std::unique_ptr<LockFile> file = LockFile::open(path, access);
  for (int tries = 20; file && file->try_lock(0, 1) == LockFile::Outcome::kBusy; --tries) {
    if (tries == 0) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  if (!file) return false;
  Counters counters = parse_counters(file->read());
  for_each_counter(more, [&](const std::string& name, uint64_t value) { counters[name] += value; });
  std::string text;
  for (const auto& [name, value] : counters) text += cat(name, ' ', value, '\n');
  file->write(text);
  return true;
}

}  // namespace kpk
