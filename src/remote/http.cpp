// HTTP's GET and PUT, and S3, which is those with other credentials.

#include <algorithm>
#include <cstdlib>
#include <list>
#include <utility>

#include "remote/curl.hpp"
#include "remote/signature.hpp"

namespace kpk::remote {
namespace {

struct Endpoint {
  std::string base;
  std::string query;  ///< With its "?", as in a signed CDN address.
  std::vector<std::string> headers;
  bool is_s3 = false;
  std::string signing;  ///< For CURLOPT_AWS_SIGV4, or empty.
  std::string access_key;
  std::string secret_key;
};

/// It holds the connections.
struct Multi {
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> handle{curl_multi_init(), curl_multi_cleanup};
};

class Transfer {
 public:
  /// `upload` is null for a GET.
  Transfer(CURLM* multi, const Endpoint& endpoint, const Options& options, const std::string& name,
           const std::string* upload, Deadline& deadline)
      : multi_(multi),
        deadline_(deadline),
        easy_(make_easy(cat(endpoint.base, "/v1/", name.substr(0, 2), '/', name, endpoint.query), options)) {
    CURL* const easy = easy_.get();
    for (const std::string& header : endpoint.headers) add_header(header);
    if (!endpoint.signing.empty()) {
      add_header("x-amz-content-sha256: " + sha256_hex(upload != nullptr ? *upload : ""));
      curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, endpoint.signing.c_str());
      curl_easy_setopt(easy, CURLOPT_USERNAME, endpoint.access_key.c_str());
      curl_easy_setopt(easy, CURLOPT_PASSWORD, endpoint.secret_key.c_str());
    }
    if (upload != nullptr) {
      add_header("Content-Type: application/octet-stream");
      if (endpoint.signing.empty()) add_header("Expect:");  // It costs a round trip; a signature would include it.
      curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, "PUT");
      curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(upload->size()));
      curl_easy_setopt(easy, CURLOPT_POSTFIELDS, upload->data());
      deadline.allow_for(upload->size());
    } else if (!endpoint.is_s3) {
      curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
      curl_easy_setopt(easy, CURLOPT_MAXREDIRS, 3L);
    }
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, this);
    curl_multi_add_handle(multi, easy);
  }
  ~Transfer() { curl_multi_remove_handle(multi_, easy_.get()); }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  /// Says whether it has started again, as S3 asks for after these two statuses.
  bool finish() {
    curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
    if ((status != 500 && status != 503) || std::exchange(is_retry_, true)) return false;
    body.clear();
    curl_multi_remove_handle(multi_, easy_.get());
    curl_multi_add_handle(multi_, easy_.get());
    return true;
  }

  /// What S3 calls the error, or empty.
  std::string code() const {
    const size_t start = body.find("<Code>");
    return start == std::string::npos ? ""
                                      : printable(body.substr(start + 6, body.find('<', start + 6) - start - 6), 40);
  }

  [[noreturn]] void fail_with_status() const {
    fail(ErrorKind::kIo, trim(cat("it answered with status ", status, ' ', code())));
  }

  long status = 0;
  std::string body;

 private:
  void add_header(const std::string& header) { headers_.reset(curl_slist_append(headers_.release(), header.c_str())); }

  static size_t receive(char* bytes, size_t /*one*/, size_t size, void* self) noexcept {
    Transfer& transfer = *static_cast<Transfer*>(self);
    try {
      transfer.deadline_.allow_for(size);
      return transfer.body.append(bytes, size).size() <= kLargestObject ? size : 0;
    } catch (const std::bad_alloc&) {
      return 0;
    }
  }

  CURLM* multi_;
  Deadline& deadline_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  Easy easy_;
  bool is_retry_ = false;
};

class HttpStore final : public Store {
 public:
  HttpStore(Options options, Endpoint endpoint) : options_(std::move(options)), endpoint_(std::move(endpoint)) {}

  std::vector<std::optional<std::string>> get(const std::vector<std::string>& names, Deadline& deadline) override {
    std::vector<std::optional<std::string>> found;
    run(
        names.size(), deadline, [&](size_t i) { return std::pair(&names[i], nullptr); },
        [&](Transfer& transfer) {
          if (transfer.status != 200 && !means_absent(transfer)) transfer.fail_with_status();
          found.push_back(transfer.status == 200 ? std::optional(std::move(transfer.body)) : std::nullopt);
        });
    return found;
  }

