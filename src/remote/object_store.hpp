// What HTTP servers and S3 share: an object for each entry, read by GET and written by PUT.
#pragma once

#include "remote/http_client.hpp"

namespace kpk::remote {

class ObjectStore : public Store {
 public:
  Absence get(const std::vector<std::string>& names, const Found& found, Allowance& allowance) override;
  void put(const std::vector<Object>& objects, Allowance& allowance) override;

 protected:
  explicit ObjectStore(const Options& options) : client_(options.trust) {}

  /// It carries credentials only if `url` has the store's own scheme, host and port.
  HttpRequest request_for(const char* method, const std::string& url, std::string_view body);

  /// `path` is "/v1/ab/ab...".
  virtual std::string url_of(const std::string& path) const = 0;
  /// Adds the credentials.
  virtual void authorise(HttpRequest& request) = 0;
  /// Does what has a time of its own, and then restarts the allowance.
  virtual void prepare(Allowance& allowance) = 0;
  /// Is given the path of each refused request. Says whether it has removed the cause, so that the request is worth
  /// sending once more.
  virtual bool repair(const HttpResponse& refusal, const std::string& path, Allowance& allowance) = 0;
  virtual std::string remedy_for(const HttpResponse& refusal) const = 0;

  HttpClient client_;

 private:
  struct Item {
    std::string path;
    std::string_view body;
  };

  /// `accept` says whether a response is no refusal.
  void send_all(const char* method, const std::vector<Item>& items,
                const std::function<bool(size_t, const HttpResponse&)>& accept, Allowance& allowance);
};

}  // namespace kpk::remote
