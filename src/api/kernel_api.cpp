#include "api/boundary.hpp"

using namespace kpk;

void kpk_kernel_retain(kpk_kernel* kernel) { retain(kernel); }

void kpk_kernel_release(kpk_kernel* kernel) { release(kernel); }

kpk_status kpk_kernel_get_info(kpk_kernel* kernel, kpk_kernel_info* info) {
  return guarded([&] {
    const Kernel& found = required(kernel, "kernel")->kernel;
    const KernelResources unknown;
    const KernelResources& resources = found.resources != nullptr ? *found.resources : unknown;
    const kpk_kernel_info result{
        .handle = found.handle,
        .name = found.name->c_str(),
        .module_name = found.unit->routed->module().name.c_str(),
        .route = route_name(found.unit->routed->route()),
        .virtual_arch = found.unit->code.cubin ? found.unit->code.cubin->virtual_arch : 0,
        .registers = resources.registers,
        .shared_bytes = resources.shared_bytes,
        .stack_bytes = resources.stack_bytes,
        .spills = resources.spills ? static_cast<int32_t>(*resources.spills) : -1,
        .parameter_count = static_cast<uint32_t>(resources.parameter_sizes.size()),
        .parameter_sizes = resources.parameter_sizes.data(),
        .signature = kernel->signature.c_str(),
        .parameter_types = found.parameter_types.data(),
    };
    write_sized(info, result, "info");
  });
}

kpk_status kpk_kernel_set_attribute(kpk_kernel* kernel, int32_t attribute, int32_t value) {
  return guarded([&] { required(kernel, "kernel")->kernel.set_attribute(attribute, value); });
}

kpk_status kpk_kernel_get_attribute(kpk_kernel* kernel, int32_t attribute, int32_t* value) {
  return guarded([&] { *required(value, "value") = required(kernel, "kernel")->kernel.attribute(attribute); });
}

kpk_status kpk_kernel_get_occupancy(kpk_kernel* kernel, int32_t block_threads, size_t shared_bytes, int32_t* blocks) {
  return guarded([&] {
    *required(blocks, "blocks") = required(kernel, "kernel")->kernel.max_active_blocks(block_threads, shared_bytes);
  });
}

kpk_status kpk_kernel_launch(kpk_kernel* kernel, const kpk_launch_config* config, void** arguments, const size_t* sizes,
                             size_t count) {
  return guarded([&] {
    if (count > 0) required(arguments, "arguments");
    required(kernel, "kernel")->kernel.launch(read_sized(config, "config"), arguments, sizes, count);
  });
}
