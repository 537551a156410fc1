// A small decoder-only transformer with seeded random weights.
#pragma once

#include <cstdint>
#include <vector>

struct Shape {
  int width = 256;
  int heads = 4;
  int layers = 4;
  int vocabulary = 1024;
  int context = 32;

  int head_size() const { return width / heads; }
  int hidden() const { return 4 * width; }
};

constexpr float kNormEpsilon = 1e-5F;

/// Whole numbers times one scale, so that every weight type holds them exactly.
struct Matrix {
  int rows = 0;
  int columns = 0;
  float scale = 0;
  std::vector<int8_t> values;
};

/// The same structure serves for weights in host and in device memory.
template <class Weights>
struct Layer {
  Weights qkv;
  Weights mix;
  Weights up;
  Weights down;
};

struct Model {
  explicit Model(const Shape& dimensions);

  Shape shape;
  Matrix embedding;
  std::vector<Layer<Matrix>> layers;
  Matrix output;
};

/// The model on the CPU, in double precision.
class Reference {
 public:
  explicit Reference(const Model& model) : model_(model), history_(model.layers.size()) {}

  /// Takes the next token and gives the logits for the one after it.
  std::vector<double> step(int token);

 private:
  using Vector = std::vector<double>;
  struct Cached {
    Vector key;
    Vector value;
  };

  Vector attend(const Vector& qkv, std::vector<Cached>& history) const;

  const Model& model_;
  std::vector<std::vector<Cached>> history_;  ///< By layer and position.
};
