// Amazon's variables, and its shared config and credentials files.
#pragma once

#include <map>
#include <string>

#include "os/environment.hpp"
#include "os/process.hpp"

namespace kpk::remote {

/// It keeps the environment that it was made in, and reads the files at each call. Thread-safe.
class AwsConfig {
 public:
  using Profile = std::map<std::string, std::string>;

  /// The first of these that is set, or empty.
  std::string variable(std::initializer_list<const char*> names) const;
  const Environment& environment() const { return environment_; }

  /// What AWS_PROFILE names, or "default".
  std::string profile_name() const;
  /// From both files. Throws if it is in neither, unless it is the default one.
  Profile profile(const std::string& name) const;

  std::string region() const;
  /// The file of certificates that the user has set, or empty.
  std::string ca_bundle() const;
  /// The first of `variables` that is set, or else the current profile's `key`, or else empty.
  std::string setting(std::initializer_list<const char*> variables, const std::string& key) const;
  /// What the user has set for "S3" or "STS", without a last slash. Empty for Amazon's own.
  std::string custom_endpoint(const std::string& service) const;
  /// The host of Amazon's own "S3" or "STS", as the settings for FIPS, IPv6 and acceleration have it.
  std::string amazons_host(const std::string& service) const;

 private:
  bool is_on(std::initializer_list<const char*> variables, const std::string& key) const;
  std::string endpoint_in_profile(const std::string& service) const;
  std::string with_home(const std::string& path) const;
  std::string file_named_by(const char* name, const char* usual) const;
  std::string config_file() const { return file_named_by("AWS_CONFIG_FILE", "~/.aws/config"); }

  const Environment environment_ = current_environment();
  const std::string home_ = home_folder("").value_or("");
};

/// "s3.cn-north-1.amazonaws.com.cn".
inline std::string aws_host(const std::string& service, const std::string& region) {
  const char* domain = "amazonaws.com";
  for (const auto& [prefix, own] : {std::pair("cn-", "amazonaws.com.cn"),
                                    {"us-iso-", "c2s.ic.gov"},
                                    {"us-isob-", "sc2s.sgov.gov"},
                                    {"eusc-", "amazonaws.eu"}}) {
    if (region.starts_with(prefix)) domain = own;
  }
  return service + '.' + region + '.' + domain;
}

}  // namespace kpk::remote
