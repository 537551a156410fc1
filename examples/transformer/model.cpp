#include "model.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <numeric>
#include <random>

namespace {

using Vector = std::vector<double>;

Matrix random_matrix(int rows, int columns, std::mt19937& random) {
  // Uniform values from -127 to 127 have a deviation of 74, so this keeps a vector's length about the same.
  Matrix matrix{rows, columns, 1 / (74 * std::sqrt(static_cast<float>(columns))), {}};
  matrix.values.resize(static_cast<size_t>(rows) * columns);
  for (int8_t& value : matrix.values) value = static_cast<int8_t>(static_cast<int>(random() % 255) - 127);
  return matrix;
}

Vector multiply(const Matrix& matrix, const Vector& in) {
  Vector out(matrix.rows);
  for (size_t row = 0; row < out.size(); ++row) {
    out[row] = std::inner_product(in.begin(), in.end(), &matrix.values[row * in.size()], 0.0) * matrix.scale;
  }
  return out;
}

Vector normalised(Vector x) {
  const double squares = std::inner_product(x.begin(), x.end(), x.begin(), 0.0);
  for (double& value : x) value /= std::sqrt(squares / static_cast<double>(x.size()) + kNormEpsilon);
  return x;
}

void add_to(Vector& x, const Vector& more) { std::ranges::transform(x, more, x.begin(), std::plus()); }

Vector rotated(Vector x, size_t position, size_t head_size) {
  for (size_t i = 0; i < x.size(); i += 2) {
    const double angle = static_cast<double>(position) *
                         std::pow(10000.0, -static_cast<double>(i % head_size) / static_cast<double>(head_size));
    const double first = x[i];
    x[i] = first * std::cos(angle) - x[i + 1] * std::sin(angle);
    x[i + 1] = first * std::sin(angle) + x[i + 1] * std::cos(angle);
  }
  return x;
}

}  // namespace

Model::Model(const Shape& dimensions) : shape(dimensions) {
  std::mt19937 random(1);
  embedding = random_matrix(shape.vocabulary, shape.width, random);
  for (int i = 0; i < shape.layers; ++i) {
    layers.push_back(
        {random_matrix(3 * shape.width, shape.width, random), random_matrix(shape.width, shape.width, random),
         random_matrix(shape.hidden(), shape.width, random), random_matrix(shape.width, shape.hidden(), random)});
  }
  output = random_matrix(shape.vocabulary, shape.width, random);
}

Vector Reference::attend(const Vector& qkv, std::vector<Cached>& history) const {
  const std::ptrdiff_t width = model_.shape.width;
  const std::ptrdiff_t head_size = model_.shape.head_size();
  const auto third = [&](std::ptrdiff_t i) { return Vector(qkv.begin() + i * width, qkv.begin() + (i + 1) * width); };
  const Vector query = rotated(third(0), history.size(), head_size);
  history.push_back({rotated(third(1), history.size(), head_size), third(2)});

  Vector out(width);
  for (std::ptrdiff_t head = 0; head < width; head += head_size) {
    double total = 0;
    for (const Cached& token : history) {
      const double score = std::inner_product(&query[head], &query[head] + head_size, &token.key[head], 0.0);
      const double weight = std::exp(score / std::sqrt(head_size));
      total += weight;
      for (std::ptrdiff_t i = head; i < head + head_size; ++i) out[i] += weight * token.value[i];
    }
    for (std::ptrdiff_t i = head; i < head + head_size; ++i) out[i] /= total;
  }
  return out;
}

Vector Reference::step(int token) {
  Vector x(model_.shape.width);
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = model_.embedding.values[token * x.size() + i] * static_cast<double>(model_.embedding.scale);
  }
  for (size_t i = 0; i < model_.layers.size(); ++i) {
    const Layer<Matrix>& layer = model_.layers[i];
    add_to(x, multiply(layer.mix, attend(multiply(layer.qkv, normalised(x)), history_[i])));
    Vector hidden = multiply(layer.up, normalised(x));
    for (double& value : hidden) value /= 1 + std::exp(-value);
    add_to(x, multiply(layer.down, hidden));
  }
  return multiply(model_.output, normalised(x));
}
