#include "store/working_set.hpp"

#include <algorithm>
#include <random>
#include <thread>
#include <utility>

#include "os/fork_gate.hpp"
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

/// A list that is missing or damaged is empty, so the next to publish replaces it.
WorkingSet::List WorkingSet::parse(const Entry& entry) {
  List list;
  std::string text;
  try {
    if (entry) text = decode_entry(*entry);
  } catch (const Error&) {
    return list;
  }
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

std::string WorkingSet::format(const List& list) {
  std::string text;
  for (const auto& [key, line] : recent_lines(list))
    text += cat(key.hash.low, ' ', key.hash.high, ' ', line.group, ' ', line.hour, '\n');
  return text;
}

WorkingSet::List WorkingSet::news_for(const List& list, const List& own) {
  List news;
  List merged = list;
  for (const auto& [key, line] : own) {
    const auto known = list.find(key);
    if (known != list.end() && known->second.hour + kRenewalHours > line.hour) continue;
    news[key] = line;
    merged[key] = line;
  }
  List surviving;
  for (const auto& [key, line] : recent_lines(merged)) {
    if (news.contains(key)) surviving[key] = line;
  }
  return surviving;
}

void WorkingSet::want(uint32_t group) {
  const Lock lock(mutex_);
  for (const uint32_t each : {kPlans, group}) {
    if (wanted_.insert(each).second) unfetched_.insert(each);
  }
}

void WorkingSet::note_use(CacheKey key, uint32_t group) {
  const Line line{group, hour_now()};
  const Lock lock(mutex_);
  if (!used_.try_emplace(key, line).second) return;
  const bool is_listed = list_ && list_->contains(key) && list_->at(key).hour + kRenewalHours > line.hour;
  if (!is_listed) has_new_uses_ = true;
}

bool WorkingSet::has_to_fetch() const {
  const Lock lock(mutex_);
  return !unfetched_.empty() && remote_.store().can_read();
}

/// Says whether the list is known.
bool WorkingSet::fetch_list() {
  Lock lock(mutex_);
  if (list_) return true;
  lock.unlock();
  const Entry entry = to_entry(remote_.store().get_hint(key_));
  if (!remote_.store().can_read()) return false;
  cache_.store_hint(key_, encode_entry(key_, "", {}));
  List list = parse(entry);
  lock.lock();
  list_ = std::move(list);
  return true;
}

void WorkingSet::fetch() {
  if (!has_to_fetch() || !fetch_list()) return;
  Lock lock(mutex_);
  const std::set<uint32_t> groups = std::exchange(unfetched_, {});
  std::vector<CacheKey> keys;
  for (const auto& [key, line] : recent_lines(*list_)) {
    if (groups.contains(line.group)) keys.push_back(key);
  }
  lock.unlock();
  std::span<const CacheKey> rest = keys;
  while (!rest.empty() && bytes_ahead_ < kMostBytesAhead && !is_stopped_ && !is_process_exiting())
    bytes_ahead_ += remote_.fetch_ahead(rest, cache_);
}

bool WorkingSet::has_to_publish() const {
  const Lock lock(mutex_);
  return has_new_uses_ && remote_.store().can_write();
}

void WorkingSet::publish() {
  if (!has_to_publish()) return;
  Lock lock(mutex_);
  has_new_uses_ = false;
  const List own = used_;
  if (list_ && news_for(*list_, own).empty()) return;
  lock.unlock();
  // As the process exits there is little time, and the entries are worth more than their list.
  remote_.upload_queued();
  const bool is_merged = merge_into_remote(own);
  lock.lock();
  if (!is_merged) has_new_uses_ = true;  // The next use tries again.
}

void WorkingSet::upload_plans(const List& lines) {
  for (const auto& [key, line] : lines) {
    if (line.group != kPlans) continue;
    if (Entry plan = to_entry(cache_.find(key))) remote_.queue_upload(std::move(plan));
  }
  remote_.upload_queued();
}

/// Says whether the remote list has been seen to hold `own`.
bool WorkingSet::merge_into_remote(const List& own) {
  constexpr unsigned kMostWrites = 5;
  constexpr std::chrono::milliseconds kLeastWait{50};
  RemoteStore& store = remote_.store();
  const Clock::time_point give_up_at = Clock::now() + store.timeout();
  for (unsigned writes = 0;; ++writes) {
    // To take a failure for an empty list would be to write this replica's uses over the fleet's.
    const Clock::time_point start = Clock::now();
    const std::optional<Entry> found = store.get_quietly(key_);
    if (!found) return false;
    List list = parse(*found);
    const List news = news_for(list, own);
    Lock lock(mutex_);
    list_ = list;
    lock.unlock();
    if (news.empty()) return true;
    if (writes == kMostWrites) return false;

    for (const auto& [key, line] : news) list[key] = line;
    store.put_quietly(to_entry(encode_entry(key_, format(list), {})));
    const Clock::duration rewrite = Clock::now() - start;
    if (writes == 0) upload_plans(news);
    // The random part keeps writers that have met once from meeting again.
    const Clock::duration wait = kLeastWait + rewrite + std::chrono::milliseconds(std::random_device()() % 100);
    const bool is_ending = is_stopped_ || is_process_exiting();
    if (is_ending && Clock::now() + wait > give_up_at) return false;
    allow_fork([&] { std::this_thread::sleep_for(wait); });
  }
}

}  // namespace kpk
