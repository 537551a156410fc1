#pragma once

#include <curl/curl.h>

#include <memory>
#include <string>

#include "os/mutex.hpp"

struct x509_store_st;

namespace kpk::remote {

/// The certificates to trust. libcurl would parse a bundle of them for each connection, which takes up to a tenth of a
/// second, so they are parsed once here and shared. Thread-safe.
class Trust {
 public:
  /// An empty `ca_file` stands for the system's.
  explicit Trust(const std::string& ca_file);

  /// Does the parsing, if `url` needs it. Call it before an exchange's time starts. Throws if the file cannot be read.
  void prepare_for(std::string_view url) const;
  void apply_to(CURL* easy) const;

  /// Whether it was given a file.
  bool is_named() const { return is_named_; }
  /// False if libcurl reads the certificates itself: from Windows's store, or with another TLS library than this
  /// plug-in's.
  bool is_shared() const { return is_shared_; }

 private:
  bool is_named_;
  std::string file_;
  std::string folder_;
  bool uses_system_store_;
  bool is_shared_;
  mutable Mutex mutex_;
  mutable std::shared_ptr<x509_store_st> store_ KPK_GUARDED_BY(mutex_);
};

}  // namespace kpk::remote
