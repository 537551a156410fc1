#include "store/remote_store.hpp"

#include <algorithm>

#include "os/conventions.hpp"
#include "os/files.hpp"
#include "os/install.hpp"
#include "os/process.hpp"
#include "os/shared_library.hpp"

namespace kpk {
namespace {

constexpr std::string_view kNotUsing = "not using";

/// Every writer stores this entry. So a reader that is denied it, and everything else, is not merely missing things.
CacheKey probe_key() { return CacheKey::of({"probe"}); }

/// A program that has linked kpack statically may lie anywhere, so the dynamic linker has the last word.
std::string find_plugin() {
  const std::string path = installed_file("lib", kRemotePlugin);
  return file_status(path) ? path : kRemotePlugin;
}

}  // namespace

std::string RemoteOptions::safe_name() const {
  const size_t scheme_end = url.find("://");
  if (scheme_end == std::string::npos) return "KPACK_REMOTE";
  const size_t at = url.rfind('@');
  const size_t host = at != std::string::npos && at > scheme_end ? at + 1 : scheme_end + 3;
  // After a "?", an "@" may be part of a token as well as the end of a password.
  const bool is_clear = url.find_first_of("?#") >= host;
  return printable(
      cat(url.substr(0, scheme_end + 3), is_clear ? url.substr(host, url.find_first_of("/?#", host) - host) : "..."));
}

std::string RemoteCounts::json() const {
  return cat(R"({"hits":)", hits, R"(,"misses":)", misses, R"(,"uploads":)", uploads, R"(,"bad_signatures":)",
             bad_signatures, R"(,"denials":)", denials, R"(,"timeouts":)", timeouts, R"(,"errors":)", errors, '}');
}

void RemoteStore::Pause::begin() {
  constexpr std::chrono::seconds kFirst{30};
  constexpr unsigned kMostDoublings = 4;
  // The requests that were under way together are one failure.
  if (is_over()) end_ = Clock::now() + kFirst * (1U << std::min(failures_++, kMostDoublings));
}

RemoteStore::RemoteStore(RemoteOptions options, Log log) : options_(std::move(options)), log_(std::move(log)) {
  try {
    open();
  } catch (const Error& error) {
    report("unusable", kNotUsing, error.what());
  }
}

void RemoteStore::open() {
  if (options_.key_file.empty() && !options_.allow_unsigned) {
    fail(ErrorKind::kInvalidArgument,
         "its entries are code, and nothing would authenticate them. Set KPACK_REMOTE_KEY_FILE, or "
         "KPACK_REMOTE_UNSIGNED=1 if you trust the server and the network");
  }
  const auto* const table = with_context("the plug-in is missing", [] {
    return static_cast<const kpk_remote_table_2*>(SharedLibrary(find_plugin().c_str()).find(KPK_REMOTE_SYMBOL));
  });
  if (table == nullptr) fail(ErrorKind::kFormat, kRemotePlugin, " is from another version of kpack");
  constexpr uint64_t kLongestExpiry = uint64_t{1} << 31;
  const kpk_remote_options plain{options_.url.c_str(),
                                 options_.key_file.c_str(),
                                 options_.token.c_str(),
                                 options_.ca_file.c_str(),
                                 static_cast<uint64_t>(options_.timeout.count()),
                                 options_.expiry < kLongestExpiry ? options_.expiry : 0,
                                 options_.read_only ? 1U : 0U};
  kpk_remote_error error{};
  if (table->first.open(&plain, &store_, &error) == KPK_REMOTE_FAILED) fail(ErrorKind::kIo, error.text);
  table->watch_exit(store_.state, [] { return is_process_exiting() ? 1 : 0; });
  table_ = table;
}

RemoteStore::~RemoteStore() {
  if (table_ != nullptr) table_->first.close(store_.state);
}

void RemoteStore::report(const std::string& kind, std::string_view what, std::string_view why) {
  const std::string message = cat(what, " the remote cache ", options_.safe_name(), ": ", why);
  Lock lock(mutex_);
  if (problem_.empty()) problem_ = message;
  const bool is_new = std::ranges::count(kinds_, kind) == 0;
  if (is_new) kinds_.push_back(kind);
  lock.unlock();
  is_new ? log_.warn(message) : log_.debug(message);
}

void RemoteStore::count(uint64_t RemoteCounts::* counter, uint64_t more) {
  const Lock lock(mutex_);
  counts_.*counter += more;
}

void RemoteStore::fail_for(kpk_remote_fault fault, Pause& pause, std::string_view why) {
  pause.begin();
  const bool is_denial = fault == KPK_REMOTE_DENIED;
  const bool is_timeout = fault == KPK_REMOTE_TIMEOUT;
  count(is_denial ? &RemoteCounts::denials : is_timeout ? &RemoteCounts::timeouts : &RemoteCounts::errors);
  report(is_denial    ? "denied"
         : is_timeout ? "timeout"
                      : "error",
         &pause == &reads_ ? kNotUsing : "not writing to", why);
}

/// Returns `result`, which is that of this thread's last call to the plug-in.
int RemoteStore::check(int result, Pause& pause, const kpk_remote_error& error) {
  result == KPK_REMOTE_FAILED ? fail_for(table_->last_fault(), pause, error.text) : pause.note_success();
  return result;
}

std::string RemoteStore::problem() const {
  const Lock lock(mutex_);
  return problem_;
}

RemoteCounts RemoteStore::counts() const {
  const Lock lock(mutex_);
  return counts_;
}

std::string RemoteStore::credentials() const {
  kpk_remote_error text{};
  if (table_ != nullptr) table_->describe_credentials(store_.state, &text);
  return table_ != nullptr ? text.text : "none";
}

/// A store that is always just in time would cost its wait for every kernel. One slow miss may have been spent on
/// connecting or on credentials, so it takes two in turn.
void RemoteStore::check_speed(Clock::time_point start) {
  if (Clock::now() - start <= options_.timeout / 2) {
    slow_miss_ended_ = Clock::time_point::max();
  } else if (slow_miss_ended_.exchange(Clock::now()) <= start) {
    fail_for(KPK_REMOTE_TIMEOUT, reads_, "it is too slow; see KPACK_REMOTE_TIMEOUT");
  }
}

std::vector<std::optional<std::string>> RemoteStore::read(std::span<const CacheKey> keys, Purpose purpose) {
  using Entries = std::vector<std::optional<std::string>>;
  if (!is_up() || keys.empty()) return Entries(keys.size());
  Span span(log_.trace(), "remote", [&] { return "get " + count_of(keys.size(), "key"); });
  // A writer that has yet to write may be the first of its fleet.
  const bool probes =
      purpose == Purpose::kUnits && !may_read_ && store_.has_leases == 0 && (store_.can_write == 0 || has_written_);
  std::vector<std::string> names;
  for (const CacheKey& key : keys) names.push_back(key.hash.hex());
  if (probes) names.push_back(probe_key().hash.hex());
  std::vector<kpk_remote_item> items;
  for (const std::string& name : names) items.push_back({name.c_str(), nullptr, 0});

  Entries entries(names.size());
  const kpk_remote_found keep = [](void* receiver, size_t index, const char* bytes, size_t size) {
    (*static_cast<Entries*>(receiver))[index] = std::string(std::string_view(bytes, size));
  };
  kpk_remote_error error{};
  const Clock::time_point start = Clock::now();
  const int result = table_->first.get(store_.state, items.data(), items.size(), keep, &entries, &error);
  const kpk_remote_fault fault = table_->last_fault();
  const bool has_answered = check(result, reads_, error) != KPK_REMOTE_FAILED;
  if (fault == KPK_REMOTE_NO_FAULT || std::ranges::any_of(entries, [](const auto& entry) { return entry.has_value(); }))
    may_read_ = true;
  // It is not paused for this, since the denials may yet prove to be misses.
  const bool is_denied = has_answered && probes && !may_read_;
  if (is_denied) {
    count(&RemoteCounts::denials);
    report("denied", "getting nothing from",
           cat("it denied access to every object. Unless nothing has been uploaded yet, ",
               "allow s3:GetObject for these credentials: ", credentials()));
  }

  entries.resize(keys.size());
  bool found_any = false;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (entries[i] && entry_fault(*entries[i], keys[i])) {
      if (purpose != Purpose::kRepeat) count(&RemoteCounts::bad_signatures);
      report("bad_signature", "ignoring entries of",
             cat(names[i], " is damaged, or not signed by a key of KPACK_REMOTE_KEY_FILE"));
      entries[i].reset();
    } else if (entries[i] ? purpose != Purpose::kHint : purpose == Purpose::kUnits && has_answered && !is_denied) {
      count(entries[i] ? &RemoteCounts::hits : &RemoteCounts::misses);
    }
    found_any = found_any || entries[i];
  }
  span.set_outcome(!has_answered || is_denied ? "failed" : found_any ? "hit" : "miss");
  if (has_answered && !found_any) check_speed(start);
  return entries;
}

