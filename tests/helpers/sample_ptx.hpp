// Small valid PTX, made to order.
#pragma once

#include <string>
#include <vector>

namespace kpk::test {

constexpr const char* kPtxHeader = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// A kernel with one pointer parameter, which is in %rd1. It stores %r1 there after `body`.
inline std::string kernel_ptx(const std::string& name, const std::string& body = "") {
  return ".visible .entry " + name + "(.param .u64 out)\n{\n.reg .b32 %r<4>;\n.reg .b64 %rd<4>;\n" +
         "ld.param.u64 %rd1, [out];\nmov.u32 %r1, %tid.x;\n" + body + "st.u32 [%rd1], %r1;\nret;\n}\n";
}

/// Instructions that the compiler cannot fold away. A thousand steps take it about a fifth of a second.
inline std::string busy_work(int steps) {
  std::string body;
  for (int i = 0; i < steps; ++i) {
    body += "ld.volatile.u32 %r2, [%rd1+" + std::to_string(4 * i) + "];\nmad.lo.u32 %r1, %r1, %r2, %r1;\n";
  }
  return body;
}

/// Independent kernels. Each is smaller than the one before, which is the order in which they are compiled.
inline std::string module_ptx(const std::vector<std::string>& names) {
  std::string text = kPtxHeader;
  int steps = static_cast<int>(names.size());
  for (const std::string& name : names) text += kernel_ptx(name, busy_work(--steps));
  return text;
}

}  // namespace kpk::test
