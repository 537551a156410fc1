#include "store/remote_store.hpp"

#include <algorithm>

#include "base/once.hpp"
#include "os/conventions.hpp"
#include "os/files.hpp"
#include "os/fork_gate.hpp"
#include "os/install.hpp"
#include "os/process.hpp"
#include "os/shared_library.hpp"

namespace kpk {
namespace {

constexpr std::string_view kNotUsing = "not using";

/// Every writer sees to it that this entry exists. So a reader that is denied it, and everything else, is not merely
/// missing things.
CacheKey trial_key() { return CacheKey::of({"probe"}); }

Entry empty_entry(CacheKey key) { return to_entry(encode_entry(key, "", {})); }

/// Whether the server has answered, and said no.
bool is_refusal(const kpk_remote_outcome& outcome) {
  return outcome.fault == KPK_REMOTE_DENIED || outcome.fault == KPK_REMOTE_SERVER_ERROR;
}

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

void RemoteStore::Pause::begin() {
  constexpr std::chrono::seconds kFirst{30};
  constexpr unsigned kMostDoublings = 4;
  // The requests that were under way together are one failure.
  if (is_over()) end_ = Clock::now() + kFirst * (1U << std::min(failures_++, kMostDoublings));
}

RemoteStore::Session::Session(const RemoteOptions& options) {
  if (options.key_file.empty() && !options.allow_unsigned) {
    fail(ErrorKind::kInvalidArgument,
         "its entries are code, and nothing would authenticate them. Set KPACK_REMOTE_KEY_FILE, or "
         "KPACK_REMOTE_UNSIGNED=1 if you trust the server and the network");
  }
  table = with_context("the plug-in is missing", [] {
    return static_cast<const kpk_remote_table*>(SharedLibrary(find_plugin().c_str()).find(KPK_REMOTE_SYMBOL));
  });
  if (table == nullptr) fail(ErrorKind::kFormat, kRemotePlugin, " is from another version of kpack");
  constexpr uint64_t kLongestExpiry = uint64_t{1} << 31;
  const kpk_remote_options plain{
      .url = options.url.c_str(),
      .key_file = options.key_file.c_str(),
      .token = options.token.c_str(),
      .ca_file = options.ca_file.c_str(),
      .timeout_ms = static_cast<uint64_t>(options.timeout.count()),
      .expiry_seconds = options.expiry < kLongestExpiry ? options.expiry : 0,
      .read_only = options.read_only ? 1U : 0U,
      .is_exiting = [] { return is_process_exiting() ? 1 : 0; },
      .allow_fork = [](void (*block)(const void*), const void* data) { allow_fork([&] { block(data); }); },
  };
  kpk_remote_outcome outcome{};
  if (table->open(&plain, &store, &outcome) != KPK_REMOTE_FAILED) return;
  require_free_descriptor();
  fail(ErrorKind::kIo, outcome.text);
}

RemoteStore::~RemoteStore() { delete session_.load(); }

void RemoteStore::open() {
  try {
    if (reads_.is_over()) make_once(session_, [&] { return Session(options_); });
  } catch (const Error& error) {
    if (!error.is_shortage()) reads_.begin();
    report(RemoteFault::kUnusable, kNotUsing, error.what());
  }
  is_opened_ = true;
}

void RemoteStore::report(RemoteFault fault, std::string_view what, std::string_view why) {
  const std::string message = cat(what, " the remote cache ", options_.safe_name(), ": ", why);
  Lock lock(mutex_);
  if (problem_.empty()) problem_ = message;
  const bool is_new = std::ranges::count(faults_, fault) == 0;
  if (is_new) faults_.push_back(fault);
  lock.unlock();
  is_new ? log_.warn(message) : log_.debug(message);
}

void RemoteStore::count(uint64_t RemoteCounts::* counter, uint64_t more) {
  const Lock lock(mutex_);
  counts_.*counter += more;
}

void RemoteStore::fail_for(kpk_remote_fault fault, Pause& pause, std::string_view why) {
  pause.begin();
  const std::string_view what = &pause == &reads_ ? kNotUsing : "not writing to";
  if (fault == KPK_REMOTE_DENIED) {
    count(&RemoteCounts::denials);
    report(RemoteFault::kDenied, what, why);
  } else if (fault == KPK_REMOTE_TIMEOUT) {
    count(&RemoteCounts::timeouts);
    report(RemoteFault::kTimeout, what, why);
  } else {
    count(&RemoteCounts::errors);
    report(RemoteFault::kError, what, why);
  }
}

/// Pauses the store after an exchange that has failed. Returns `has_succeeded`.
bool RemoteStore::check(bool has_succeeded, Pause& pause, const kpk_remote_outcome& outcome) {
  if (has_succeeded) {
    pause.note_success();
  } else {
    fail_for(outcome.fault, pause, outcome.text);
  }
  return has_succeeded;
}

std::optional<RemoteFault> RemoteStore::first_fault() const {
  const Lock lock(mutex_);
  return faults_.empty() ? std::nullopt : std::optional(faults_[0]);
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
  const Session* const session = session_;
  if (session == nullptr) return "none";
  kpk_remote_outcome outcome{};
  session->table->describe_credentials(session->store.state, &outcome);
  return outcome.text;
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

bool RemoteStore::download(std::span<const CacheKey> keys, Entries& entries, kpk_remote_outcome& outcome) const {
  std::vector<std::string> names;
  for (const CacheKey& key : keys) names.push_back(key.hash.hex());
  std::vector<kpk_remote_item> items;
  for (const std::string& name : names) items.push_back({name.c_str(), nullptr, 0});
  entries.assign(keys.size(), std::nullopt);
  const kpk_remote_found keep = [](void* receiver, size_t index, const char* bytes, size_t size) {
    (*static_cast<Entries*>(receiver))[index] = std::string(std::string_view(bytes, size));
  };
  const Session& session = *session_;
  return session.table->get(session.store.state, items.data(), items.size(), keep, &entries, &outcome) !=
         KPK_REMOTE_FAILED;
}

bool RemoteStore::upload(std::span<const Entry> entries, kpk_remote_outcome& outcome) const {
  const Span span(log_.trace(), "remote", [&] { return "put " + count_of(entries.size(), "key"); });
  std::vector<std::string> names;
  for (const Entry& entry : entries) names.push_back(entry_key(*entry).hash.hex());
  std::vector<kpk_remote_item> items;
  for (size_t i = 0; i < entries.size(); ++i)
    items.push_back({names[i].c_str(), entries[i]->data(), entries[i]->size()});
  const Session& session = *session_;
  return session.table->put(session.store.state, items.data(), items.size(), &outcome) != KPK_REMOTE_FAILED;
}

/// Whether the store has a sound entry under each of these entries' keys.
bool RemoteStore::holds_all(std::span<const Entry> entries) const {
  std::vector<CacheKey> keys;
  for (const Entry& entry : entries) keys.push_back(entry_key(*entry));
  Entries found;
  kpk_remote_outcome ignored{};
  download(keys, found, ignored);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!found[i] || entry_fault(*found[i], keys[i])) return false;
  }
  return true;
}

RemoteStore::Entries RemoteStore::read(std::span<const CacheKey> keys, Purpose purpose) {
  if (!can_read() || keys.empty()) return Entries(keys.size());
  Span span(log_.trace(), "remote", [&] { return "get " + count_of(keys.size(), "key"); });
  const kpk_remote_store& store = session_.load()->store;
  // A writer that has yet to write may be the first of its fleet.
  const bool asks_for_trial =
      purpose == Purpose::kUnits && !may_read_ && store.has_leases == 0 && (store.can_write == 0 || has_written_);
  std::vector<CacheKey> asked(keys.begin(), keys.end());
  if (asks_for_trial) asked.push_back(trial_key());

  Entries entries;
  kpk_remote_outcome outcome{};
  const Clock::time_point start = Clock::now();
  const bool has_answered = check(download(asked, entries, outcome), reads_, outcome);
  const auto is_found = [](const std::optional<std::string>& entry) { return entry.has_value(); };
  if (outcome.fault == KPK_REMOTE_NO_FAULT || std::ranges::any_of(entries, is_found)) may_read_ = true;
  // It is not paused for this, since the denials may yet prove to be misses.
  const bool is_denied = has_answered && asks_for_trial && !may_read_;
  if (is_denied) {
    count(&RemoteCounts::denials);
    report(RemoteFault::kDenied, "getting nothing from",
           cat("it denied access to every object. Unless nothing has been uploaded yet, ",
               "allow s3:GetObject for these credentials: ", credentials()));
  }

  entries.resize(keys.size());
  bool found_any = false;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (entries[i] && entry_fault(*entries[i], keys[i])) {
      if (purpose != Purpose::kRepeat) count(&RemoteCounts::bad_signatures);
      report(RemoteFault::kBadSignature, "ignoring entries of",
             cat(keys[i].hash.hex(), " is damaged, or not signed by a key of KPACK_REMOTE_KEY_FILE"));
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

void RemoteStore::put(std::span<const Entry> entries) {
  if (!can_write() || entries.empty()) return;
  if (Clock::now() > last_upload_at_.load()) {
    fail_for(KPK_REMOTE_TIMEOUT, writes_, "it did not take the last uploads in time; see KPACK_REMOTE_TIMEOUT");
    return;
  }
  kpk_remote_outcome outcome{};
  // A service may refuse to replace an object, or to do so soon after another replica has written it.
  const bool is_stored = upload(entries, outcome) || (is_refusal(outcome) && holds_all(entries));
  if (!check(is_stored, writes_, outcome)) return;
  count(&RemoteCounts::uploads, entries.size());
  leave_trial_entry();
}

/// Writes it only if it is missing, since all the writers of a fleet would otherwise rewrite one object.
void RemoteStore::leave_trial_entry() {
  if (has_written_) return;
  if (session_.load()->store.has_leases == 0) {
    const std::optional<Entry> found = get_quietly(trial_key());
    if (!found || *found == nullptr) put_quietly(empty_entry(trial_key()));
  }
  has_written_ = true;
}

std::optional<Entry> RemoteStore::get_quietly(CacheKey key) {
  if (!can_read()) return std::nullopt;
  Entries found;
  kpk_remote_outcome outcome{};
  if (download({&key, 1}, found, outcome))
    return found[0] && !entry_fault(*found[0], key) ? to_entry(found[0]) : nullptr;
  log_.debug("cannot read ", key.hash.hex(), " in the remote cache: ", outcome.text);
  return std::nullopt;
}

bool RemoteStore::put_quietly(const Entry& entry) {
  if (!can_write() || Clock::now() > last_upload_at_.load()) return false;
  kpk_remote_outcome outcome{};
  if (upload({&entry, 1}, outcome)) return true;
  log_.debug("cannot write ", entry_key(*entry).hash.hex(), " to the remote cache: ", outcome.text);
  return false;
}

bool RemoteStore::lease(const std::string& name, std::chrono::milliseconds duration) {
  if (!has_leases()) return true;
  const Span span(log_.trace(), "remote", [&] { return "lease " + name; });
  const Session& session = *session_;
  kpk_remote_outcome outcome{};
  const int result =
      session.table->lease(session.store.state, name.c_str(), static_cast<uint32_t>(duration.count()), &outcome);
  check(result != KPK_REMOTE_FAILED, writes_, outcome);
  return result != 0;
}

void RemoteStore::renew(const std::string& name, std::chrono::milliseconds duration) {
  if (!has_leases()) return;
  const Session& session = *session_;
  kpk_remote_outcome outcome{};
  const int result =
      session.table->renew(session.store.state, name.c_str(), static_cast<uint32_t>(duration.count()), &outcome);
  check(result != KPK_REMOTE_FAILED, writes_, outcome);
}

bool RemoteStore::try_out() {
  CacheKey key = trial_key();
  if (can_write()) {
    kpk_remote_outcome outcome{};
    bool is_stored = upload(std::array{empty_entry(key)}, outcome);
    if (!is_stored && is_refusal(outcome) && holds_all(std::array{empty_entry(key)})) {
      // Only a new key tells a writer that may not replace objects from one that may not write at all.
      key = CacheKey::of({"probe", temporary_name()});
      is_stored = upload(std::array{empty_entry(key)}, outcome);
    }
    has_written_ = check(is_stored, writes_, outcome);
  }
  const bool is_there = get({&key, 1})[0].has_value();
  if (!is_there && has_written_ && problem().empty()) {
    fail_for(KPK_REMOTE_SERVER_ERROR, reads_,
             "it has taken an entry and does not give it back; a cache in front of it may be keeping misses");
  }
  return is_there;
}

}  // namespace kpk
