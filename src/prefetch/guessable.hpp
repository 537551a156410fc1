#pragma once

#include "prefetch/guess.hpp"
#include "recipes/routed_module.hpp"

namespace kpk {

/// A module whose kernels may be guessed. It has its own copy of the image, so that it depends on nothing but the
/// workspace. Making one costs little. Only one thread at a time may use it.
class Guessable {
 public:
  struct Kernel {
    Instance instance;
    size_t unit;
    uint64_t identity;  ///< The same for each copy of the kernel, in whatever module.
  };

  /// `choice` compiles, and takes no link.
  Guessable(std::string name, const Choice& choice, std::vector<Device> devices)
      : module_{.name = std::move(name), .images = {*choice.image}},
        route_(choice.route),
        devices_(std::move(devices)) {}

  const Image& image() const { return module_.images[0]; }
  const std::string& name() const { return module_.name; }
  const std::vector<Device>& devices() const { return devices_; }

  /// Scans the PTX unless its plan is known, and takes the kernels' names apart. After a failure it has no kernels.
  void read(const Workspace& workspace);
  const std::vector<Kernel>& kernels() const { return kernels_; }

  // For the units of those kernels.
  Recipes recipes(size_t unit) const { return routed_->recipes(unit); }
  double predicted_seconds(size_t unit) const;

 private:
  Module module_;
  const Route route_;
  const std::vector<Device> devices_;
  bool is_read_ = false;
  std::optional<RoutedModule> routed_;
  std::vector<Kernel> kernels_;
};

}  // namespace kpk
