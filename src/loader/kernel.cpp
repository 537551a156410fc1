#include "loader/kernel.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "loader/parameter_types.hpp"
#include "package/spelling.hpp"

namespace kpk {
namespace {

std::string display_name(const Kernel& kernel) { return printable(short_name(*kernel.name), 200); }

/// The driver reads whatever the parameters need, so a short list would crash or compute rubbish.
void check_arguments(const Kernel& kernel, const size_t* sizes, const kpk_type* types, size_t count) {
  if (kernel.resources == nullptr) return;
  const std::vector<uint32_t>& expected = kernel.resources->parameter_sizes;
  if (count != expected.size()) {
    fail(ErrorKind::kInvalidArgument, printable(demangle(*kernel.name), 400), " takes ",
         count_of(expected.size(), "argument"), ", not ", count);
  }
  for (size_t i = 0; sizes != nullptr && i < count; ++i) {
    if (sizes[i] == expected[i]) continue;
    fail(ErrorKind::kInvalidArgument, "argument ", i + 1, " of ", printable(demangle(*kernel.name), 400), " has ",
         count_of(sizes[i], "byte"), ", and its parameter ", expected[i], "; pass a value of the parameter's own type");
  }
  for (size_t i = 0; types != nullptr && i < kernel.parameter_types.size(); ++i) {
    if (may_be_passed(types[i], kernel.parameter_types[i])) continue;
    fail(ErrorKind::kInvalidArgument, "argument ", i + 1, " of ", printable(demangle(*kernel.name), 400), " is ",
         describe_type(types[i]), ", and its parameter ", describe_type(kernel.parameter_types[i]),
         "; pass a value of the parameter's own type");
  }
}

CUresult submit_with_attributes(CUfunction function, const kpk_launch_config& c, void** arguments) {
  constexpr size_t kOwnAttributes = 3;
  if (c.attribute_count > KPK_MAX_LAUNCH_ATTRIBUTES || (c.attribute_count > 0 && c.attributes == nullptr)) {
    fail(ErrorKind::kInvalidArgument, "a launch takes an array of at most ", KPK_MAX_LAUNCH_ATTRIBUTES,
         " attributes, and was given ", c.attributes == nullptr ? "NULL" : cat(c.attribute_count));
  }
  std::array<CUlaunchAttribute, KPK_MAX_LAUNCH_ATTRIBUTES + kOwnAttributes> attributes;
  auto count = static_cast<unsigned>(c.attribute_count);
  if (count > 0) std::memcpy(attributes.data(), c.attributes, count * sizeof(CUlaunchAttribute));
  const auto add = [&](CUlaunchAttributeID id) -> CUlaunchAttributeValue& {
    return (attributes[count++] = {.id = id}).value;
  };
  if (c.cooperative != 0) add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
  if (c.dependent != 0)
    add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION).programmaticStreamSerializationAllowed = 1;
  if (c.cluster[0] != 0)
    add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {c.cluster[0], std::max(c.cluster[1], 1U),
                                                             std::max(c.cluster[2], 1U)};
  const CUlaunchConfig config{c.grid[0],  c.grid[1],      c.grid[2], c.block[0],        c.block[1],
                              c.block[2], c.shared_bytes, c.stream,  attributes.data(), count};
  return driver().cuLaunchKernelEx(&config, function, arguments, nullptr);
}

CUresult submit(CUkernel kernel, const kpk_launch_config& c, void** arguments) {
  auto* const function = reinterpret_cast<CUfunction>(kernel);
  if (c.cluster[0] != 0 || c.dependent != 0 || c.attribute_count != 0)
    return submit_with_attributes(function, c, arguments);
  if (c.cooperative != 0) {
    return driver().cuLaunchCooperativeKernel(function, c.grid[0], c.grid[1], c.grid[2], c.block[0], c.block[1],
                                              c.block[2], c.shared_bytes, c.stream, arguments);
  }
  return driver().cuLaunchKernel(function, c.grid[0], c.grid[1], c.grid[2], c.block[0], c.block[1], c.block[2],
                                 c.shared_bytes, c.stream, arguments, nullptr);
}

}  // namespace

