#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace kpk {

/// Keeps the texts that were used last alive, up to a total size. Not thread-safe.
class RecentTexts {
 public:
  using Text = std::shared_ptr<const std::string>;

  /// Returns those that no longer fit, so that the caller can free them outside its lock.
  std::vector<Text> use(const Text& text, uint64_t most_bytes) {
    if (text->size() > most_bytes) return {};
    std::erase(texts_, text);
    texts_.insert(texts_.begin(), text);
    uint64_t bytes = 0;
    const auto first_over =
        std::ranges::find_if(texts_, [&](const Text& each) { return (bytes += each->size()) > most_bytes; });
    std::vector<Text> dropped(first_over, texts_.end());
    texts_.erase(first_over, texts_.end());
    return dropped;
  }

 private:
  std::vector<Text> texts_;  ///< The one that was used last comes first.
};

}  // namespace kpk
