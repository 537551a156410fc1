// The command that ends a stall. It must work when it is pasted, so what might not is left out of it.
#pragma once

#include "ops/judge.hpp"

namespace kpk::ops {

enum class Cured {
  kStalls,      ///< Enough libraries for the rest to run at once.
  kAllCompiles  ///< Every library that needs a compiler.
};

struct Cure {
  std::optional<std::string> command;  ///< One for all the GPUs.
  std::vector<bool> is_for_gpu;        ///< For each verdict.
  std::vector<size_t> uncured_files;   ///< Those that only `kpack run`, or another build, can help.
};

Cure find_cure(const Survey& survey, const std::vector<Verdict>& verdicts, Cured cured, const Rules& rules);

}  // namespace kpk::ops
