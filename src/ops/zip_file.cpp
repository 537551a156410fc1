// The layout is that of PKWARE's APPNOTE.TXT. A size or offset that does not fit its field has all bits set there, and
// stands in the extra field "zip64".
#include "ops/zip_file.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace kpk::ops {
namespace {

constexpr std::string_view kLocalMagic = "PK\3\4";
constexpr std::string_view kRecordMagic = "PK\1\2";
constexpr std::string_view kEndMagic = "PK\5\6";
constexpr std::string_view kWideEndMagic = "PK\6\6";
constexpr std::string_view kLocatorMagic = "PK\6\7";
constexpr uint64_t kLocalSize = 30;
constexpr uint64_t kRecordSize = 46;
constexpr uint64_t kEndSize = 22;
constexpr uint64_t kLocatorSize = 20;
constexpr uint16_t kWideField = 1;
constexpr uint16_t kWideVersion = 45;
constexpr uint16_t kHasDescriptor = 8;
constexpr uint16_t kStored = 0;

[[noreturn]] void fail_as_damaged() { fail(ErrorKind::kFormat, "its directory is damaged; download or make it again"); }

uint32_t narrow(uint64_t value) { return static_cast<uint32_t>(std::min<uint64_t>(value, UINT32_MAX)); }

/// The zip64 field's contents, and all the other fields.
std::pair<std::string_view, std::string> split_extra(std::string_view extra) {
  std::string_view wide;
  std::string others;
  while (extra.size() >= 4) {
    const std::string_view field = extra.substr(0, 4 + size_t{read_at<uint16_t>(extra, 2)});
    read_at<uint16_t>(field, 0) == kWideField ? void(wide = field.substr(4)) : void(others += field);
    extra.remove_prefix(field.size());
  }
  return {wide, cat(others, extra)};
}

/// `old` with a zip64 field for just these values.
std::string with_wide_values(std::string_view old, const std::vector<uint64_t>& values) {
  ByteWriter out;
  if (!values.empty()) {
    out.put<uint16_t>(kWideField);
    out.put<uint16_t>(static_cast<uint16_t>(values.size() * sizeof(uint64_t)));
  }
  for (const uint64_t value : values) out.put<uint64_t>(value);
  out.raw(split_extra(old).second);
  return out.take();
}

SharedBytes deflated(const Chunks& contents) {
  return spool([&](const ByteSink& write) {
    constexpr int kMemoryLevel = 8;
    z_stream stream{};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, kMemoryLevel, Z_DEFAULT_STRATEGY) != Z_OK)
      throw std::bad_alloc();
    const std::unique_ptr<z_stream, int (*)(z_stream*)> end(&stream, deflateEnd);
    std::string buffer(size_t{256} << 10, '\0');
    const auto add = [&](std::string_view bytes, int flush) {
      stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
      stream.avail_in = static_cast<uInt>(bytes.size());
      for (bool is_full = true; is_full; is_full = stream.avail_out == 0) {
        stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
        stream.avail_out = static_cast<uInt>(buffer.size());
        deflate(&stream, flush);
        write(std::string_view(buffer).substr(0, buffer.size() - stream.avail_out));
      }
    };
    contents.stream([&](std::string_view bytes) { add(bytes, Z_NO_FLUSH); });
    add("", Z_FINISH);
  });
}

std::string end_of_directory(uint64_t count, uint64_t offset, uint64_t size, std::string_view comment) {
  ByteWriter out;
  if (count >= UINT16_MAX || offset >= UINT32_MAX || size >= UINT32_MAX) {
    constexpr uint64_t kRestOfWideEnd = 44;
    out.raw(kWideEndMagic);
    out.put<uint64_t>(kRestOfWideEnd);
    out.put<uint16_t>(kWideVersion);
    out.put<uint16_t>(kWideVersion);
    for (const uint64_t value : {uint64_t{0}, count, count, size, offset}) out.put<uint64_t>(value);
    out.raw(kLocatorMagic);
    out.put<uint32_t>(0);
    out.put<uint64_t>(offset + size);
    out.put<uint32_t>(1);  // The number of disks.
  }
  const auto narrow_count = static_cast<uint16_t>(std::min<uint64_t>(count, UINT16_MAX));
  out.raw(kEndMagic);
  out.put<uint32_t>(0);
  out.put<uint16_t>(narrow_count);
  out.put<uint16_t>(narrow_count);
  out.put<uint32_t>(narrow(size));
  out.put<uint32_t>(narrow(offset));
  out.put<uint16_t>(static_cast<uint16_t>(comment.size()));
  out.raw(comment);
  return out.take();
}

template <class T>
void set_field(std::string& header, uint64_t offset, std::type_identity_t<T> value) {
  std::memcpy(&header[offset], &value, sizeof value);
}

}  // namespace

ZipFile::ZipFile(SharedBytes file) : file_(std::move(file)) {
  const std::string_view bytes = file_.view;
  const size_t end = bytes.rfind(kEndMagic, bytes.size() - std::min(bytes.size(), kEndSize));
  if (end == std::string_view::npos) fail_as_damaged();
  uint64_t count = read_at<uint16_t>(bytes, end + 10);
  directory_offset_ = read_at<uint32_t>(bytes, end + 16);
  comment_ = bytes.substr(end + kEndSize, read_at<uint16_t>(bytes, end + 20));
  if (end >= kLocatorSize && bytes.substr(end - kLocatorSize).starts_with(kLocatorMagic)) {
    const auto wide_end = read_at<uint64_t>(bytes, end - kLocatorSize + 8);
    count = read_at<uint64_t>(bytes, wide_end + 32);
    directory_offset_ = read_at<uint64_t>(bytes, wide_end + 48);
  }
  limits::check(count, limits::kBundleMembers, "members");
  ByteReader directory(slice(bytes, directory_offset_, end - directory_offset_));
  while (members_.size() < count) members_.push_back(read_member(directory));
  by_place_.resize(members_.size());
  std::iota(by_place_.begin(), by_place_.end(), 0);
  std::ranges::sort(by_place_, {}, [&](size_t i) { return members_[i].offset; });
  for (const Member& member : members_) {
    if (member.offset >= directory_offset_ || !bytes.substr(member.offset).starts_with(kLocalMagic)) fail_as_damaged();
  }
}

