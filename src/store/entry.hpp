// One cache entry: compressed bytes that know their own key. docs/dev/formats.md gives the layout.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/hash.hpp"
#include "base/quantity.hpp"

namespace kpk {

struct CacheKey {
  Hash128 hash;

  /// Of everything that decides an entry's contents. The entry format is always part of it.
  static CacheKey of(std::initializer_list<std::string_view> parts);
  auto operator<=>(const CacheKey&) const = default;
};

/// An encoded entry, which a unit and its upload may share. Null stands for a miss.
using Entry = std::shared_ptr<const std::string>;

inline Entry to_entry(std::optional<std::string> bytes) {
  return bytes ? std::make_shared<const std::string>(std::move(*bytes)) : nullptr;
}

/// `cost` is how long the contents took to make.
std::string encode_entry(CacheKey key, std::string_view contents, Seconds cost);

/// What is wrong with `entry` as the one for `key`, or nothing.
std::optional<std::string_view> entry_fault(std::string_view entry, CacheKey key);

/// How many of an entry's first bytes these two need. They check nothing, and throw if there are fewer.
constexpr size_t kEntryHeadSize = 40;
Seconds entry_cost(std::string_view head);
CacheKey entry_key(std::string_view head);

/// The contents of an entry that has no fault.
std::string decode_entry(std::string_view entry);

}  // namespace kpk
