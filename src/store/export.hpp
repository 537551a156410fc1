#pragma once

// A cache's entries as one file. It holds keys and no paths. docs/dev/formats.md gives its layout.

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

/// The section in which a program or library carries a profile and its kernels' code.
constexpr std::string_view kEmbeddedSeedSection = ".kpack";

struct EmbeddedSeed {
  std::string_view profile;
  std::string_view entries;  ///< As an export.
};

std::string encode_embedded_seed(const EmbeddedSeed& seed);
/// Empty if the ELF file has none. Throws if it is damaged.
std::optional<EmbeddedSeed> find_embedded_seed(std::string_view file);

}  // namespace kpk
