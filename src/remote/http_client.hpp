// HTTP requests in batches, over connections that are kept, and tried again where a service asks for that.
#pragma once

#include "remote/curl.hpp"

namespace kpk::remote {

struct HttpRequest {
  std::string method;
  std::string url;
  std::vector<std::string> headers;  ///< Each is "Name: value".
  std::string_view body;
  /// By libcurl, which suits only a GET: it may drop another request's body.
  bool follows_redirections = false;
  std::string user;  ///< For basic authentication, or empty.
  std::string password;
};

struct HttpResponse {
  long status = 0;
  std::string body;      ///< Of an error, only the start.
  std::string region;    ///< Where S3 says that the bucket is.
  std::string location;  ///< The whole URL that a redirection leads to, or empty.

  bool is_success() const { return status / 100 == 2; }
  /// The text of the body's first XML element of this name, or empty.
  std::string element(std::string_view name) const;
  /// `who` has answered with this status, and for Amazon's services with a code.
  [[noreturn]] void fail(std::string_view who = "it", std::string_view remedy = {}) const;
};

/// Thread-safe.
class HttpClient {
 public:
  explicit HttpClient(std::shared_ptr<const Trust> trust) : trust_(std::move(trust)) {}

  /// Sends them all at once, and gives each response to `take` as it arrives, with the index of its request.
  void send(const std::vector<HttpRequest>& requests, const std::function<void(size_t, const HttpResponse&)>& take,
            Allowance& allowance);
  HttpResponse send(const HttpRequest& request, Allowance& allowance);

 private:
  /// It holds the connections.
  struct Multi {
    std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> handle{curl_multi_init(), curl_multi_cleanup};
  };

  const std::shared_ptr<const Trust> trust_;
  Idle<Multi> idle_;
};

}  // namespace kpk::remote
