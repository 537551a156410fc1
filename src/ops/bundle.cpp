#include "ops/bundle.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <nettle/base64.h>
#include <nettle/sha2.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/quantity.hpp"
#include "os/conventions.hpp"
#include "os/files.hpp"
#include "os/mapping.hpp"
#include "os/thread.hpp"

namespace kpk::ops {

bool looks_like_bundle(std::string_view start) {
  constexpr size_t kTarMagicOffset = 257;
  // zip, an empty zip, gzip, bzip2, xz and zstd.
  constexpr auto kMagics =
      std::to_array<std::string_view>({"PK\3\4", "PK\5\6", "\x1f\x8b", "BZh", "\3757zXZ", "\x28\xb5\x2f\xfd"});
  return std::ranges::any_of(kMagics, [&](std::string_view magic) { return start.starts_with(magic); }) ||
         start.substr(std::min(kTarMagicOffset, start.size())).starts_with("ustar");
}

bool is_named_like_bundle(std::string_view name) {
  constexpr auto kSuffixes = std::to_array<std::string_view>(
      {".whl", ".zip", ".jar", ".conda", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"});
  const std::string plain = lower(name);
  return contains(plain, "blobs/sha256/") ||
         std::ranges::any_of(kSuffixes, [&](std::string_view suffix) { return plain.ends_with(suffix); });
}

UnpackLimit::UnpackLimit(uint64_t file_size)
    : most_bytes_(limits::kBundleAllowance + limits::kBundleRatio * file_size) {}

void UnpackLimit::count_member() { limits::check(++members_, limits::kBundleMembers, "or more members"); }

void UnpackLimit::count_bytes(uint64_t bytes) {
  if (bytes > most_bytes_ - bytes_) {
    fail(ErrorKind::kFormat, "it unpacks to more than ", format_size(most_bytes_),
         ", the limit for a file of its size. If you trust it, unpack it yourself and name the folder");
  }
  bytes_ += bytes;
}

SharedBytes BundleReader::extract() {
  return spool([&](const ByteSink& write) { read(write); });
}

void BundleReader::read(const std::function<void(std::string_view)>& take) {
  constexpr size_t kLargestRead = 256 << 10;
  constexpr uint64_t kReadsBetweenReleases = 64;
  take(start_);
  std::string buffer(std::clamp<uint64_t>(counted_ahead_, 4096, kLargestRead), '\0');
  for (uint64_t reads = 1; !start_.empty(); ++reads) {
    const size_t size = read_some(buffer);
    if (size == 0) break;
    take({buffer.data(), size});
    if (reads % kReadsBetweenReleases == 0) release_pages(file_);
  }
}

namespace {

/// Empty if it cannot be decoded.
std::string name_of(archive_entry* entry) {
  if (kHasUtf8Locale) {
    const char* const name = archive_entry_pathname(entry);
    return name != nullptr ? name : "";
  }
  const wchar_t* const wide = archive_entry_pathname_w(entry);
  const std::u8string name = std::filesystem::path(wide != nullptr ? wide : L"").u8string();
  return {name.begin(), name.end()};
}

std::string reason_of(archive* handle) {
  const char* const reason = archive_error_string(handle);
  return printable(reason != nullptr ? reason : "damaged data");
}

[[noreturn]] void fail_to_unpack(archive* handle) {
  fail(ErrorKind::kFormat, "it cannot be unpacked (", reason_of(handle), "); download or make it again");
}

}  // namespace

struct BundleReader::Library {
  std::unique_ptr<archive, int (*)(archive*)> handle{archive_read_new(), archive_read_free};
  archive_entry* entry = nullptr;
};

BundleReader::BundleReader(SharedBytes file, UnpackLimit& limit)
    : file_(std::move(file)), limit_(limit), library_(std::make_unique<Library>()) {
  archive* const handle = library_->handle.get();
  if (file_.view.starts_with("PK")) {
    archive_read_support_format_zip_seekable(handle);  // By its directory, as pip reads it.
  } else {
    archive_read_support_format_tar(handle);
    for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                               archive_read_support_filter_xz, archive_read_support_filter_zstd})
      support(handle);
  }
  if (archive_read_open_memory(handle, file_.view.data(), file_.view.size()) != ARCHIVE_OK) fail_to_unpack(handle);
}

bool BundleReader::next() {
  constexpr size_t kStartSize = 512;
  // libarchive converts names to the thread's character set, and refuses those that the "C" locale cannot spell.
  const ScopedLocale utf8(ScopedLocale::Kind::kUtf8);
  const int result = archive_read_next_header(library_->handle.get(), &library_->entry);
  if (result == ARCHIVE_EOF) return false;
  if (result != ARCHIVE_OK && result != ARCHIVE_WARN) fail_to_unpack(library_->handle.get());
  name_ = name_of(library_->entry);
  // Skipping a member of a compressed tar file takes as long as reading it.
  counted_ahead_ = static_cast<uint64_t>(std::max<int64_t>(archive_entry_size(library_->entry), 0));
  limit_.count_member();
  limit_.count_bytes(counted_ahead_);
  start_.resize(archive_entry_filetype(library_->entry) == AE_IFREG ? kStartSize : 0);
  if (!start_.empty()) start_.resize(read_some(start_));
  return true;
}

size_t BundleReader::read_some(std::string& buffer) {
  const auto result = archive_read_data(library_->handle.get(), buffer.data(), buffer.size());
  if (result < 0) with_context(printable(name_), [&] { fail_to_unpack(library_->handle.get()); });
  const auto size = static_cast<size_t>(result);
  limit_.count_bytes(size - std::min<uint64_t>(size, counted_ahead_));
  counted_ahead_ -= std::min<uint64_t>(size, counted_ahead_);
  return size;
}

void BundleReader::copy_as_zip(const std::map<size_t, Chunks>& replacements,
                               const std::function<void(std::string_view)>& write) {
  const ScopedLocale utf8(ScopedLocale::Kind::kUtf8);
  std::string written;
  // After a fatal error, freeing alone would leak.
  const std::unique_ptr<archive, int (*)(archive*)> zip(archive_write_new(), [](archive* ended) {
    archive_write_close(ended);
    return archive_write_free(ended);
  });
  const auto check = [&](int64_t result) {
    if (result < 0) fail(ErrorKind::kFormat, "cannot copy ", printable(name_), ": ", reason_of(zip.get()));
    write(written);
    written.clear();
  };
  // `write` may throw, so it is not called from inside the library.
  const auto collect = [](archive* /*zip*/, void* bytes, const void* more, size_t size) {
    static_cast<std::string*>(bytes)->append(static_cast<const char*>(more), size);
    return static_cast<la_ssize_t>(size);
  };
  check(archive_write_set_format_zip(zip.get()));
  if (!kHasUtf8Locale) check(archive_write_set_options(zip.get(), "hdrcharset=UTF-8"));
  check(archive_write_set_bytes_per_block(zip.get(), 0));
  check(archive_write_open(zip.get(), &written, nullptr, collect, nullptr));
  const auto add = [&](std::string_view bytes) {
    if (!bytes.empty()) check(archive_write_data(zip.get(), bytes.data(), bytes.size()));
  };
  for (size_t position = 0; next(); ++position) {
    // libarchive gives no name for one that it cannot decode, and its writer does not check for that.
    if (name_.empty()) {
      fail(ErrorKind::kFormat, "the name of member ", position + 1,
           " is empty or not valid UTF-8. The archive is damaged; download or build it again");
    }
    const auto replacement = replacements.find(position);
    if (replacement != replacements.end())
      archive_entry_set_size(library_->entry, static_cast<int64_t>(replacement->second.size()));
    check(archive_write_header(zip.get(), library_->entry));
    replacement != replacements.end() ? replacement->second.stream(add) : read(add);
  }
  check(archive_write_close(zip.get()));
}

std::string record_hash(const Chunks& contents) {
  sha256_ctx hash{};
  sha256_init(&hash);
  contents.stream([&](std::string_view bytes) {
    sha256_update(&hash, bytes.size(), reinterpret_cast<const uint8_t*>(bytes.data()));
  });
  std::array<uint8_t, SHA256_DIGEST_SIZE> digest{};
  sha256_digest(&hash, digest.size(), digest.data());
  std::string text(BASE64_ENCODE_RAW_LENGTH(digest.size()), '\0');
  base64_encode_raw(text.data(), digest.size(), digest.data());
  // The alphabet for URLs, with no padding.
  return "sha256=" + replace_all(replace_all(text.substr(0, text.find('=')), "+", "-"), "/", "_");
}

BundleReader::~BundleReader() = default;

}  // namespace kpk::ops
