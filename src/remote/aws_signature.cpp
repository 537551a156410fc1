#include "remote/aws_signature.hpp"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <ctime>
#include <map>
#include <utility>

namespace kpk::remote {
namespace {

using Sha256 = std::array<unsigned char, 32>;

std::string hex_of(std::span<const unsigned char> bytes, std::string_view digits = "0123456789abcdef") {
  std::string hex;
  for (const unsigned char byte : bytes) hex += {digits[byte / 16], digits[byte % 16]};
  return hex;
}

std::string sha256_hex(std::string_view bytes) {
  Sha256 digest{};
  EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr);
  return hex_of(digest);
}

template <class Key>
Sha256 hmac(const Key& key, std::string_view text) {
  Sha256 digest{};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), reinterpret_cast<const unsigned char*>(text.data()),
       text.size(), digest.data(), nullptr);
  return digest;
}

/// "20150830T123600Z".
std::string time_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", OPENSSL_gmtime(&now, &parts));
  return text.data();
}

}  // namespace

std::string aws_encode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = is_letter(c) || is_digit(c) || contains("-._~", {&c, 1}) || contains(kept, {&c, 1});
    encoded += is_plain ? cat(c) : '%' + hex_of({&byte, 1}, "0123456789ABCDEF");
  }
  return encoded;
}

void sign_for_aws(HttpRequest& request, const AwsKeys& keys, std::string_view region, std::string_view service) {
  if (keys.access_key.empty()) return;
  const std::string_view address = std::string_view(request.url).substr(request.url.find("://") + 3);
  const size_t slash = std::min(address.find('/'), address.size());
  const std::string time = time_now();
  const std::string body_hash = sha256_hex(request.body);
  // The host is sent as it is signed, with its port.
  std::map<std::string, std::string> headers{
      {"host", std::string(address.substr(0, slash))}, {"x-amz-content-sha256", body_hash}, {"x-amz-date", time}};
  if (!keys.session_token.empty()) headers["x-amz-security-token"] = keys.session_token;

  // Some services refuse a request with a Content-Type that is not signed, so every header is.
  for (const std::string& header : std::exchange(request.headers, {})) {
    const size_t colon = header.find(':');
    headers[lower(header.substr(0, colon))] = trim(std::string_view(header).substr(colon + 1));
  }

  std::string lines;
  std::vector<std::string> names;
  for (const auto& [name, value] : headers) {
    request.headers.push_back(cat(name, ": ", value));
    lines += cat(name, ':', value, '\n');
    names.push_back(name);
  }
  const std::string canonical = cat(request.method, '\n', slash < address.size() ? address.substr(slash) : "/", "\n\n",
                                    lines, '\n', join(names, ";"), '\n', body_hash);
  const std::string day = time.substr(0, time.find('T'));
  const std::string scope = cat(day, '/', region, '/', service, "/aws4_request");
  const Sha256 key = hmac(hmac(hmac(hmac("AWS4" + keys.secret_key, day), region), service), "aws4_request");
  const Sha256 signature = hmac(key, cat("AWS4-HMAC-SHA256\n", time, '\n', scope, '\n', sha256_hex(canonical)));
  request.headers.push_back(cat("Authorization: AWS4-HMAC-SHA256 Credential=", keys.access_key, '/', scope,
                                ", SignedHeaders=", join(names, ";"), ", Signature=", hex_of(signature)));
}

}  // namespace kpk::remote
