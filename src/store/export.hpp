#pragma once

// A cache's entries as one file. It holds keys and no paths. docs/formats.md gives its layout.

#include <functional>

#include "store/entry.hpp"

namespace kpk {

/// Gives an export to `write` piece by piece.
class ExportWriter {
 public:
  explicit ExportWriter(std::function<void(std::string_view)> write);
  void add(std::string_view entry);
  void finish();

 private:
  std::function<void(std::string_view)> write_;
  uint64_t count_ = 0;
};

bool looks_like_export(std::string_view file);

/// Its entries, each checked. Throws if anything is damaged or missing.
std::vector<std::string_view> read_export(std::string_view file);

}  // namespace kpk
