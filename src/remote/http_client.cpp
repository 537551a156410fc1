#include "remote/http_client.hpp"

#include <algorithm>
#include <list>
#include <random>

#include "os/fork_gate.hpp"

namespace kpk::remote {
namespace {

constexpr size_t kLongestErrorBody = 16 << 10;

bool asks_for_retry(const HttpResponse& response) {
  const long status = response.status;
  return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504) ||
         (status == 400 && response.element("Code") == "RequestTimeout");
}

bool is_broken_connection(CURLcode result) {
  return result == CURLE_GOT_NOTHING || result == CURLE_RECV_ERROR || result == CURLE_SEND_ERROR;
}

class Transfer {
 public:
  Transfer(CURLM* multi, const HttpRequest& request, size_t position, const Trust& trust, Allowance& allowance)
      : index(position), multi_(multi), allowance_(allowance), easy_(make_easy(request.url, trust)) {
    CURL* const easy = easy_.get();
    for (const std::string& header : request.headers) add_header(header);
    if (request.method != "GET") {
      add_header("Expect:");  // It would cost a round trip.
      curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request.method.c_str());
    }
    if (!request.body.empty()) {
      curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
      curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request.body.data());
      allowance.allow_for_upload(request.body.size());
    }
    if (!request.user.empty()) {
      curl_easy_setopt(easy, CURLOPT_USERNAME, request.user.c_str());
      curl_easy_setopt(easy, CURLOPT_PASSWORD, request.password.c_str());
    }
    if (request.follows_redirections) allow_redirections(lower(request.url).starts_with("https:"));
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive_body);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(easy, CURLOPT_RESOLVER_START_FUNCTION, note_resolver);
    for (const CURLoption option :
         {CURLOPT_WRITEDATA, CURLOPT_HEADERDATA, CURLOPT_RESOLVER_START_DATA, CURLOPT_PRIVATE})
      curl_easy_setopt(easy, option, this);
    curl_multi_add_handle(multi, easy);
  }
  ~Transfer() { curl_multi_remove_handle(multi_, easy_.get()); }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  /// Says whether the response is final. If not, start_if_due() sends the request again.
  bool finish(CURLcode result) {
    curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &response.status);
    if (is_too_large_) fail_for_size();
    if (is_cut_short_) result = CURLE_OK;
    const bool is_transient = result == CURLE_OK ? asks_for_retry(response) : is_broken_connection(result);
    if (is_transient && plan_retry()) return false;
    check(result);
    const char* location = nullptr;
    curl_easy_getinfo(easy_.get(), CURLINFO_REDIRECT_URL, &location);
    if (location != nullptr) response.location = location;
    return true;
  }

  void start_if_due() {
    if (!retry_at_ || Clock::now() < *retry_at_) return;
    retry_at_.reset();
    response = {};
    is_cut_short_ = false;
    curl_multi_add_handle(multi_, easy_.get());
  }

  /// Whether a thread of libcurl's may be looking up the host's name, and so hold a lock of the C library's.
  bool is_resolving() const {
    curl_off_t resolved_after = 0;
    curl_easy_getinfo(easy_.get(), CURLINFO_NAMELOOKUP_TIME_T, &resolved_after);
    return has_started_resolver_ && resolved_after == 0;
  }

  const size_t index;
  HttpResponse response;

 private:
  void add_header(const std::string& header) { headers_.reset(curl_slist_append(headers_.release(), header.c_str())); }

  void allow_redirections(bool is_secure) {
    curl_easy_setopt(easy_.get(), CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy_.get(), CURLOPT_MAXREDIRS, 3L);
    // Its successor is missing from the older libraries that this plug-in may be run with.
    constexpr auto kRedirectionProtocols = static_cast<CURLoption>(CURLOPTTYPE_LONG + 182);
    curl_easy_setopt(easy_.get(), kRedirectionProtocols,
                     static_cast<long>(CURLPROTO_HTTPS | (is_secure ? 0 : CURLPROTO_HTTP)));
  }

  /// The wait doubles, and is drawn at random so that a fleet does not come back all at once.
  bool plan_retry() {
    constexpr unsigned kMostRetries = 2;
    constexpr unsigned kFirstWait = 50;
    if (retries_ == kMostRetries) return false;
    const unsigned longest = kFirstWait << retries_++;
    curl_off_t asked = 0;
    curl_easy_getinfo(easy_.get(), CURLINFO_RETRY_AFTER, &asked);
    const int64_t wait =
        std::max<int64_t>(std::min<int64_t>(asked, INT32_MAX) * 1000, longest - std::random_device()() % (longest / 2));
    if (wait >= allowance_.milliseconds_left()) return false;
    curl_multi_remove_handle(multi_, easy_.get());
    retry_at_ = Clock::now() + std::chrono::milliseconds(wait);
    return true;
  }

  /// Returns `size`, or 0 to end the transfer.
  template <class Action>
  static size_t receive(void* self, size_t size, const Action& action) noexcept {
    Transfer& transfer = *static_cast<Transfer*>(self);
    try {
      transfer.allowance_.milliseconds_left();  // libcurl may read for long without returning.
      transfer.is_too_large_ = !transfer.allowance_.count_answer(size);
      return !transfer.is_too_large_ && action(transfer) ? size : 0;
    } catch (const std::exception&) {
      return 0;
    }
  }

  static int note_resolver(void* /*resolver*/, void* /*reserved*/, void* self) noexcept {
    static_cast<Transfer*>(self)->has_started_resolver_ = true;
    return 0;
  }

  static size_t receive_body(char* bytes, size_t /*one*/, size_t size, void* self) noexcept {
    return receive(self, size, [&](Transfer& transfer) {
      HttpResponse& response = transfer.response;
      curl_easy_getinfo(transfer.easy_.get(), CURLINFO_RESPONSE_CODE, &response.status);
      transfer.is_cut_short_ = response.body.append(bytes, size).size() > kLongestErrorBody && !response.is_success();
      return !transfer.is_cut_short_;
    });
  }

  static size_t receive_header(char* bytes, size_t /*one*/, size_t size, void* self) noexcept {
    return receive(self, size, [&](Transfer& transfer) {
      const std::string line = lower({bytes, size});
      if (std::string_view rest = line; consume_prefix(rest, "x-amz-bucket-region:"))
        transfer.response.region = printable(trim(rest), 40);
      return true;
    });
  }

  CURLM* multi_;
  Allowance& allowance_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  Easy easy_;
  unsigned retries_ = 0;
  std::optional<Clock::time_point> retry_at_;
  bool has_started_resolver_ = false;
  bool is_too_large_ = false;
  bool is_cut_short_ = false;
};

}  // namespace

