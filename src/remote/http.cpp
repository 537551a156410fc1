// A web server, a WebDAV server or a CDN.

#include "os/files.hpp"
#include "remote/object_store.hpp"

namespace kpk::remote {
namespace {

class HttpStore final : public ObjectStore {
 public:
  explicit HttpStore(const Options& options) : ObjectStore(options), options_(options) {
    url_part(options.url, CURLUPART_HOST);  // Throws if it is no URL.
    const size_t query = std::min(options.url.find('?'), options.url.size());
    base_ = without_last_slashes(options.url.substr(0, query));
    query_ = options.url.substr(query);
  }

  std::string describe_credentials() const override {
    if (!options_.token.empty()) return "KPACK_REMOTE_TOKEN";
    return query_.empty() && url_part(base_, CURLUPART_USER).empty() ? "none" : "the URL";
  }

 private:
  std::string url_of(const std::string& path) const override { return cat(base_, path, query_); }

  void authorise(HttpRequest& request) override {
    request.follows_redirections = request.method == "GET";
    if (!options_.token.empty()) request.headers.push_back("Authorization: Bearer " + options_.token);
    if (request.follows_redirections) return;
    // A redirection may have left them out of the URL.
    request.user = url_part(base_, CURLUPART_USER);
    request.password = url_part(base_, CURLUPART_PASSWORD);
  }

  void prepare(Allowance& allowance) override {
    options_.trust->prepare_for(base_);
    allowance.restart();
  }

  /// WebDAV refuses a PUT into a folder that does not exist. It answers MKCOL with 405 for one that does.
  bool repair(const HttpResponse& refusal, const std::string& path, Allowance& allowance) override {
    const auto make_folder = [&](const std::string& folder) {
      return client_.send(request_for("MKCOL", url_of(folder + '/'), {}), allowance).status;
    };
    if (refusal.status != 409 && refusal.status != 404) return false;
    allowance.restart();  // Each folder of a batch takes round trips of its own.
    const std::string folder = parent_path(path);
    long status = make_folder(folder);
    if (status == 409) {
      for (const std::string& each : {std::string(), parent_path(folder), folder}) status = make_folder(each);
    }
    return status == 201 || status == 405;
  }

  std::string remedy_for(const HttpResponse& refusal) const override {
    if (refusal.status == 401 || refusal.status == 403) return "see KPACK_REMOTE_TOKEN";
    return refusal.status == 405 ? "allow PUT there, or set KPACK_REMOTE_READ_ONLY=1" : "";
  }

  const Options options_;
  std::string base_;
  std::string query_;  ///< With its "?", as in a signed CDN address.
};

}  // namespace

std::unique_ptr<Store> make_http_store(const Options& options) { return std::make_unique<HttpStore>(options); }

}  // namespace kpk::remote
