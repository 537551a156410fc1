// Edits to a file that may be far too large to copy in memory.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "base/bytes.hpp"

namespace kpk {

/// Bytes in parts that follow one another, so that those which come from a mapped file need not be copied.
class Chunks {
 public:
  Chunks() = default;
  explicit Chunks(SharedBytes bytes) { append(std::move(bytes)); }

  void append(SharedBytes bytes);
  void append(const Chunks& more);
  template <class T>
  void append_value(const T& value) {
    ByteWriter out;
    out.put<T>(value);
    append(SharedBytes::own(out.take()));
  }
  /// Adds zeros until it has this size.
  void pad_to(uint64_t size);

  uint64_t size() const { return size_; }
  std::string joined() const;
  /// Hands over all bytes in order, and leaves none of a mapped file in memory.
  void stream(const std::function<void(std::string_view)>& take) const;

 private:
  std::vector<SharedBytes> parts_;
  uint64_t size_ = 0;
};

/// Collects changes to a file, each given by offsets into the original.
class Splice {
 public:
  explicit Splice(SharedBytes original) : original_(std::move(original)) {}

  void replace(uint64_t offset, uint64_t size, Chunks with);
  template <class T>
  void put(uint64_t offset, const std::type_identity_t<T>& value) {
    Chunks bytes;
    bytes.append_value(value);
    replace(offset, sizeof value, std::move(bytes));
  }

  /// Where a byte of the original ends up after the changes so far.
  uint64_t moved(uint64_t offset) const;

  /// Throws if changes overlap, which only the tables of a damaged file lead to.
  Chunks finish() const;

 private:
  SharedBytes original_;
  std::multimap<std::pair<uint64_t, uint64_t>, Chunks> changes_;  ///< By offset and size.
  /// The end of each change that alters the size, and the difference modulo 2^64.
  std::vector<std::pair<uint64_t, uint64_t>> resizes_;
};

}  // namespace kpk