std::string HttpResponse::element(std::string_view name) const {
  const std::string tag = cat('<', name, '>');
  const size_t start = body.find(tag);
  if (start == std::string::npos) return "";
  const std::string_view rest = std::string_view(body).substr(start + tag.size());
  return std::string(trim(rest.substr(0, rest.find('<'))));
}

void HttpResponse::fail(std::string_view who, std::string_view remedy) const {
  // The rest of the body may quote the request. A real code is one short word.
  std::string code = element("Code");
  if (code.size() > 40 || !std::ranges::all_of(code, is_letter)) code.clear();
  const bool is_denial = status == 401 || status == 403 || status == 407 || contains(code, "Token");
  fail_with(is_denial ? KPK_REMOTE_DENIED : KPK_REMOTE_SERVER_ERROR, who,
            is_denial ? " denied access with status " : " answered with status ", status, code.empty() ? "" : " ", code,
            remedy.empty() ? "" : "; ", remedy);
}

void HttpClient::send(const std::vector<HttpRequest>& requests,
                      const std::function<void(size_t, const HttpResponse&)>& take, Allowance& allowance) {
  constexpr long kMostConnections = 32;
  // Where each connection reads the certificates itself, fewer are quicker.
  constexpr long kMostUnsharedConnections = 4;
  std::unique_ptr<Multi> multi = idle_.take();
  if (!multi) multi = std::make_unique<Multi>();
  CURLM* const handle = multi->handle.get();
  curl_multi_setopt(handle, CURLMOPT_MAXCONNECTS, kMostConnections);
  const bool is_slow_to_connect =
      !trust_->is_shared() && !requests.empty() && lower(requests[0].url).starts_with("https:");
  curl_multi_setopt(handle, CURLMOPT_MAX_HOST_CONNECTIONS,
                    is_slow_to_connect ? kMostUnsharedConnections : kMostConnections);
  std::list<Transfer> transfers;
  for (const HttpRequest& request : requests)
    transfers.emplace_back(handle, request, transfers.size(), *trust_, allowance);
  while (!transfers.empty()) {
    int ignored = 0;
    for (Transfer& transfer : transfers) transfer.start_if_due();
    curl_multi_perform(handle, &ignored);
    while (const CURLMsg* const message = curl_multi_info_read(handle, &ignored)) {
      Transfer* transfer = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
      if (message->data.result != CURLE_OK) allowance.milliseconds_left();  // That may be why it has ended.
      if (!transfer->finish(message->data.result)) continue;
      take(transfer->index, transfer->response);
      transfers.remove_if([&](const Transfer& each) { return &each == transfer; });
    }
    if (transfers.empty()) break;
    const int longest = allowance.next_wait();
    const auto wait = [&] { curl_multi_poll(handle, nullptr, 0, longest, nullptr); };
    if (std::ranges::any_of(transfers, &Transfer::is_resolving)) {
      wait();
    } else {
      allow_fork(wait);
    }
  }
  idle_.give_back(std::move(multi));
}

HttpResponse HttpClient::send(const HttpRequest& request, Allowance& allowance) {
  HttpResponse only;
  send({request}, [&](size_t /*index*/, const HttpResponse& response) { only = response; }, allowance);
  return only;
}

}  // namespace kpk::remote
