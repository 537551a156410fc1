// What kpack has to know about a call's options. Only listed ones are served, since others may read or write files of
// their own, or keep state from one compile to the next.
#pragma once

#include "nvrtc/call.hpp"

namespace kpk::nvrtc {

struct Options {
  /// Where an option's value is: in which of the call's strings, and from which character on.
  struct Value {
    size_t option;
    size_t start;
  };

  std::string unknown;          ///< The first option that kpack cannot vouch for, or empty.
  std::vector<Value> includes;  ///< The folders of -I.
  std::optional<Value> arch_value;
  std::optional<Arch> arch;
  bool wants_cubin = false;     ///< The architecture is a real one.
  bool has_debug_info = false;  ///< The code then names its files.
  bool is_relocatable = false;
  bool wants_other_ir = false;  ///< LTO-IR or OptiX IR, in which no text can be searched for.
  std::string ptxas;            ///< What NVRTC gives its own ptxas, in the way that nvcc records it.
};

Options read_options(const Call& call);

/// The same call for another GPU. Its architecture stays real or virtual, and specific if the other can be.
Call for_gpu(Call call, uint32_t gpu);

/// For a call that must fail only because its NVRTC is older than its architecture: the same for the newest PTX that
/// this NVRTC knows.
std::optional<Call> for_older_library(const Call& call);

}  // namespace kpk::nvrtc
