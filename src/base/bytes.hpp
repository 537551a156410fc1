// Little-endian reading and writing. Bytes are std::string when owned and std::string_view when not.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace kpk {

static_assert(std::endian::native == std::endian::little, "CUDA hosts are little-endian");

/// Bytes together with whatever keeps them alive. With no owner they are borrowed.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;

  static SharedBytes own(std::string bytes) {
    auto holder = std::make_shared<const std::string>(std::move(bytes));
    return {*holder, holder};
  }
};

/// Throws unless the whole range lies inside `bytes`.
inline std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    fail(ErrorKind::kFormat, "the data ends early: it is truncated or damaged");
  }
  return bytes.substr(offset, size);
}

/// Where `part` starts within `whole`, of which it is a view.
inline uint64_t offset_in(std::string_view whole, std::string_view part) {
  return static_cast<uint64_t>(part.data() - whole.data());
}

constexpr uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

template <class T>
T read_at(std::string_view bytes, uint64_t offset) {
  static_assert(std::is_trivially_copyable_v<T>);
  T value;
  std::memcpy(&value, slice(bytes, offset, sizeof(T)).data(), sizeof(T));
  return value;
}

/// The text at `offset`, up to a NUL or the end.
inline std::string_view c_string_at(std::string_view bytes, uint64_t offset) {
  const std::string_view rest = slice(bytes, offset, bytes.size() - offset);
  return rest.substr(0, rest.find('\0'));
}

/// The same for a name, which has a limit.
inline std::string_view name_at(std::string_view bytes, uint64_t offset) {
  const std::string_view name =
      c_string_at(slice(bytes, offset, bytes.size() - offset).substr(0, limits::kNameBytes + 1), 0);
  limits::check(name.size(), limits::kNameBytes, "or more bytes in a name");
  return name;
}

/// Reads what ByteWriter wrote, and throws at the end of the data.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(uint64_t size) {
    const std::string_view taken = slice(rest_, 0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  template <class T>
  T get() {
    return read_at<T>(take(sizeof(T)), 0);
  }
  std::string_view string() { return take(get<uint32_t>()); }

  /// A count, then that many items. Memory grows with the items read, and hardly with the count claimed.
  template <class ReadItem>
  auto list(const ReadItem& read_item, uint64_t limit = limits::kSymbols, std::string_view what = "items in a list") {
    std::vector<decltype(read_item(*this))> items;
    auto count = get<uint32_t>();
    limits::check(count, limit, what);
    constexpr uint32_t kMostReserved = 256;
    items.reserve(std::min(count, kMostReserved));
    for (; count > 0; --count) items.push_back(read_item(*this));
    return items;
  }
  std::vector<std::string> strings() {
    return list([](ByteReader& in) {
      const std::string_view name = in.string();
      limits::check(name.size(), limits::kNameBytes, "bytes in a name");
      return std::string(name);
    });
  }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

class ByteWriter {
 public:
  void raw(std::string_view bytes) { bytes_ += bytes; }
  template <class T>
  void put(const std::type_identity_t<T>& value) {
    static_assert(std::has_unique_object_representations_v<T>, "padding would make the output vary");
    raw({reinterpret_cast<const char*>(&value), sizeof(T)});
  }
  void count(size_t count) {
    if (count > UINT32_MAX) fail(ErrorKind::kFormat, "a list or string is too long to store");
    put<uint32_t>(static_cast<uint32_t>(count));
  }
  void string(std::string_view text) {
    count(text.size());
    raw(text);
  }
  void strings(const std::vector<std::string>& texts) {
    count(texts.size());
    for (const std::string& text : texts) string(text);
  }
  const std::string& bytes() const { return bytes_; }
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

}  // namespace kpk
