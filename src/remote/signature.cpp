#include "remote/signature.hpp"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <algorithm>
#include <array>

#include "os/files.hpp"

namespace kpk::remote {
namespace {

// object = entry signature[64], which is zeros in a remote without keys
constexpr size_t kSignatureSize = 64;

using Digest = std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)>;

std::string signed_text(std::string_view name, std::string_view entry) {
  return cat("kpack remote entry 1\n", name, '\n', entry);
}

const unsigned char* unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

/// OpenSSL would otherwise ask on the terminal.
int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

}  // namespace

Keys::Keys(const std::string& path) {
  if (path.empty()) return;
  const std::string file = read_file(path, 1 << 20);
  std::string storage;
  std::string text;
  for (const std::string_view line : split(decode_text(file, storage), "\r\n")) text += cat(trim(line), '\n');
  constexpr std::string_view kStart = "-----BEGIN ";
  for (size_t at = 0; (at = text.find(kStart, at)) != std::string::npos; ++at) {
    const std::string block = text.substr(at, text.find(kStart, at + 1) - at);
    const std::unique_ptr<BIO, int (*)(BIO*)> input(BIO_new_mem_buf(block.data(), static_cast<int>(block.size())),
                                                    BIO_free);
    const bool is_private = contains(block, "PRIVATE KEY");
    EVP_PKEY* const key = all_.emplace_back((is_private ? PEM_read_bio_PrivateKey : PEM_read_bio_PUBKEY)(
                                                input.get(), nullptr, no_passphrase, nullptr),
                                            EVP_PKEY_free)
                              .get();
    ERR_clear_error();
    if (key == nullptr || EVP_PKEY_id(key) != EVP_PKEY_ED25519) {
      all_.clear();
      break;
    }
    if (is_private && signing_ == nullptr) signing_ = key;
  }
  if (all_.empty())
    fail(ErrorKind::kFormat, path,
         " must hold unencrypted Ed25519 keys as PEM, and nothing else. Make one with: openssl genpkey -algorithm "
         "ed25519");
}

std::string Keys::seal(std::string_view name, std::string_view entry) const {
  std::string object = cat(entry, std::string(kSignatureSize, '\0'));
  if (all_.empty()) return object;
  const std::string text = signed_text(name, entry);
  const Digest digest(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  size_t size = kSignatureSize;
  if (EVP_DigestSignInit(digest.get(), nullptr, nullptr, nullptr, signing_) != 1 ||
      EVP_DigestSign(digest.get(), reinterpret_cast<unsigned char*>(&object[entry.size()]), &size, unsigned_bytes(text),
                     text.size()) != 1) {
    fail(ErrorKind::kInternal, "OpenSSL cannot sign with Ed25519 here");
  }
  return object;
}

std::optional<std::string_view> Keys::unseal(std::string_view name, std::string_view object) const {
  if (object.size() < kSignatureSize) return std::nullopt;
  const std::string_view entry = object.substr(0, object.size() - kSignatureSize);
  const std::string text = signed_text(name, entry);
  const auto has_signed = [&](const std::shared_ptr<EVP_PKEY>& key) {
    const Digest digest(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    return EVP_DigestVerifyInit(digest.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
           EVP_DigestVerify(digest.get(), unsigned_bytes(object.substr(entry.size())), kSignatureSize,
                            unsigned_bytes(text), text.size()) == 1;
  };
  return all_.empty() || std::ranges::any_of(all_, has_signed) ? std::optional(entry) : std::nullopt;
}

}  // namespace kpk::remote
