// The table that libkpack calls.

#include <openssl/crypto.h>

#include "os/fork_gate.hpp"
#include "remote/curl.hpp"
#include "remote/signature.hpp"

namespace kpk::remote {
namespace {

struct Session {
  Keys keys;
  std::chrono::milliseconds timeout;
  std::unique_ptr<Store> store;
  ForkGate fork_gate;
  SharedLimits limits{};
};

void write_text(std::string_view text, kpk_remote_outcome* out) {
  out->text[text.copy(out->text, sizeof out->text - 1)] = '\0';
}

template <class Action>
int reporting(kpk_remote_outcome* outcome, const Action& action) {
  try {
    outcome->fault = KPK_REMOTE_NO_FAULT;
    return action();
  } catch (const std::exception& failure) {
    const auto* const remote = dynamic_cast<const RemoteError*>(&failure);
    outcome->fault = remote != nullptr ? remote->fault : KPK_REMOTE_SERVER_ERROR;
    write_text(failure.what(), outcome);
    return KPK_REMOTE_FAILED;
  }
}

template <class Action>
int exchange(void* state, kpk_remote_outcome* outcome, const Action& action) {
  const ScopedNoSigpipe no_sigpipe;
  Session& session = *static_cast<Session*>(state);
  const ScopedForkGate gate(&session.fork_gate);
  Allowance allowance(session.timeout, session.limits);
  return reporting(outcome, [&] { return action(session, allowance); });
}

std::unique_ptr<Store> make_store(const Options& options) {
  const std::string scheme = lower(options.url.substr(0, options.url.find("://")));
  if (scheme == "redis" || scheme == "rediss" || scheme == "valkey" || scheme == "valkeys")
    return make_redis_store(options);
  if (scheme == "http" || scheme == "https") return make_http_store(options);
  if (scheme == "s3") return make_s3_store(options);
  fail(ErrorKind::kInvalidArgument, "KPACK_REMOTE must start with redis://, rediss://, http://, https:// or s3://");
}

/// The plug-in has its own copy of allow_fork(), which this leads on to the library's.
ForkGate gate_of(const kpk_remote_options& options) {
  return [allow_fork = options.allow_fork](const std::function<void()>& block) {
    allow_fork([](const void* data) { (*static_cast<const std::function<void()>*>(data))(); }, &block);
  };
}

int open_store(const kpk_remote_options* given, kpk_remote_store* opened, kpk_remote_outcome* outcome) {
  return reporting(outcome, [&] {
    // OpenSSL's clean-up at exit would run beside an upload.
    [[maybe_unused]] static const bool is_prepared =
        OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1 && curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    load_network_libraries();
    const Options options{given->url, given->token, std::make_shared<Trust>(given->ca_file),
                          std::chrono::milliseconds(given->timeout_ms), given->expiry_seconds};
    std::unique_ptr<Store> store = make_store(options);
    auto* const session = new Session{Keys(given->key_file), options.timeout, std::move(store), gate_of(*given)};
    session->limits.is_exiting = given->is_exiting;
    *opened = {session, given->read_only == 0 && session->keys.can_seal() ? 1U : 0U,
               session->store->has_leases() ? 1U : 0U};
    return 0;
  });
}

void close_store(void* state) {
  const ScopedNoSigpipe no_sigpipe;
  delete static_cast<Session*>(state);
}

int get_entries(void* state, const kpk_remote_item* items, size_t count, kpk_remote_found found, void* receiver,
                kpk_remote_outcome* outcome) {
  bool has_found = false;
  const int result = exchange(state, outcome, [&](Session& session, Allowance& allowance) {
    std::vector<std::string> names;
    for (const kpk_remote_item& item : std::span(items, count)) names.emplace_back(item.name);
    const auto take = [&](size_t i, std::string_view object) {
      const std::string_view entry = session.keys.unseal(names[i], object).value_or(std::string_view());
      has_found = has_found || !entry.empty();
      found(receiver, i, entry.data(), entry.size());
    };
    if (session.store->get(names, take, allowance) == Store::Absence::kOrDenied)
      outcome->fault = KPK_REMOTE_ABSENT_OR_DENIED;
    return 0;
  });
  if (outcome->fault == KPK_REMOTE_TIMEOUT && !has_found) ++static_cast<Session*>(state)->limits.timeouts;
  return result;
}

int put_entries(void* state, const kpk_remote_item* items, size_t count, kpk_remote_outcome* outcome) {
  return exchange(state, outcome, [&](Session& session, Allowance& allowance) {
    std::vector<Object> objects;
    for (const kpk_remote_item& item : std::span(items, count))
      objects.push_back({item.name, session.keys.seal(item.name, {item.bytes, item.size})});
    session.store->put(objects, allowance);
    return 0;
  });
}

int take_lease(void* state, const char* name, uint32_t milliseconds, kpk_remote_outcome* outcome) {
  return exchange(state, outcome, [&](Session& session, Allowance& allowance) {
    return session.store->lease(name, milliseconds, allowance) ? 1 : 0;
  });
}

int renew_lease(void* state, const char* name, uint32_t milliseconds, kpk_remote_outcome* outcome) {
  return exchange(state, outcome, [&](Session& session, Allowance& allowance) {
    session.store->renew(name, milliseconds, allowance);
    return 0;
  });
}

void describe_credentials(void* state, kpk_remote_outcome* outcome) {
  reporting(outcome, [&] {
    write_text(static_cast<Session*>(state)->store->describe_credentials(), outcome);
    return 0;
  });
}

constexpr kpk_remote_table kTable{open_store, close_store, get_entries,         put_entries,
                                  take_lease, renew_lease, describe_credentials};

}  // namespace
}  // namespace kpk::remote

// NOLINTNEXTLINE(readability-identifier-naming): a C name.
extern "C" [[gnu::visibility("default")]] const kpk_remote_table kpk_remote_v3 = kpk::remote::kTable;
