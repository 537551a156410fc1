// Amazon's S3, and the servers that imitate it.

#include <algorithm>

#include "remote/aws_credentials.hpp"
#include "remote/object_store.hpp"

namespace kpk::remote {
namespace {

bool is_ip_address(std::string_view host) {
  return host.starts_with('[') || std::ranges::all_of(host, [](char c) { return is_digit(c) || c == '.'; });
}

/// The bucket's address, with the bucket in its host name or in its path as `addressing_style` says.
std::string bucket_url(const AwsConfig& config, const std::string& bucket) {
  const std::string style = lower(config.setting({}, "s3.addressing_style"));
  if (!style.empty() && style != "auto" && style != "path" && style != "virtual") {
    fail(ErrorKind::kInvalidArgument, "the AWS profile's addressing_style is '", printable(style, 40),
         "'; write auto, path or virtual");
  }
  const std::string custom = config.custom_endpoint("S3");
  const std::string endpoint = custom.empty() ? "https://" + config.amazons_host("S3") : custom;
  // Amazon's certificate does not cover a bucket with dots as a host name, and another server may have no such names.
  const bool suits_host = custom.empty() && !contains(bucket, ".");
  const bool is_in_host = style == "virtual" || (style != "path" && suits_host);
  if (!is_in_host || is_ip_address(url_part(endpoint, CURLUPART_HOST))) return cat(endpoint, '/', bucket);
  const size_t host = endpoint.find("://") + 3;
  return cat(endpoint.substr(0, host), bucket, '.', endpoint.substr(host));
}

class S3Store final : public ObjectStore {
 public:
  explicit S3Store(const Options& options)
      : ObjectStore(options),
        trust_(options.trust),
        region_(config_.region()),
        credentials_(config_, options),
        base_(bucket_url(config_, url_part(options.url, CURLUPART_HOST)) +
              aws_encode(without_last_slashes(url_part(options.url, CURLUPART_PATH)), "/")) {}

  std::string describe_credentials() const override { return credentials_.source(); }

 private:
  std::string url_of(const std::string& path) const override { return base_ + path; }

  void authorise(HttpRequest& request) override {
    // Only a redirection leads to an address with a query, which then holds a signature of its own.
    if (!contains(request.url, "?")) sign_for_aws(request, credentials_.keys(), region_, "s3");
  }

  void prepare(Allowance& allowance) override {
    trust_->prepare_for(base_);
    credentials_.refresh(allowance.shared());
    allowance.restart();
  }

  bool repair(const HttpResponse& refusal, const std::string& /*path*/, Allowance& allowance) override {
    const std::string code = refusal.element("Code");
    const bool blames_keys = contains(code, "Token") || code == "InvalidAccessKeyId" || code == "SignatureDoesNotMatch";
    if (!blames_keys || !credentials_.replace(allowance.shared())) return false;
    allowance.restart();
    return true;
  }

  std::string remedy_for(const HttpResponse& refusal) const override {
    const std::string region = refusal.region.empty() ? printable(refusal.element("Region"), 40) : refusal.region;
    if (!region.empty() && region != region_) return "set AWS_REGION=" + region;
    if (refusal.element("Code") == "RequestTimeTooSkewed") return "this machine's clock is wrong";
    return refusal.status == 403 || refusal.status == 400 ? "its credentials are " + credentials_.source() : "";
  }

  const std::shared_ptr<const Trust> trust_;
  const AwsConfig config_{};
  const std::string region_;
  AwsCredentials credentials_;
  const std::string base_;
};

}  // namespace

std::unique_ptr<Store> make_s3_store(Options options) {
  const std::string bundle = options.trust->is_named() ? "" : AwsConfig().ca_bundle();
  if (!bundle.empty()) options.trust = std::make_shared<Trust>(bundle);
  return std::make_unique<S3Store>(options);
}

}  // namespace kpk::remote
