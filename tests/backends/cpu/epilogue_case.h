// The epilogue's side of a test of Dense or Conv.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "backends/cpu/harness.h"
#include "base/kinds.h"

namespace ferrule::cpu::test {

inline constexpr double kProductTolerance = 2e-5;

/// A result whose rows are slices of longer ones, and an epilogue for it.
class EpilogueCase {
 public:
  static constexpr int kVariants = 10;

  /// Variant 0 is the empty epilogue.
  EpilogueCase(const Shape& shape, int variant, DType dtype = DType::kFloat32)
      : variant_(variant % kVariants) {
    const size_t last = shape.size() - 1;
    const int64_t channels = shape[last];
    Shape wider = shape;
    wider[last] += margin_ = variant % 3;
    buffer_ = Tensor(wider, dtype);
    y = buffer_.sliced(last, 0, channels);
    wider[last] += 2;
    if (variant_ != 0 && variant_ != 3) bias_ = Tensor::random({channels});
    if (variant_ == 4) slope_ = Tensor::random({channels});
    if (variant_ % 2 == 1 && variant_ != 9) before_ = Tensor::random(wider).sliced(last, 1, channels);
    if (variant_ == 3) after_ = Tensor::random({channels}).broadcast(shape);
    if (variant_ == 4 || variant_ == 5 || variant_ == 9) after_ = Tensor::random(shape);
  }

  std::unique_ptr<fb::EpilogueT> attributes() const {
    auto epilogue = std::make_unique<fb::EpilogueT>();
    epilogue->activation =
        std::make_unique<fb::Activation>(static_cast<uint8_t>(kKinds[variant_]), kAlpha, kBeta);
    return epilogue;
  }

  std::vector<Tensor> inputs(const Tensor& x, const Tensor& weights) const {
    return {x, weights, bias_, slope_, before_, after_};
  }

  /// What the epilogue makes of each sum of `sums`.
  Tensor applied_to(const std::function<double(const Index&)>& sums) const {
    const Tensor expected(y.shape(), DType::kFloat64);
    for_each_index(y.shape(), [&](const Index& index) {
      double value = sums(index);
      if (bias_.present()) value += bias_.get({index.back()});
      if (before_.present()) value += before_.get(index);
      value = activate(value, index.back());
      expected.set(index, after_.present() ? value + after_.get(index) : value);
    });
    return expected;
  }

  /// Compares y, checks that its neighbours are untouched, and spoils it for the next run.
  void check(const Tensor& expected, double tolerance = kProductTolerance) const {
    EXPECT_TRUE(matches(
        y, [&](const Index& index) { return expected.get(index); }, tolerance));
    const double untouched = Tensor({}, y.dtype()).get({});
    const Tensor margin = buffer_.sliced(y.shape().size() - 1, y.shape().back(), margin_);
    EXPECT_TRUE(matches(margin, [&](const Index&) { return untouched; }));
    std::fill_n(static_cast<char*>(buffer_.data()),
                static_cast<size_t>(buffer_.operand().count()) * size_of(y.dtype()), '\xFF');
  }

  Tensor y;

 private:
  static constexpr float kAlpha = -0.5F;
  static constexpr float kBeta = 0.75F;
  static constexpr UnaryKind kKinds[kVariants] = {
      UnaryKind::kIdentity, UnaryKind::kIdentity,  UnaryKind::kRelu, UnaryKind::kClamp, UnaryKind::kTanh,
      UnaryKind::kTanh,     UnaryKind::kLeakyRelu, UnaryKind::kSilu, UnaryKind::kClamp, UnaryKind::kTanh};

  double activate(double x, int64_t channel) const {
    if (slope_.present()) return x < 0 ? x * slope_.get({channel}) : x;
    switch (kKinds[variant_]) {
      case UnaryKind::kRelu:
        return x < 0 ? 0 : x;
      case UnaryKind::kClamp:
        return std::clamp<double>(x, kAlpha, kBeta);
      case UnaryKind::kLeakyRelu:
        return x < 0 ? kAlpha * x : x;
      case UnaryKind::kTanh:
        return std::tanh(x);
      case UnaryKind::kSilu:
        return x / (1 + std::exp(-x));
      default:
        return x;
    }
  }

  int variant_;
  int64_t margin_;
  Tensor buffer_;
  Tensor bias_;
  Tensor slope_;
  Tensor before_;
  Tensor after_;
};

}  // namespace ferrule::cpu::test
