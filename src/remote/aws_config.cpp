#include "remote/aws_config.hpp"

#include "os/files.hpp"
#include "remote/curl.hpp"

namespace kpk::remote {
namespace {

/// Adds the keys of the sections with one of these titles, and says whether there is such a section.
bool read_section(const std::string& path, const std::vector<std::string>& titles, AwsConfig::Profile& keys) {
  if (!file_status(path)) return false;
  const std::string file = read_file(path, 1 << 24);
  std::string converted;
  bool has_section = false;
  bool is_inside = false;
  size_t group_indent = std::string::npos;  // Of a key such as "s3 =", under which a service's own keys are indented.
  for (const std::string_view whole : split(decode_text(file, converted), "\r\n")) {
    const std::string_view line = trim(whole);
    const size_t indent = whole.find_first_not_of(" \t");
    if (line.empty() || line[0] == '#' || line[0] == ';' || indent > group_indent) continue;
    group_indent = std::string::npos;
    if (line[0] == '[') {
      is_inside = std::ranges::count(titles, join(split(line.substr(1, line.find(']') - 1), " \t"), " ")) > 0;
      has_section = has_section || is_inside;
    } else if (const size_t sign = line.find('='); sign != std::string_view::npos) {
      const std::string_view value = trim(line.substr(sign + 1));
      if (value.empty()) group_indent = indent;
      if (is_inside && !value.empty()) keys[lower(trim(line.substr(0, sign)))] = value;
    }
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

AwsConfig::Profile AwsConfig::profile(const std::string& name) const {
  const auto path = [&](const char* setting, const char* usual) {
    const std::string given = variable({setting});
    const std::string named = given.empty() ? usual : given;
    return named.starts_with('~') && has_folder(named.substr(1, 1)) ? home_ + named.substr(1) : named;
  };
  const std::string config = path("AWS_CONFIG_FILE", "~/.aws/config");
  const std::string credentials = path("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  Profile keys;
  const bool is_in_config =
      read_section(config, {"profile " + name, name == "default" ? name : "profile " + name}, keys);
  if (!read_section(credentials, {name}, keys) && !is_in_config && name != "default")
    fail_with(KPK_REMOTE_DENIED, "the AWS profile '", printable(name), "' is in neither ", config, " nor ",
              credentials);
  return keys;
}

std::string AwsConfig::region() const {
  std::string region = variable({"AWS_REGION", "AWS_DEFAULT_REGION"});
  if (region.empty()) region = profile(profile_name())["region"];
  return region.empty() ? "us-east-1" : lower(region);
}

std::string AwsConfig::custom_endpoint(const std::string& service) const {
  std::string url = variable({("AWS_ENDPOINT_URL_" + service).c_str(), "AWS_ENDPOINT_URL"});
  if (url.empty()) url = profile(profile_name())["endpoint_url"];
  if (url.empty()) return url;
  // As for libcurl, an address with no scheme is of plain HTTP.
  return without_last_slashes(contains(url, "://") ? url : "http://" + url);
}

}  // namespace kpk::remote
