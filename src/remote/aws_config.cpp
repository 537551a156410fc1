#include "remote/aws_config.hpp"

#include "os/files.hpp"
#include "remote/curl.hpp"

namespace kpk::remote {
namespace {

/// Adds the keys of the sections with one of these titles, and says whether there is such a section. A key that is
/// indented under a group such as "s3 =" is added as "s3.KEY".
bool read_section(const std::string& path, const std::vector<std::string>& titles, AwsConfig::Profile& keys) {
  if (!file_status(path)) return false;
  const std::string file = read_file(path, 1 << 24);
  std::string converted;
  bool has_section = false;
  bool is_inside = false;
  std::string group;
  size_t group_indent = 0;
  for (const std::string_view whole : split(decode_text(file, converted), "\r\n")) {
    const std::string_view line = trim(whole);
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    const size_t indent = whole.find_first_not_of(" \t");
    if (indent <= group_indent) group.clear();
    if (line[0] == '[' && group.empty()) {
      is_inside = std::ranges::count(titles, join(split(line.substr(1, line.find(']') - 1), " \t"), " ")) > 0;
      has_section = has_section || is_inside;
      continue;
    }
    const size_t sign = line.find('=');
    if (sign == std::string_view::npos) continue;
    const std::string name = lower(trim(line.substr(0, sign)));
    const std::string_view value = trim(line.substr(sign + 1));
    if (value.empty() && group.empty()) {
      group = name + '.';
      group_indent = indent;
    }
    if (is_inside && !value.empty()) keys[group + name] = value;
  }
  return has_section;
}

}  // namespace

std::string AwsConfig::variable(std::initializer_list<const char*> names) const {
  for (const char* name : names) {
    for (std::string_view entry : *environment_) {
      if (consume_prefix(entry, cat(name, '=')) && !trim(entry).empty()) return std::string(trim(entry));
    }
  }
  return {};
}

std::string AwsConfig::profile_name() const {
  const std::string name = variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  return name.empty() ? "default" : name;
}

std::string AwsConfig::with_home(const std::string& path) const {
  return path.starts_with('~') && has_folder(path.substr(1, 1)) ? home_ + path.substr(1) : path;
}

std::string AwsConfig::file_named_by(const char* name, const char* usual) const {
  const std::string given = variable({name});
  return with_home(given.empty() ? usual : given);
}

AwsConfig::Profile AwsConfig::profile(const std::string& name) const {
  const std::string config = config_file();
  const std::string credentials = file_named_by("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  Profile keys;
  const bool is_in_config =
      read_section(config, {"profile " + name, name == "default" ? name : "profile " + name}, keys);
  if (!read_section(credentials, {name}, keys) && !is_in_config && name != "default")
    fail_with(KPK_REMOTE_DENIED, "the AWS profile '", printable(name), "' is in neither ", config, " nor ",
              credentials);
  return keys;
}

std::string AwsConfig::setting(std::initializer_list<const char*> variables, const std::string& key) const {
  const std::string value = variable(variables);
  return value.empty() ? profile(profile_name())[key] : value;
}

bool AwsConfig::is_on(std::initializer_list<const char*> variables, const std::string& key) const {
  return lower(setting(variables, key)) == "true";
}

std::string AwsConfig::region() const {
  const std::string region = setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region");
  return region.empty() ? "us-east-1" : lower(region);
}

std::string AwsConfig::ca_bundle() const { return with_home(setting({"AWS_CA_BUNDLE"}, "ca_bundle")); }

std::string AwsConfig::endpoint_in_profile(const std::string& service) const {
  Profile own = profile(profile_name());
  if (!own.contains("services")) return own["endpoint_url"];
  Profile services;
  if (!read_section(config_file(), {"services " + own["services"]}, services)) {
    fail(ErrorKind::kInvalidArgument, "the AWS profile names the section [services ", printable(own["services"]),
         "], which is not in ", config_file());
  }
  const std::string url = services[lower(service) + ".endpoint_url"];
  return url.empty() ? own["endpoint_url"] : url;
}

std::string AwsConfig::custom_endpoint(const std::string& service) const {
  if (is_on({"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"}, "ignore_configured_endpoint_urls")) return "";
  std::string url = variable({("AWS_ENDPOINT_URL_" + service).c_str(), "AWS_ENDPOINT_URL"});
  if (url.empty()) url = endpoint_in_profile(service);
  if (url.empty()) return url;
  // As for libcurl, an address with no scheme is of plain HTTP.
  return without_last_slashes(contains(url, "://") ? url : "http://" + url);
}

std::string AwsConfig::amazons_host(const std::string& service) const {
  const bool is_s3 = service == "S3";
  const bool is_fips = is_on({"AWS_USE_FIPS_ENDPOINT"}, "use_fips_endpoint");
  const bool is_dual = is_on({"AWS_USE_DUALSTACK_ENDPOINT"}, "use_dualstack_endpoint") ||
                       (is_s3 && is_on({}, "s3.use_dualstack_endpoint"));
  const std::string own_region = region();
  if (is_s3 && is_on({}, "s3.use_accelerate_endpoint")) {
    if (is_fips) fail(ErrorKind::kInvalidArgument, "S3 has no accelerated FIPS endpoint; turn one of the two off");
    return cat("s3-accelerate", is_dual ? ".dualstack" : "", ".amazonaws.com");
  }
  // In GovCloud, STS has no other endpoint than one that meets FIPS.
  const bool has_fips_name = is_fips && (is_s3 || is_dual || !own_region.starts_with("us-gov-"));
  const std::string name = cat(lower(service), has_fips_name ? "-fips" : "", is_dual && is_s3 ? ".dualstack" : "");
  if (!is_dual || is_s3) return aws_host(name, own_region);
  if (!aws_host(name, own_region).ends_with(".amazonaws.com")) {
    fail(ErrorKind::kInvalidArgument, "the dual-stack endpoint of STS in ", printable(own_region),
         " is not known; set AWS_ENDPOINT_URL_STS");
  }
  return cat(name, '.', own_region, ".api.aws");
}

}  // namespace kpk::remote
