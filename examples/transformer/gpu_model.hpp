#pragma once

#include <kpack/kpack.hpp>
#include <memory>
#include <string>
#include <vector>

#include "model.hpp"

/// The model on the GPU, with kernels from a package.
class GpuModel {
 public:
  /// `weight_type` is "float", "half" or "signed char". Waits for the kernels that this model needs.
  GpuModel(const Model& model, const kpack::Package& package, const std::string& weight_type);

  /// Takes the next token and gives the logits for the one after it.
  std::vector<float> step(int token);

  /// How the kernels reached the GPU.
  std::string route() const { return attend_.info().route; }

 private:
  using Memory = std::shared_ptr<void>;

  /// A matrix with the kernel that applies it.
  struct Weights {
    Memory values;
    float scale;
    int blocks;
    kpack::Kernel kernel;

    void apply(const Memory& in, const Memory& out) const;
  };

  Shape shape_;
  Weights embedding_;
  kpack::Kernel norm_;
  kpack::Kernel rotate_;
  kpack::Kernel attend_;
  std::vector<Layer<Weights>> layers_;
  std::vector<Memory> keys_;
  std::vector<Memory> values_;
  Weights output_;
  Memory state_;
  Memory narrow_;
  Memory wide_;
  int position_ = 0;

  static Weights make_linear(const Matrix& matrix, const kpack::Package& package, const std::string& weight_type,
                             const char* epilogue);
};
