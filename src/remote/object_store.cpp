#include "remote/object_store.hpp"

#include <map>

namespace kpk::remote {
namespace {

std::string path_of(const std::string& name) { return cat("/v1/", name.substr(0, 2), '/', name); }

/// Such a redirection keeps the method and the body.
bool is_to_follow(const HttpResponse& response, const std::string& from) {
  const std::string to = lower(response.location);
  const bool is_as_secure =
      to.starts_with("https://") || (to.starts_with("http://") && lower(from).starts_with("http:"));
  return (response.status == 307 || response.status == 308) && is_as_secure;
}

std::string origin_of(const std::string& url) {
  const std::string scheme = lower(url_part(url, CURLUPART_SCHEME));
  const std::string port = url_part(url, CURLUPART_PORT);
  const char* const usual_port = scheme == "https" ? "443" : "80";
  return cat(scheme, "://", lower(url_part(url, CURLUPART_HOST)), ':', port.empty() ? usual_port : port);
}

}  // namespace

HttpRequest ObjectStore::request_for(const char* method, const std::string& url, std::string_view body) {
  HttpRequest request{method, url, {}, body};
  if (!body.empty()) request.headers.emplace_back("Content-Type: application/octet-stream");
  if (origin_of(url) == origin_of(url_of(""))) authorise(request);
  return request;
}

void ObjectStore::send_all(const char* method, const std::vector<Item>& items,
                           const std::function<bool(size_t, const HttpResponse&)>& accept, Allowance& allowance) {
  constexpr unsigned kMostRedirections = 3;
  struct Try {
    size_t item;
    std::string url;
    unsigned redirections = 0;
    bool is_repaired = false;
  };

  prepare(allowance);
  std::vector<Try> left;
  for (size_t i = 0; i < items.size(); ++i) left.push_back({i, url_of(items[i].path)});
  std::optional<HttpResponse> first_failure;
  while (!left.empty()) {
    std::vector<HttpRequest> requests;
    for (const Try& each : left) requests.push_back(request_for(method, each.url, items[each.item].body));
    std::map<size_t, HttpResponse> refused;
    const auto take = [&](size_t i, const HttpResponse& response) {
      if (!accept(left[i].item, response)) refused[i] = response;
    };
    client_.send(requests, take, allowance);

    std::vector<Try> again;
    for (const auto& [i, response] : refused) {
      const Try& last = left[i];
      if (last.redirections < kMostRedirections && is_to_follow(response, last.url)) {
        again.push_back({last.item, response.location, last.redirections + 1, last.is_repaired});
      } else if (!last.is_repaired && !first_failure && repair(response, items[last.item].path, allowance)) {
        again.push_back({last.item, url_of(items[last.item].path), 0, true});
      } else if (!first_failure) {
        first_failure = response;
      }
    }
    left = std::move(again);
  }
  if (first_failure) first_failure->fail("it", remedy_for(*first_failure));
}

Store::Absence ObjectStore::get(const std::vector<std::string>& names, const Found& found, Allowance& allowance) {
  std::vector<Item> items;
  for (const std::string& name : names) items.push_back({path_of(name)});
  Absence absence = Absence::kPlain;
  const auto accept = [&](size_t i, const HttpResponse& response) {
    if (response.status == 200) {
      found(i, response.body);
      return true;
    }
    // To a reader that may not list the bucket, S3 and a CDN in front of it deny access to what is not there.
    if (response.status == 403 && response.element("Code") == "AccessDenied") {
      absence = Absence::kOrDenied;
      return true;
    }
    return (response.status == 404 && response.element("Code") != "NoSuchBucket") || response.status == 410;
  };
  send_all("GET", items, accept, allowance);
  return absence;
}

void ObjectStore::put(const std::vector<Object>& objects, Allowance& allowance) {
  std::vector<Item> items;
  for (const Object& object : objects) items.push_back({path_of(object.name), object.bytes});
  send_all(
      "PUT", items, [](size_t /*index*/, const HttpResponse& response) { return response.is_success(); }, allowance);
}

}  // namespace kpk::remote
