#include "loader/kernel.hpp"

#include "package/spelling.hpp"

namespace kpk {
namespace {

std::string display_name(const Kernel& kernel) { return printable(short_name(*kernel.name), 200); }

/// The driver reads whatever the parameters need, so a short list would crash or compute rubbish.
void check_arguments(const Kernel& kernel, const size_t* sizes, size_t count) {
  if (kernel.loaded.resources == nullptr) return;
  const std::vector<uint32_t>& expected = kernel.loaded.resources->parameter_sizes;
  if (count != expected.size()) {
    fail(ErrorKind::kInvalidArgument, printable(demangle(*kernel.name), 400), " takes ",
         count_of(expected.size(), "argument"), ", not ", count);
  }
  for (size_t i = 0; sizes != nullptr && i < count; ++i) {
    if (sizes[i] == expected[i]) continue;
    fail(ErrorKind::kInvalidArgument, "argument ", i + 1, " of ", printable(demangle(*kernel.name), 400), " has ",
         count_of(sizes[i], "byte"), ", and its parameter ", expected[i], "; pass a value of the parameter's own type");
  }
}

CUresult submit(CUkernel kernel, const kpk_launch_config& c, void** arguments) {
  auto* const function = reinterpret_cast<CUfunction>(kernel);
  if (c.cooperative != 0) {
    return driver().cuLaunchCooperativeKernel(function, c.grid[0], c.grid[1], c.grid[2], c.block[0], c.block[1],
                                              c.block[2], c.shared_bytes, c.stream, arguments);
  }
  return driver().cuLaunchKernel(function, c.grid[0], c.grid[1], c.grid[2], c.block[0], c.block[1], c.block[2],
                                 c.shared_bytes, c.stream, arguments, nullptr);
}

}  // namespace

void Kernel::launch(const kpk_launch_config& config, void** arguments, const size_t* sizes, size_t count) const {
  check_arguments(*this, sizes, count);
  CUresult result = submit(loaded.handle, config, arguments);
  if (result != CUDA_SUCCESS && adopt_primary_context(device)) result = submit(loaded.handle, config, arguments);
  if (result == CUDA_SUCCESS) return;
  const auto spell = [](const uint32_t* dim) { return cat(dim[0], 'x', dim[1], 'x', dim[2]); };
  driver().check(result, cat("launch ", display_name(*this), " with ", spell(config.grid), " blocks of ",
                             spell(config.block), " threads and ", config.shared_bytes, " shared bytes"));
}

void Kernel::set_attribute(int attribute, int value) const {
  const CUresult result =
      driver().cuKernelSetAttribute(static_cast<CUfunction_attribute>(attribute), value, loaded.handle, device);
  if (result != CUDA_SUCCESS)
    driver().check(result, cat("set attribute ", attribute, " of ", display_name(*this), " to ", value));
}

void Kernel::load_into_context() const {
  CUfunction function = nullptr;
  const CUresult result = driver().cuKernelGetFunction(&function, loaded.handle);
  if (result != CUDA_SUCCESS) driver().check(result, cat("load ", display_name(*this), " on device ", device));
}

}  // namespace kpk
