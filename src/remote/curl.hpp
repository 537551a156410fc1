#pragma once

// What both kinds of store need of libcurl.

#include <curl/curl.h>

#include "os/mutex.hpp"
#include "os/process.hpp"
#include "remote/metadata_address.hpp"
#include "remote/store.hpp"

namespace kpk::remote {

struct CurlDeleter {
  void operator()(CURL* handle) const { curl_easy_cleanup(handle); }
};
using Easy = std::unique_ptr<CURL, CurlDeleter>;

/// libcurl's own sockets would be inherited by the programs that the host starts.
inline curl_socket_t open_socket(void* /*data*/, curlsocktype /*purpose*/, curl_sockaddr* peer) {
  return is_metadata_address(peer->addr)
             ? CURL_SOCKET_BAD
             : static_cast<curl_socket_t>(open_private_socket(peer->family, peer->socktype, peer->protocol));
}

inline Easy make_easy(const std::string& url, const Trust& trust) {
  Easy easy(curl_easy_init());
  if (!easy) throw std::bad_alloc();
  curl_easy_setopt(easy.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(easy.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy.get(), CURLOPT_TCP_KEEPALIVE, 1L);
#if LIBCURL_VERSION_NUM >= 0x075700
  curl_easy_setopt(easy.get(), CURLOPT_QUICK_EXIT, 1L);  // Giving up must not wait for a name server.
#endif
  curl_easy_setopt(easy.get(), CURLOPT_OPENSOCKETFUNCTION, open_socket);
  trust.apply_to(easy.get());
  return easy;
}

/// libcurl's fixed texts, unlike its detailed ones, never quote a URL.
inline void check(CURLcode code) {
  if (code == CURLE_OK) return;
  if (code == CURLE_OPERATION_TIMEDOUT) fail_with(KPK_REMOTE_TIMEOUT, "it did not answer in time");
  const bool is_untrusted = code == CURLE_PEER_FAILED_VERIFICATION;
  const bool is_unreachable = is_untrusted || code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST ||
                              code == CURLE_COULDNT_RESOLVE_PROXY || code == CURLE_SSL_CONNECT_ERROR;
  fail_with(is_unreachable ? KPK_REMOTE_UNREACHABLE : KPK_REMOTE_SERVER_ERROR, curl_easy_strerror(code),
            is_untrusted ? "; see KPACK_REMOTE_CA_FILE" : "");
}

/// A decoded part of a URL, or empty if it has none. Throws if it is no URL.
inline std::string url_part(const std::string& url, CURLUPart part) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK) {
    fail(ErrorKind::kInvalidArgument,
         "KPACK_REMOTE is not a URL. Percent-encode any password in it, or put that into KPACK_REMOTE_TOKEN");
  }
  char* text = nullptr;
  curl_url_get(parsed.get(), part, &text, part == CURLUPART_PORT ? 0 : CURLU_URLDECODE);
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return text != nullptr ? text : "";
}

inline std::string without_last_slashes(const std::string& text) {
  return text.substr(0, text.find_last_not_of('/') + 1);
}

/// Connections that no thread is using. Thread-safe.
template <class Connection>
class Idle {
 public:
  ~Idle() { disown_if_forked(); }

  /// Null if there is none.
  std::unique_ptr<Connection> take() {
    const Lock lock(mutex_);
    disown_if_forked();
    if (connections_.empty()) return nullptr;
    std::unique_ptr<Connection> connection = std::move(connections_.back());
    connections_.pop_back();
    return connection;
  }

  void give_back(std::unique_ptr<Connection> connection) {
    const Lock lock(mutex_);
    connections_.push_back(std::move(connection));
  }

 private:
  /// A child must neither use its parent's connections nor say goodbye on them.
  void disown_if_forked() KPK_REQUIRES(mutex_) {
    if (process_ == process_id()) return;
    process_ = process_id();
    for (std::unique_ptr<Connection>& connection : connections_) [[maybe_unused]]
      const Connection* const inherited = connection.release();
    connections_.clear();
  }

  Mutex mutex_;
  int process_ KPK_GUARDED_BY(mutex_) = process_id();
  std::vector<std::unique_ptr<Connection>> connections_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::remote
