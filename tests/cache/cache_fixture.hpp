#pragma once

#include <random>

#include "helpers/helpers.hpp"
#include "store/cache.hpp"

namespace kpk::test {

class DiskCache : public testing::Test {
 protected:
  static CacheKey key(int number) { return CacheKey::of({cat(number)}); }

  /// About a kilobyte, since its contents do not compress.
  static std::string entry(int number, Seconds cost = Seconds(1)) {
    std::mt19937 random(number);
    std::string contents(1000, '\0');
    for (char& c : contents) c = static_cast<char>(random());
    return encode_entry(key(number), contents, cost);
  }

  Cache open() { return {options, warnings.log()}; }
  std::string path(int number) const { return DiskStore({options.directory}, Log()).path_of(key(number)); }
  void store(int number) {
    Cache cache = open();
    cache.store(key(number), entry(number));
    cache.evict_if_due();
  }

  TemporaryDirectory folder;
  CacheOptions options{folder.path() + "/cache"};
  Lines warnings;
};

}  // namespace kpk::test
