#include "remote/trust.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "os/files.hpp"
#include "os/process.hpp"
#include "remote/network.hpp"
#include "remote/store.hpp"

namespace kpk::remote {
namespace {

/// A system's libcurl knows where that system keeps its bundle, and the copy in a release does not.
std::string system_bundle(const curl_version_info_data& curl) {
  if (const auto named = environment_variable("SSL_CERT_FILE")) return *named;
  if (curl.cainfo != nullptr && file_status(curl.cainfo)) return curl.cainfo;
  for (const std::string& bundle : usual_certificate_bundles()) {
    if (file_status(bundle)) return bundle;
  }
  return "";
}

/// One major version of OpenSSL has one file name, so a process holds only one copy of it.
bool uses_own_openssl(const curl_version_info_data& curl) {
  return curl.ssl_version != nullptr &&
         std::string_view(curl.ssl_version).starts_with(cat("OpenSSL/", OpenSSL_version_num() >> 28, '.')) &&
         OpenSSL_version_num() >> 28 >= 3;
}

CURLcode use_store(CURL* /*easy*/, void* context, void* store) {
  SSL_CTX_set1_cert_store(static_cast<SSL_CTX*>(context), static_cast<X509_STORE*>(store));
  return CURLE_OK;
}

}  // namespace

Trust::Trust(const std::string& ca_file) : is_named_(!ca_file.empty()) {
  const curl_version_info_data& curl = *curl_version_info(CURLVERSION_NOW);
  file_ = ca_file.empty() ? system_bundle(curl) : ca_file;
  folder_ = environment_variable("SSL_CERT_DIR").value_or(curl.capath != nullptr ? curl.capath : "");
  uses_system_store_ = kHasCertificateStore && file_.empty() && folder_.empty();
  is_shared_ = !uses_system_store_ && uses_own_openssl(curl);
}

void Trust::prepare_for(std::string_view url) const {
  const Lock lock(mutex_);
  if (store_ || !is_shared_ || !lower(url).starts_with("https:")) return;
  const std::shared_ptr<X509_STORE> store(X509_STORE_new(), X509_STORE_free);
  // As libcurl has it: any certificate of the file may end a chain.
  X509_STORE_set_flags(store.get(), X509_V_FLAG_TRUSTED_FIRST | X509_V_FLAG_PARTIAL_CHAIN);
  if (!folder_.empty()) X509_STORE_load_locations(store.get(), nullptr, folder_.c_str());
  const bool is_read = file_.empty() || X509_STORE_load_locations(store.get(), file_.c_str(), nullptr) == 1;
  ERR_clear_error();
  if (!is_read)
    fail_with(KPK_REMOTE_UNREACHABLE, "cannot read certificates from ", file_,
              "; set KPACK_REMOTE_CA_FILE to a PEM file");
  store_ = store;
}

void Trust::apply_to(CURL* easy) const {
  const Lock lock(mutex_);
  if (!store_) {
    if (uses_system_store_) curl_easy_setopt(easy, CURLOPT_SSL_OPTIONS, long{CURLSSLOPT_NATIVE_CA});
    if (!file_.empty()) curl_easy_setopt(easy, CURLOPT_CAINFO, file_.c_str());
    return;
  }
  curl_easy_setopt(easy, CURLOPT_CAINFO, static_cast<const char*>(nullptr));
  curl_easy_setopt(easy, CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, use_store);
  curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, store_.get());
}

}  // namespace kpk::remote
