#include "ops/bundle.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/quantity.hpp"
#include "binary/appended_data.hpp"
#include "os/conventions.hpp"
#include "os/files.hpp"
#include "os/mapping.hpp"
#include "os/thread.hpp"

namespace kpk::ops {

namespace {

/// Empty unless it is an archive for which kpack has no reader.
std::string_view unreadable_kind(std::string_view start) {
  if (start.starts_with("hsqs")) return "a SquashFS image";
  if (start.starts_with("Rar!\x1a\x07")) return "a RAR archive";
  if (start.starts_with("xar!")) return "a XAR archive";
  if (start.starts_with("\x04\x22\x4d\x18")) return "an LZ4 stream";
  if (start.starts_with("\xd0\xcf\x11\xe0") && start.substr(0, 27).ends_with('\4')) return "an MSI package";
  if (start.starts_with("#!") && contains(start, "SIF_MAGIC")) return "a Singularity image";
  if (start.starts_with("#!") && contains(start, "Makeself")) return "a self-extracting script";
  if (start.substr(0, 16).ends_with("NullsoftInst") || start.starts_with("zlb\x1a")) return "an installer";
  return "";
}

bool has_zip_directory(std::string_view file) {
  constexpr size_t kLongestEnd = 22 + 0xffff;  // With its comment.
  return contains(file.substr(file.size() - std::min(file.size(), kLongestEnd)), "PK\5\6");
}

}  // namespace

bool looks_like_bundle(std::string_view start) {
  constexpr size_t kTarMagicOffset = 257;
  // zip, an empty zip, gzip, bzip2, xz, zstd, deb, rpm, cpio, 7z and cab.
  constexpr auto kMagics = std::to_array<std::string_view>(
      {"PK\3\4", "PK\5\6", "\x1f\x8b\x08", "BZh", "\3757zXZ", "\x28\xb5\x2f\xfd", "!<arch>\ndebian-binary",
       "\xed\xab\xee\xdb", "07070100", "7z\xbc\xaf\x27\x1c", std::string_view("MSCF\0", 5)});
  return std::ranges::any_of(kMagics, [&](std::string_view magic) { return start.starts_with(magic); }) ||
         start.substr(std::min(kTarMagicOffset, start.size())).starts_with("ustar") ||
         (start.starts_with("#!") && contains(start, "\nPK\3\4")) || !unreadable_kind(start).empty();
}

std::optional<SharedBytes> appended_bundle(const SharedBytes& program) {
  const std::string_view data = appended_data(program.view);
  // A zip file's offsets may count from the start of the program.
  if (has_zip_directory(data)) return program;
  return looks_like_bundle(data.substr(0, kStartBytes)) ? std::optional<SharedBytes>({data, program.owner})
                                                        : std::nullopt;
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
  // A process can map only some tens of thousands of files.
  constexpr uint64_t kLargestInMemory = 256 << 10;
  if (counted_ahead_ > kLargestInMemory || counted_ahead_ == 0)
    return spool([&](const ByteSink& write) { read(write); });
  std::string contents;
  read([&](std::string_view bytes) { contents += bytes; });
  return SharedBytes::own(std::move(contents));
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
  if (const std::string_view kind = unreadable_kind(file_.view.substr(0, kStartBytes)); !kind.empty())
    fail(ErrorKind::kFormat, "it is ", kind, ", which kpack does not read; unpack it and name the folder");
  if (file_.view.starts_with("PK") || file_.view.starts_with("#!") ||
      !looks_like_bundle(file_.view.substr(0, kStartBytes))) {
    archive_read_support_format_zip_seekable(handle);  // By its directory, as pip reads it.
  } else {
    for (const auto support :
         {archive_read_support_format_tar, archive_read_support_format_ar, archive_read_support_format_cpio,
          archive_read_support_format_7zip, archive_read_support_format_cab, archive_read_support_format_raw,
          archive_read_support_format_empty, archive_read_support_filter_rpm, archive_read_support_filter_gzip,
          archive_read_support_filter_bzip2, archive_read_support_filter_xz, archive_read_support_filter_zstd})
      support(handle);
  }
  if (archive_read_open_memory(handle, file_.view.data(), file_.view.size()) != ARCHIVE_OK) fail_to_unpack(handle);
}

bool BundleReader::next() {
  // libarchive converts names to the thread's character set, and refuses those that the "C" locale cannot spell.
  const ScopedLocale utf8(ScopedLocale::Kind::kUtf8);
  const int result = archive_read_next_header(library_->handle.get(), &library_->entry);
  if (result == ARCHIVE_EOF) return false;
  if (result != ARCHIVE_OK && result != ARCHIVE_WARN) fail_to_unpack(library_->handle.get());
  name_ = name_of(library_->entry);
  // Skipping a member of a compressed tar file takes as long as reading it.
  counted_ahead_ = static_cast<uint64_t>(std::max<int64_t>(archive_entry_size(library_->entry), 0));
  limit_.count_member();
  limits::check(name_.size(), limits::kNameBytes, "bytes in a member's name");
  // Headers and padding take as long to unpack as data.
  const auto unpacked = static_cast<uint64_t>(archive_filter_bytes(library_->handle.get(), 0));
  count(unpacked - std::min(unpacked, counted_));
  count(counted_ahead_);
  start_.resize(archive_entry_filetype(library_->entry) == AE_IFREG ? kStartBytes : 0);
  if (!start_.empty()) start_.resize(read_some(start_));
  return true;
}

void BundleReader::count(uint64_t bytes) {
  limit_.count_bytes(bytes);
  counted_ += bytes;
}

size_t BundleReader::read_some(std::string& buffer) {
  const auto result = archive_read_data(library_->handle.get(), buffer.data(), buffer.size());
  if (result < 0) with_context(printable(name_), [&] { fail_to_unpack(library_->handle.get()); });
  const auto size = static_cast<size_t>(result);
  count(size - std::min<uint64_t>(size, counted_ahead_));
  counted_ahead_ -= std::min<uint64_t>(size, counted_ahead_);
  return size;
}

BundleReader::~BundleReader() = default;

}  // namespace kpk::ops
