#include "gpu_model.hpp"

#include <cuda_fp16.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <sstream>
#include <stdexcept>

namespace {

constexpr int kWarp = 32;

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

std::shared_ptr<void> allocate(size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return {memory, cudaFree};
}

std::shared_ptr<void> floats(int count) { return allocate(count * sizeof(float)); }

template <class Weight>
std::shared_ptr<void> upload_as(const Matrix& matrix) {
  std::vector<Weight> values(matrix.values.size());
  std::ranges::transform(matrix.values, values.begin(), [](float value) { return static_cast<Weight>(value); });
  std::shared_ptr<void> memory = allocate(values.size() * sizeof(Weight));
  check(cudaMemcpy(memory.get(), values.data(), values.size() * sizeof(Weight), cudaMemcpyHostToDevice));
  return memory;
}

std::shared_ptr<void> upload(const Matrix& matrix, const std::string& weight_type) {
  if (weight_type == "half") return upload_as<half>(matrix);
  return weight_type == "float" ? upload_as<float>(matrix) : upload_as<signed char>(matrix);
}

/// instance("linear", "half", 256) is "linear<half, 256>".
template <class First, class... Rest>
std::string instance(const char* name, const First& first, const Rest&... rest) {
  std::ostringstream text;
  text << name << '<' << first;
  ((text << ", " << rest), ...);
  text << '>';
  return text.str();
}

}  // namespace

GpuModel::Weights GpuModel::make_linear(const Matrix& matrix, const kpack::Package& package,
                                        const std::string& weight_type, const char* epilogue) {
  const int rows_per_block = matrix.rows > 512 ? 4 : 1;
  return {upload(matrix, weight_type), matrix.scale, matrix.rows / rows_per_block,
          package.kernel(instance("linear", weight_type, matrix.columns, rows_per_block, epilogue))};
}

void GpuModel::Weights::apply(const Memory& in, const Memory& out) const {
  kernel.launch({blocks, kWarp}, values.get(), scale, in.get(), out.get());
}

GpuModel::GpuModel(const Model& model, const kpack::Package& package, const std::string& weight_type)
    : shape_(model.shape),
      embedding_{upload(model.embedding, weight_type), model.embedding.scale, 1,
                 package.kernel(instance("embed", weight_type, shape_.width))},
      norm_(package.kernel(instance("rms_norm", shape_.width))),
      rotate_(package.kernel(instance("rotate_and_store", shape_.head_size()))),
      attend_(package.kernel(instance("attend", shape_.head_size()))),
      output_(make_linear(model.output, package, weight_type, "Store")),
      state_(floats(shape_.width)),
      narrow_(floats(shape_.width)),
      wide_(floats(std::max(shape_.hidden(), shape_.vocabulary))) {
  for (const Layer<Matrix>& layer : model.layers) {
    layers_.push_back(
        {make_linear(layer.qkv, package, weight_type, "Store"), make_linear(layer.mix, package, weight_type, "Add"),
         make_linear(layer.up, package, weight_type, "Silu"), make_linear(layer.down, package, weight_type, "Add")});
    keys_.push_back(floats(shape_.context * shape_.width));
    values_.push_back(floats(shape_.context * shape_.width));
  }
  const kpack::Variable epsilon = package.variable("norm_epsilon");
  check(cudaMemcpy(epsilon.address, &kNormEpsilon, epsilon.size, cudaMemcpyHostToDevice));
}

std::vector<float> GpuModel::step(int token) {
  const auto normalise = [&] { norm_.launch({1, kWarp}, state_.get(), narrow_.get()); };
  const int length = position_ + 1;
  embedding_.kernel.launch({1, shape_.width}, embedding_.values.get(), embedding_.scale, token, state_.get());
  for (size_t i = 0; i < layers_.size(); ++i) {
    normalise();
    layers_[i].qkv.apply(narrow_, wide_);
    rotate_.launch({shape_.heads, shape_.head_size() / 2}, wide_.get(), keys_[i].get(), values_[i].get(), position_);
    attend_.launch({shape_.heads, kWarp, length * sizeof(float)}, wide_.get(), keys_[i].get(), values_[i].get(), length,
                   narrow_.get());
    layers_[i].mix.apply(narrow_, state_);
    normalise();
    layers_[i].up.apply(narrow_, wide_);
    layers_[i].down.apply(wide_, state_);
  }
  normalise();
  output_.apply(narrow_, wide_);
  position_ = length;

  std::vector<float> logits(shape_.vocabulary);
  check(cudaMemcpy(logits.data(), wide_.get(), logits.size() * sizeof(float), cudaMemcpyDeviceToHost));
  return logits;
}