ZipFile::Member ZipFile::read_member(ByteReader& directory) {
  const std::string_view rest = directory.rest();
  if (!rest.starts_with(kRecordMagic)) fail_as_damaged();
  const uint64_t name_size = read_at<uint16_t>(rest, 28);
  const uint64_t extra_size = read_at<uint16_t>(rest, 30);
  const std::string_view record = directory.take(kRecordSize + name_size + extra_size + read_at<uint16_t>(rest, 32));
  Member member{record,
                record.substr(kRecordSize, name_size),
                read_at<uint32_t>(record, 42),
                read_at<uint32_t>(record, 20),
                read_at<uint32_t>(record, 24),
                read_at<uint32_t>(record, 16),
                read_at<uint16_t>(record, 8),
                read_at<uint16_t>(record, 10)};
  ByteReader wide(split_extra(record.substr(kRecordSize + name_size, extra_size)).first);
  for (uint64_t* const value : {&member.size, &member.packed_size, &member.offset}) {
    if (*value == UINT32_MAX) *value = wide.get<uint64_t>();
  }
  return member;
}

std::vector<std::string> ZipFile::names() const {
  std::vector<std::string> names;
  for (const size_t i : by_place_) names.emplace_back(members_[i].name);
  return names;
}

std::string ZipFile::directory_record(const Member& member) {
  std::vector<uint64_t> wide{member.size, member.packed_size, member.offset};
  std::erase_if(wide, [](uint64_t value) { return value < UINT32_MAX; });
  const std::string_view after_name = member.record.substr(kRecordSize + member.name.size());
  const auto extra_size = read_at<uint16_t>(member.record, 30);
  const std::string extra = with_wide_values(after_name.substr(0, extra_size), wide);
  std::string head(member.record.substr(0, kRecordSize));
  if (!wide.empty()) set_field<uint16_t>(head, 6, std::max(read_at<uint16_t>(head, 6), kWideVersion));
  set_field<uint16_t>(head, 8, member.flags);
  set_field<uint16_t>(head, 10, member.method);
  set_field<uint32_t>(head, 16, member.checksum);
  set_field<uint32_t>(head, 20, narrow(member.packed_size));
  set_field<uint32_t>(head, 24, narrow(member.size));
  set_field<uint16_t>(head, 30, static_cast<uint16_t>(extra.size()));
  set_field<uint32_t>(head, 42, narrow(member.offset));
  return cat(head, member.name, extra, after_name.substr(extra_size));
}

/// Returns the member's new local header and data. A stored member stays stored.
Chunks ZipFile::replace(Member& member, const Chunks& contents) const {
  member.flags &= static_cast<uint16_t>(~kHasDescriptor);
  member.method = member.method == kStored ? kStored : Z_DEFLATED;
  const Chunks data = member.method == kStored ? contents : Chunks(deflated(contents));
  member.size = contents.size();
  member.packed_size = data.size();
  member.checksum = 0;
  contents.stream([&](std::string_view bytes) {
    member.checksum =
        static_cast<uint32_t>(crc32_z(member.checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
  });

  std::string head(slice(file_.view, member.offset, kLocalSize));
  const std::string_view name = slice(file_.view, member.offset + kLocalSize, read_at<uint16_t>(head, 26));
  const bool is_wide = std::max(member.size, member.packed_size) >= UINT32_MAX;
  const std::string extra =
      with_wide_values(slice(file_.view, member.offset + kLocalSize + name.size(), read_at<uint16_t>(head, 28)),
                       is_wide ? std::vector{member.size, member.packed_size} : std::vector<uint64_t>());
  if (is_wide) set_field<uint16_t>(head, 4, kWideVersion);
  set_field<uint16_t>(head, 6, member.flags);
  set_field<uint16_t>(head, 8, member.method);
  set_field<uint32_t>(head, 14, member.checksum);
  set_field<uint32_t>(head, 18, is_wide ? UINT32_MAX : narrow(member.packed_size));
  set_field<uint32_t>(head, 22, is_wide ? UINT32_MAX : narrow(member.size));
  set_field<uint16_t>(head, 28, static_cast<uint16_t>(extra.size()));
  Chunks whole(SharedBytes::own(cat(head, name, extra)));
  whole.append(data);
  return whole;
}

void ZipFile::copy(const std::map<size_t, Chunks>& replacements, const ByteSink& write) const {
  std::vector<Member> members = members_;
  uint64_t written = 0;
  for (size_t position = 0; position < by_place_.size(); ++position) {
    Member& member = members[by_place_[position]];
    const uint64_t end = position + 1 < by_place_.size() ? members_[by_place_[position + 1]].offset : directory_offset_;
    const auto replacement = replacements.find(position);
    const Chunks bytes = replacement != replacements.end()
                             ? replace(member, replacement->second)
                             : Chunks({file_.view.substr(member.offset, end - member.offset), file_.owner});
    bytes.stream(write);
    member.offset = std::exchange(written, written + bytes.size());
  }
  std::string directory;
  for (const Member& member : members) directory += directory_record(member);
  write(directory + end_of_directory(members.size(), written, directory.size(), comment_));
}

}  // namespace kpk::ops
