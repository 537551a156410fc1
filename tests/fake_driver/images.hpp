// The fake driver's reading of fatbins.
#pragma once

#include <string>
#include <vector>

namespace fake {

struct Image {
  bool is_ptx = false;
  unsigned arch = 0;
  bool is_arch_specific = false;
  std::string options;
  std::string code;
};

bool is_fatbin(const void* image);

/// Its PTX and SASS, decompressed. Aborts if it is malformed, where the real driver might do anything.
std::vector<Image> unpack_fatbin(const void* fatbin);

}  // namespace fake