void RemoteStore::put(std::span<const std::shared_ptr<const std::string>> entries) {
  if (!can_write() || entries.empty()) return;
  if (Clock::now() > last_upload_at_.load()) {
    fail_for(KPK_REMOTE_TIMEOUT, writes_, "it did not take the last uploads in time; see KPACK_REMOTE_TIMEOUT");
    return;
  }
  const Span span(log_.trace(), "remote", [&] { return "put " + count_of(entries.size(), "key"); });
  std::vector<std::string_view> all;
  for (const auto& entry : entries) all.push_back(*entry);
  const std::string probe = encode_entry(probe_key(), "", {});
  if (!has_written_ && store_.has_leases == 0 && all[0] != probe) all.push_back(probe);
  std::vector<std::string> names;
  for (const std::string_view entry : all) names.push_back(entry_key(entry).hash.hex());
  std::vector<kpk_remote_item> items;
  for (size_t i = 0; i < all.size(); ++i) items.push_back({names[i].c_str(), all[i].data(), all[i].size()});
  kpk_remote_error error{};
  if (check(table_->first.put(store_.state, items.data(), items.size(), &error), writes_, error) == KPK_REMOTE_FAILED)
    return;
  has_written_ = true;
  count(&RemoteCounts::uploads, entries.size());
}

bool RemoteStore::lease(const std::string& name, std::chrono::milliseconds duration) {
  if (!has_leases()) return true;
  const Span span(log_.trace(), "remote", [&] { return "lease " + name; });
  kpk_remote_error error{};
  return check(table_->first.lease(store_.state, name.c_str(), static_cast<uint32_t>(duration.count()), &error),
               writes_, error) != 0;
}

void RemoteStore::renew(const std::string& name, std::chrono::milliseconds duration) {
  kpk_remote_error error{};
  if (has_leases())
    check(table_->first.renew(store_.state, name.c_str(), static_cast<uint32_t>(duration.count()), &error), writes_,
          error);
}

std::string RemoteStore::try_out() {
  const CacheKey key = probe_key();
  put(std::vector{std::make_shared<const std::string>(encode_entry(key, "", {}))});
  const bool is_there = get({&key, 1})[0].has_value();
  if (!is_there && has_written_ && problem().empty())
    fail_for(KPK_REMOTE_SERVER_ERROR, reads_,
             "it has taken an entry and does not give it back; a cache in front of it may be keeping misses");
  const Lock lock(mutex_);
  return !kinds_.empty() ? kinds_[0] : is_there ? "ok" : "miss";
}

}  // namespace kpk
