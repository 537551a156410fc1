#include "store/working_set.hpp"

#include <algorithm>
#include <utility>

#include "os/process.hpp"

namespace kpk {
namespace {

// What a replica fetches without knowing that it needs it.
constexpr size_t kMostLinesOfGroup = 1024;
constexpr uint64_t kMostBytesAhead = 64 * kMiB;
// A line's time is renewed once a day. One that is a week behind the newest is from an older build of the program.
constexpr uint64_t kRenewalHours = 24;
constexpr uint64_t kLifeHours = 7 * kRenewalHours;

uint64_t hour_now() {
  const auto since_1970 = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<uint64_t>(std::chrono::floor<std::chrono::hours>(since_1970).count());
}

}  // namespace

WorkingSet::WorkingSet(RemoteClient& remote, Cache& cache, const std::string& program)
    : remote_(remote), cache_(cache), key_(CacheKey::of({"working set", program})) {}

WorkingSet::List WorkingSet::parse(std::string_view text) {
  List list;
  for (const std::string_view line : split(text, "\n")) {
    std::vector<uint64_t> numbers;
    for (const std::string_view word : split(line, " ")) numbers.push_back(parse_number(word).value_or(0));
    // A writer whose clock is far ahead must not age all other lines.
    if (numbers.size() >= 4)
      list[{{numbers[0], numbers[1]}}] = {static_cast<uint32_t>(numbers[2]), std::min(numbers[3], hour_now())};
  }
  return list;
}

/// The newest come first.
std::vector<std::pair<CacheKey, WorkingSet::Line>> WorkingSet::recent_lines(const List& list) {
  std::vector<std::pair<CacheKey, Line>> lines(list.begin(), list.end());
  std::ranges::stable_sort(lines, std::greater(), [](const auto& line) { return line.second.hour; });
  std::vector<std::pair<CacheKey, Line>> recent;
  std::map<uint32_t, size_t> counts;
  for (const auto& [key, line] : lines) {
    if (line.hour + kLifeHours >= lines[0].second.hour && ++counts[line.group] <= kMostLinesOfGroup)
      recent.emplace_back(key, line);
  }
  return recent;
}

void WorkingSet::want(uint32_t group) {
  const Lock lock(mutex_);
  for (const uint32_t each : {kPlans, group}) {
    if (wanted_.insert(each).second) unfetched_.insert(each);
  }
}

void WorkingSet::note_use(CacheKey key, uint32_t group) {
  const Lock lock(mutex_);
  if (used_.insert(key).second) unpublished_[key] = {group, hour_now()};
}

bool WorkingSet::can_publish() const {
  return state_ == State::kFetched && !is_publishing_ && !unpublished_.empty() && remote_.store()->can_write();
}

bool WorkingSet::has_work() {
  const Lock lock(mutex_);
  return remote_.store() != nullptr && state_ != State::kFetching && state_ != State::kFailed &&
         (!unfetched_.empty() || can_publish());
}

void WorkingSet::work() {
  if (!has_work()) return;
  fetch_list();
  fetch_entries();
  publish();
}

void WorkingSet::fetch_list() {
  Lock lock(mutex_);
  if (state_ != State::kNotFetched) return;
  state_ = State::kFetching;
  lock.unlock();
  List list;
  bool has_failed = false;
  try {
    const std::optional<std::string> entry = remote_.store()->get_hint(key_);
    // To take a failure for an empty list would be to write this replica's uses over the fleet's.
    has_failed = !entry && remote_.store()->has_failed();
    if (entry) list = parse(decode_entry(*entry));
    if (!has_failed) cache_.store_hint(key_, encode_entry(key_, "", {}));
  } catch (const std::exception&) {
    list.clear();  // The next to publish replaces it.
  }
  lock.lock();
  list_ = std::move(list);
  state_ = has_failed ? State::kFailed : State::kFetched;
}

void WorkingSet::fetch_entries() {
  Lock lock(mutex_);
  while (state_ == State::kFetched && !unfetched_.empty()) {
    const std::set<uint32_t> groups = std::exchange(unfetched_, {});
    std::vector<CacheKey> keys;
    for (const auto& [key, line] : recent_lines(list_)) {
      if (groups.contains(line.group)) keys.push_back(key);
    }
    lock.unlock();
    for (std::span<const CacheKey> rest = keys;
         !rest.empty() && bytes_ahead_ < kMostBytesAhead && !is_stopped_ && !is_process_exiting();)
      bytes_ahead_ += remote_.fetch_ahead(rest, cache_);
    lock.lock();
  }
}

void WorkingSet::publish() {
  Lock lock(mutex_);
  while (can_publish()) {
    std::vector<CacheKey> plans;
    bool has_changed = false;
    for (const auto& [key, line] : std::exchange(unpublished_, {})) {
      if (const auto old = list_.find(key); old != list_.end() && old->second.hour + kRenewalHours > line.hour)
        continue;
      list_[key] = line;
      has_changed = true;
      if (line.group == kPlans) plans.push_back(key);
    }
    if (!has_changed) return;
    std::string text;
    for (const auto& [key, line] : recent_lines(list_))
      text += cat(key.hash.low, ' ', key.hash.high, ' ', line.group, ' ', line.hour, '\n');
    is_publishing_ = true;
    lock.unlock();
    for (const CacheKey key : plans) {
      if (std::optional<std::string> plan = cache_.find(key))
        remote_.queue_upload(std::make_shared<const std::string>(std::move(*plan)));
    }
    remote_.queue_upload(std::make_shared<const std::string>(encode_entry(key_, text, {})));
    remote_.upload_queued();
    lock.lock();
    is_publishing_ = false;
  }
}

}  // namespace kpk
