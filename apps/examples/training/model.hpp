#pragma once

// A small neural network, and what it learns. Nothing here knows of ranks or actors.

#include <cmath>
#include <cstdint>
#include <vector>

namespace training {

/// A number from -1 to 1 that depends on nothing but `index`.
inline float noise(std::uint64_t index) {
  for (int round = 0; round < 3; ++round)
    index = (index ^ index >> 31) * 0x9e3779b97f4a7c15 + 1;
  return static_cast<float>(index >> 40) * 0x1p-23F - 1;
}

/// The point number `index` of an endless sequence in a square, labelled by whether it lies on a
/// ring.
struct sample {
  explicit sample(std::uint64_t index) : x(noise(2 * index)), y(noise(2 * index + 1)) {}

  float label() const { return std::abs(std::hypot(x, y) - 0.65F) < 0.22F ? 1.F : 0.F; }

  float x;
  float y;
};

/// One hidden layer, trained by gradient descent with momentum.
class model {
public:
  explicit model(std::size_t width) : weights_(width * per_unit + 1), velocity_(weights_.size()) {
    for (std::size_t i = 0; i < weights_.size(); ++i)
      weights_[i] = noise(~i) * (i % per_unit == per_unit - 1 ? 0.1F : 4.F);
  }

  /// The gradient of the loss for the samples from `first` up to `end`, followed by how many of
  /// them the model gets right. Both are sums, so those of several ranks add up.
  std::vector<float> gradient(std::uint64_t first, std::uint64_t end) const {
    std::vector<float> sums(weights_.size() + 1);
    std::vector<float> hidden(weights_.size() / per_unit);
    for (auto index = first; index < end; ++index) {
      const sample point{index};
      float score = weights_.back();
      for (std::size_t unit = 0; unit < hidden.size(); ++unit) {
        const float* w = &weights_[unit * per_unit];
        hidden[unit] = std::tanh(w[0] * point.x + w[1] * point.y + w[2]);
        score += w[3] * hidden[unit];
      }
      const float error = 1 / (1 + std::exp(-score)) - point.label();
      for (std::size_t unit = 0; unit < hidden.size(); ++unit) {
        const float back =
            error * weights_[unit * per_unit + 3] * (1 - hidden[unit] * hidden[unit]);
        float* sum = &sums[unit * per_unit];
        sum[0] += back * point.x;
        sum[1] += back * point.y;
        sum[2] += back;
        sum[3] += error * hidden[unit];
      }
      sums[weights_.size() - 1] += error;
      sums.back() += std::abs(error) < 0.5F ? 1.F : 0.F;
    }
    return sums;
  }

  void descend(const std::vector<float>& sums, std::uint64_t samples) {
    // A wider layer moves the score further with the same step.
    const float rate = 4.F / static_cast<float>(weights_.size() * samples);
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      velocity_[i] = 0.85F * velocity_[i] + sums[i];
      weights_[i] -= rate * velocity_[i];
    }
  }

private:
  /// The weights of a hidden unit: two for the inputs, a bias, and one for the output.
  static constexpr std::size_t per_unit = 4;

  std::vector<float> weights_;
  std::vector<float> velocity_;
};

} // namespace training