  void put(const std::vector<Object>& objects, Deadline& deadline) override {
    run(
        objects.size(), deadline, [&](size_t i) { return std::pair(&objects[i].name, &objects[i].bytes); },
        [](const Transfer& transfer) {
          if (transfer.status / 100 != 2) transfer.fail_with_status();
        });
  }

 private:
  /// To a reader that may not list the bucket, S3 and a CDN in front of it deny access to what is not there.
  static bool means_absent(const Transfer& transfer) {
    if (transfer.status == 403) return transfer.code() == "AccessDenied";
    return (transfer.status == 404 && transfer.code() != "NoSuchBucket") || transfer.status == 410;
  }

  /// All at once. `describe` gives a request's name and upload, and `take` gets the results in order.
  template <class Describe, class Take>
  void run(size_t count, Deadline& deadline, const Describe& describe, const Take& take) {
    std::unique_ptr<Multi> multi = idle_.take();
    if (!multi) multi = std::make_unique<Multi>();
    CURLM* const handle = multi->handle.get();
    std::list<Transfer> transfers;
    for (size_t i = 0; i < count; ++i)
      transfers.emplace_back(handle, endpoint_, options_, *describe(i).first, describe(i).second, deadline);
    for (size_t left = count; left > 0;) {
      int ignored = 0;
      curl_multi_perform(handle, &ignored);
      while (const CURLMsg* const message = curl_multi_info_read(handle, &ignored)) {
        Transfer* transfer = nullptr;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        check(message->data.result);
        left -= transfer->finish() ? 0 : 1;
      }
      if (left > 0) curl_multi_poll(handle, nullptr, 0, deadline.next_wait(), nullptr);
    }
    for (Transfer& transfer : transfers) take(transfer);
    transfers.clear();
    idle_.give_back(std::move(multi));
  }

  const Options options_;
  const Endpoint endpoint_;
  Idle<Multi> idle_;
};

std::string without_last_slashes(const std::string& text) { return text.substr(0, text.find_last_not_of('/') + 1); }

/// The first of these variables that is set.
std::string first_of(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* const value = std::getenv(name); value != nullptr && !trim(value).empty())
      return std::string(trim(value));
  }
  return {};
}

}  // namespace

std::unique_ptr<Store> make_http_store(const Options& options) {
  url_part(options.url, CURLUPART_HOST);
  const size_t query = std::min(options.url.find('?'), options.url.size());
  Endpoint endpoint{without_last_slashes(options.url.substr(0, query)), options.url.substr(query)};
  if (!options.token.empty()) endpoint.headers.push_back("Authorization: Bearer " + options.token);
  return std::make_unique<HttpStore>(options, std::move(endpoint));
}

std::unique_ptr<Store> make_s3_store(const Options& options) {
  const std::string bucket = url_part(options.url, CURLUPART_HOST);
  const std::string prefix = without_last_slashes(url_part(options.url, CURLUPART_PATH));
  // Older versions of libcurl sign other characters wrongly.
  if (!std::ranges::all_of(prefix, [](char c) { return is_letter(c) || is_digit(c) || contains("/-_.", {&c, 1}); })) {
    fail(ErrorKind::kInvalidArgument, "keep the prefix of an S3 URL to letters, digits and / - _ .");
  }
  std::string region = first_of({"AWS_REGION", "AWS_DEFAULT_REGION"});
  if (region.empty()) region = "us-east-1";
  const std::string custom = without_last_slashes(first_of({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}));
  const std::string host = cat("s3.", region, ".amazonaws.com");
  // Amazon's certificate does not cover a bucket with dots as a host name.
  const std::string base = !custom.empty()         ? cat(custom, '/', bucket)
                           : contains(bucket, ".") ? cat("https://", host, '/', bucket)
                                                   : cat("https://", bucket, '.', host);
  Endpoint endpoint{.base = base + prefix,
                    .is_s3 = true,
                    .access_key = first_of({"AWS_ACCESS_KEY_ID"}),
                    .secret_key = first_of({"AWS_SECRET_ACCESS_KEY"})};
  if (!endpoint.access_key.empty()) endpoint.signing = cat("aws:amz:", region, ":s3");
  if (const std::string token = first_of({"AWS_SESSION_TOKEN"}); !token.empty())
    endpoint.headers.push_back("x-amz-security-token: " + token);
  return std::make_unique<HttpStore>(options, std::move(endpoint));
}

}  // namespace kpk::remote