void Kernel::launch(const kpk_launch_config& config, void** arguments, const size_t* sizes, size_t count) const {
  check_arguments(*this, sizes, config.argument_types, count);
  CUresult result = submit(handle, config, arguments);
  if (result != CUDA_SUCCESS && adopt_primary_context(device)) result = submit(handle, config, arguments);
  if (result == CUDA_SUCCESS) return;
  const auto spell = [](const uint32_t* dim) { return cat(dim[0], 'x', dim[1], 'x', dim[2]); };
  driver().check(result, cat("launch ", display_name(*this), " with ", spell(config.grid), " blocks of ",
                             spell(config.block), " threads and ", config.shared_bytes, " shared bytes",
                             config.cluster[0] != 0 ? ", in clusters of " + spell(config.cluster) : ""));
}

void Kernel::set_attribute(int attribute, int value) const {
  const CUresult result =
      driver().cuKernelSetAttribute(static_cast<CUfunction_attribute>(attribute), value, handle, device);
  if (result != CUDA_SUCCESS)
    driver().check(result, cat("set attribute ", attribute, " of ", display_name(*this), " to ", value));
}

int Kernel::attribute(int attribute) const {
  int value = 0;
  driver().check(driver().cuKernelGetAttribute(&value, static_cast<CUfunction_attribute>(attribute), handle, device),
                 cat("read attribute ", attribute, " of ", display_name(*this)));
  return value;
}

int Kernel::max_active_blocks(int block_threads, size_t shared_bytes) const {
  const ScopedContext context(device);
  CUfunction function = nullptr;
  int blocks = 0;
  CUresult result = driver().cuKernelGetFunction(&function, handle);
  if (result == CUDA_SUCCESS)
    result = driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, block_threads, shared_bytes);
  if (result != CUDA_SUCCESS) driver().check(result, "find the occupancy of " + display_name(*this));
  return blocks;
}

void Kernel::load_into_context() const {
  CUfunction function = nullptr;
  const CUresult result = driver().cuKernelGetFunction(&function, handle);
  if (result != CUDA_SUCCESS) driver().check(result, cat("load ", display_name(*this), " on device ", device));
}

bool has_kernel(LoadedModule& module, std::string_view name) {
  const LoadedModule::Place place = *module.locate(name);
  return place.unit != nullptr && place.unit->code.cubin && place.unit->code.cubin->find_kernel(place.name) != nullptr;
}

std::optional<Kernel> find_kernel(LoadedModule& module, const std::string& name, int ordinal, Timeout timeout) {
  const std::optional<LoadedModule::Place> place = module.locate(name, timeout);
  if (!place) return std::nullopt;
  Kernel kernel{.name = &name, .device = ordinal, .unit = place->unit};
  const CUresult result = kernel.unit == nullptr
                              ? CUDA_ERROR_NOT_FOUND
                              : driver().cuLibraryGetKernel(&kernel.handle, static_cast<CUlibrary>(kernel.unit->handle),
                                                            place->name.c_str());
  if (result == CUDA_ERROR_NOT_FOUND) {
    fail(ErrorKind::kNotFound, printable(short_name(name)), " is not in the ", module.routed().image().name(),
         " image of ", printable(module.routed().module().name), ": it was built for other architectures only");
  }
  if (result != CUDA_SUCCESS) driver().check(result, "get the kernel " + display_name(kernel));
  const std::optional<Cubin>& cubin = kernel.unit->code.cubin;
  if (const CubinKernel* const found = cubin ? cubin->find_kernel(place->name) : nullptr)
    kernel.resources = &found->resources;
  return kernel;
}

std::optional<Variable> find_device_variable(LoadedModule& module, std::string_view name) {
  const LoadedModule::Place place = *module.locate(name);
  if (place.unit == nullptr) return std::nullopt;
  auto* const library = static_cast<CUlibrary>(place.unit->handle);
  const Driver& cuda = driver();
  Variable variable;
  CUresult result = cuda.cuLibraryGetGlobal(&variable.address, &variable.size, library, place.name.c_str());
  if (result == CUDA_ERROR_NOT_FOUND)
    result = cuda.cuLibraryGetManaged(&variable.address, &variable.size, library, place.name.c_str());
  if (result == CUDA_ERROR_NOT_FOUND) return std::nullopt;
  cuda.check(result, "get the variable " + printable(name));
  return variable;
}

}  // namespace kpk
