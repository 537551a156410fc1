#include "remote/aws_credentials.hpp"

#include <nlohmann/json.hpp>
#include <thread>

#include "os/files.hpp"
#include "remote/aws_time.hpp"
#include "remote/shell_command.hpp"

namespace kpk::remote {
namespace {

using namespace std::chrono_literals;

constexpr const char* kUseProcess =
    "kpack does not fetch those. Name 'aws configure export-credentials' as a profile's credential_process";

/// Empty stands for never.
WallClock::time_point parse_expiry(const std::string& text) {
  if (text.empty()) return WallClock::time_point::max();
  const std::optional<std::chrono::sys_seconds> time = parse_time(text);
  if (!time) fail_with(KPK_REMOTE_DENIED, "the credentials' Expiration is not a time such as 2030-01-31T12:00:00Z");
  constexpr std::chrono::seconds kLatest{8'000'000'000};  // The clock ends in 2262.
  return WallClock::time_point(std::clamp(time->time_since_epoch(), 0s, kLatest));
}

/// They go into headers, where a line feed would start another.
AwsKeys checked(AwsKeys keys, std::string_view source) {
  const auto is_plain = [](char c) { return c > ' ' && c <= '~'; };
  if (keys.access_key.empty() || keys.secret_key.empty() ||
      !std::ranges::all_of(keys.access_key + keys.session_token, is_plain))
    fail_with(KPK_REMOTE_DENIED, source, " must give both an access key and a secret key, with no spaces in them");
  return keys;
}

std::string role_form(const char* action, const std::string& role, const std::string& session) {
  return cat("Action=", action, "&Version=2011-06-15&RoleArn=", aws_encode(role),
             "&RoleSessionName=", aws_encode(session.empty() ? "kpack" : session));
}

}  // namespace

AwsKeys AwsCredentials::ask_sts(const std::string& form, const AwsKeys& signer, SharedLimits& limits) {
  const std::string region = config_.region();
  const std::string custom = config_.custom_endpoint("STS");
  HttpRequest request{"POST",
                      (custom.empty() ? "https://" + config_.amazons_host("STS") : custom) + '/',
                      {"Content-Type: application/x-www-form-urlencoded"},
                      form};
  sign_for_aws(request, signer, region, "sts");
  options_.trust->prepare_for(request.url);
  // It is usually further away than the store, and is asked once an hour.
  Allowance allowance(3 * options_.timeout, limits);
  HttpResponse response;
  try {
    response = client_.send(request, allowance);
  } catch (const RemoteError& error) {
    fail_with(error.fault, "cannot get the role's credentials from STS: ", error.what());
  }
  if (!response.is_success()) response.fail("STS, which gives the role's credentials,");
  return checked({response.element("AccessKeyId"), response.element("SecretAccessKey"),
                  response.element("SessionToken"), parse_expiry(response.element("Expiration"))},
                 "STS");
}

AwsCredentials::Found AwsCredentials::from_web_identity(const std::string& token_file, const std::string& role,
                                                        const std::string& session, SharedLimits& limits) {
  if (role.empty())
    fail_with(KPK_REMOTE_DENIED, "a web identity needs a role; set AWS_ROLE_ARN, or role_arn in the profile");
  // Kubernetes replaces the token, so it is read each time.
  const std::string file = read_file(token_file, 1 << 20);
  std::string converted;
  const std::string_view token = trim(decode_text(file, converted));
  if (token.empty()) fail_with(KPK_REMOTE_DENIED, "the web identity token in ", token_file, " is empty");
  return {ask_sts(cat(role_form("AssumeRoleWithWebIdentity", role, session), "&WebIdentityToken=", aws_encode(token)),
                  {}, limits),
          "the web identity in " + token_file};
}

/// Neither the command nor its output is ever quoted, since both may hold secrets.
AwsKeys AwsCredentials::from_process(const std::string& command, SharedLimits& limits) const {
  constexpr auto kLongestRun = 10s;
  ShellCommand process(command, config_.environment());
  const Clock::time_point end = Clock::now() + kLongestRun;
  Allowance allowance(options_.timeout, limits);
  while (!process.has_ended()) {
    allowance.restart();  // Only the process's exit is to end it early.
    allowance.milliseconds_left();
    if (Clock::now() > end) fail_with(KPK_REMOTE_TIMEOUT, "credential_process has not ended after 10 s");
    std::this_thread::sleep_for(2ms);
  }
  std::string converted;
  const auto json = nlohmann::json::parse(decode_text(process.output(), converted), nullptr, false);
  if (!json.is_object() || json.value("Version", nlohmann::json()) != 1)
    fail_with(KPK_REMOTE_DENIED,
              "credential_process has failed, or printed no JSON of Version 1; run it by hand to see why");
  const auto text = [&](const char* key) {
    return json.contains(key) && json[key].is_string() ? json[key].get<std::string>() : "";
  };
  return checked({text("AccessKeyId"), text("SecretAccessKey"), text("SessionToken"), parse_expiry(text("Expiration"))},
                 "credential_process");
}

std::optional<AwsCredentials::Found> AwsCredentials::from_profile(const std::string& name, unsigned depth,
                                                                  SharedLimits& limits) {
  constexpr unsigned kMostRoles = 8;
  AwsConfig::Profile profile = config_.profile(name);
  const std::string source = cat("the profile '", printable(name), '\'');
  const bool has_keys = profile.contains("aws_access_key_id");
  // A profile that is another's source, or its own, gives its keys if it has any.
  if (profile.contains("source_profile") && profile.contains("role_arn") && (depth == 0 || !has_keys)) {
    const std::optional<Found> base =
        depth < kMostRoles ? from_profile(profile["source_profile"], depth + 1, limits) : std::nullopt;
    if (!base) fail_with(KPK_REMOTE_DENIED, "the source_profile of ", source, " leads to no credentials");
    std::string form = role_form("AssumeRole", profile["role_arn"], profile["role_session_name"]);
    if (profile.contains("external_id")) form += "&ExternalId=" + aws_encode(profile["external_id"]);
    return Found{ask_sts(form, base->keys, limits), "the role of " + source};
  }
  if (profile.contains("web_identity_token_file"))
    return from_web_identity(profile["web_identity_token_file"], profile["role_arn"], profile["role_session_name"],
                             limits);
  if (has_keys)
    return Found{
        checked({profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"]}, source),
        source};
  if (profile.contains("credential_process"))
    return Found{from_process(profile["credential_process"], limits), "the credential_process of " + source};
  if (profile.contains("sso_session") || profile.contains("sso_start_url") || profile.contains("credential_source"))
    fail_with(KPK_REMOTE_DENIED, source, " takes its credentials from single sign-on or a metadata service, and ",
              kUseProcess);
  return std::nullopt;
}

AwsCredentials::Found AwsCredentials::find(SharedLimits& limits) {
  const auto variable = [&](const char* name) { return config_.variable({name}); };
  if (!variable("AWS_ACCESS_KEY_ID").empty()) {
    return {checked({variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"), variable("AWS_SESSION_TOKEN")},
                    "the environment"),
            "AWS_ACCESS_KEY_ID"};
  }
  if (const std::string token_file = variable("AWS_WEB_IDENTITY_TOKEN_FILE"); !token_file.empty())
    return from_web_identity(token_file, variable("AWS_ROLE_ARN"), variable("AWS_ROLE_SESSION_NAME"), limits);
  if (std::optional<Found> found = from_profile(config_.profile_name(), 0, limits)) return *found;
  if (!config_.variable({"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"}).empty())
    fail_with(KPK_REMOTE_DENIED, "this container has its credentials at a metadata address, and ", kUseProcess);
  return {{}, "none, so requests are anonymous"};
}

void AwsCredentials::fetch(SharedLimits& limits) {
  if (failure_ && Clock::now() - failure_->first < 1s) throw RemoteError(failure_->second);
  try {
    Found found = find(limits);
    // Keys that never expire may still be replaced in their file.
    const WallClock::time_point now = WallClock::now();
    const WallClock::duration life = std::min<WallClock::duration>(found.keys.expires - now, 1h);
    renew_at_ = now + life - std::min<WallClock::duration>(life / 2, 5min);
    const Lock lock(mutex_);
    found_ = std::move(found);
  } catch (const Error& error) {
    const auto* const remote = dynamic_cast<const RemoteError*>(&error);
    failure_.emplace(Clock::now(), RemoteError(remote != nullptr ? remote->fault : KPK_REMOTE_DENIED, error.what()));
    throw RemoteError(failure_->second);
  }
}

void AwsCredentials::refresh(SharedLimits& limits) {
  const Lock lock(fetch_mutex_);
  if (WallClock::now() < renew_at_) return;
  try {
    fetch(limits);
  } catch (const RemoteError&) {
    const AwsKeys old = keys();
    if (old.access_key.empty() || old.expires <= WallClock::now()) throw;
    renew_at_ = std::min(WallClock::now() + 30s, old.expires);
  }
}

bool AwsCredentials::replace(SharedLimits& limits) {
  const Lock lock(fetch_mutex_);
  // The other requests of a batch have been refused for the same keys.
  if (Clock::now() - replaced_at_ < 1s) return true;
  const AwsKeys old = keys();
  fetch(limits);
  const AwsKeys now = keys();
  if (now.secret_key == old.secret_key && now.session_token == old.session_token) return false;
  replaced_at_ = Clock::now();
  return true;
}

AwsKeys AwsCredentials::keys() const {
  const Lock lock(mutex_);
  return found_.keys;
}

std::string AwsCredentials::source() const {
  const Lock lock(mutex_);
  return found_.source.empty() ? "none that could be got" : found_.source;
}

}  // namespace kpk::remote
