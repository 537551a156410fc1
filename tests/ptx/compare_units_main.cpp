// Checks on a real library that each kernel's machine code is the same in its unit as in its whole module.
//
//   compare_units PACKAGE DEVICE EVERY [FIRST]
//
// takes every EVERYth module from number FIRST, which counts from 0.
#include <iostream>
#include <mutex>

#include "arch/arch_list.hpp"
#include "arch/compatibility.hpp"
#include "compile/ptxas_options.hpp"
#include "helpers/equivalence.hpp"
#include "loader/route.hpp"
#include "package/format.hpp"
#include "support/files.hpp"
#include "support/resources.hpp"
#include "support/thread.hpp"

using namespace kpk;

int main(int argc, char** argv) try {
  const size_t every = argc > 3 ? parse_number(argv[3]).value_or(0) : 0;
  if (every == 0) fail(ErrorKind::kInvalidArgument, "usage: compare_units PACKAGE DEVICE EVERY [FIRST]");
  const Contents contents = read_package(map_file(argv[1]));
  const Device device{parse_device(argv[2])};
  std::vector<const Module*> modules;
  for (size_t i = argc > 4 ? parse_number(argv[4]).value_or(0) : 0; i < contents.modules.size(); i += every) {
    modules.push_back(&contents.modules[i]);
  }

  std::mutex mutex;
  test::Comparison total;
  const unsigned cpus = available_resources().cpus;
  parallel_for(modules.size(), cpus, [&](size_t i) {
    const Image* const image = choose_route(*modules[i], device, offline_ptx_rules()).image;
    if (image == nullptr) fail(ErrorKind::kNoImage, explain_refusal(*modules[i], device, offline_ptx_rules()));
    const test::Comparison one = test::compare_with_units(image->read_ptx(), translate_ptxas_options(image->options),
                                                          compile_target(image->arch, device.arch), 2);
    const std::lock_guard lock(mutex);
    total.kernels += one.kernels;
    total.identical += one.identical;
    for (const std::string& difference : one.differences)
      total.differences.push_back(modules[i]->name + ": " + difference);
  });

  for (const std::string& difference : total.differences) std::cout << difference << '\n';
  std::cout << modules.size() << " modules, " << total.kernels << " kernels, " << total.identical
            << " identical byte for byte, " << total.differences.size() << " differences\n";
  return total.differences.empty() && total.kernels > 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
