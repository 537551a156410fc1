#pragma once

namespace nn {
enum class Mode { kAdd, kMultiply };
struct Params {
  int offset;
};
}  // namespace nn
