#include <algorithm>
#include <cmath>

#include "backends/cpu/layouts.h"
#include "base/kinds.h"

namespace ferrule::cpu::test {
namespace {

using enum ResizeKind;

fb::ResizeT resize(ResizeKind kind, std::vector<uint8_t> axes,
                   Coordinates coordinates = Coordinates::kHalfPixel) {
  fb::ResizeT attributes;
  attributes.kind = static_cast<uint8_t>(kind);
  attributes.coordinates = static_cast<uint8_t>(coordinates);
  attributes.axes = std::move(axes);
  attributes.cubic_coefficient = -0.75F;
  attributes.extrapolation = 9;
  return attributes;
}

struct Axis {
  double from, to, scale, start, end;
};

double coordinate(Coordinates coordinates, const Axis& a, double i) {
  const double half_pixel = (i + 0.5) / a.scale - 0.5;
  const double spread = a.to > 1 ? i * (a.from - 1) / (a.to - 1) : (a.from - 1) / 2;
  const double by_mode[] = {half_pixel,
                            half_pixel + a.from / 2 * (1 - a.to / (a.scale * a.from)),
                            a.to > 1 ? half_pixel : 0,
                            a.to > 1 ? spread : 0,
                            i / a.scale,
                            half_pixel + 0.5,
                            a.start * (a.from - 1) + spread * (a.end - a.start)};
  return by_mode[static_cast<size_t>(coordinates)];
}

/// The weight of each element of x in output `i`. Empty if that is extrapolated.
std::vector<double> weights_of(const fb::ResizeT& rule, const Axis& a, double i) {
  const auto coordinates = static_cast<Coordinates>(rule.coordinates);
  const double at = coordinate(coordinates, a, i);
  if (coordinates == Coordinates::kCropAndResize && (at < 0 || at > a.from - 1)) return {};
  std::vector<double> weights(static_cast<size_t>(a.from));
  const auto weight = [&](double place) -> double& {
    return weights[static_cast<size_t>(std::clamp(place, 0.0, a.from - 1))];
  };
  if (static_cast<ResizeKind>(rule.kind) == kNearest) {
    const double rounded[] = {std::ceil(at - 0.5), std::floor(at + 0.5), std::floor(at), std::ceil(at)};
    weight(rounded[rule.rounding]) = 1;
    return weights;
  }
  const double c = rule.cubic_coefficient;
  double sum = 0;
  for (int place = -100; place < a.from + 100; ++place) {
    if (rule.exclude_outside && (place < 0 || place >= a.from)) continue;
    const double d = std::abs(place - at) * (rule.antialias ? std::min(a.scale, 1.0) : 1);
    const double cubic = d <= 1  ? (c + 2) * d * d * d - (c + 3) * d * d + 1
                         : d < 2 ? c * d * d * d - 5 * c * d * d + 8 * c * d - 4 * c
                                 : 0;
    const double w = static_cast<ResizeKind>(rule.kind) == kCubic ? cubic : std::max(1 - d, 0.0);
    weight(place) += w;
    sum += w;
  }
  for (double& w : weights) w /= sum;
  return weights;
}

/// Resizes one axis after another. NaN marks what is extrapolated.
Tensor resized(const fb::ResizeT& rule, Tensor x, const Shape& shape, const Tensor& scales,
               const Tensor& region) {
  for (const int64_t axis : rule.axes) {
    const auto at = static_cast<size_t>(axis);
    Axis a{static_cast<double>(x.shape()[at]), static_cast<double>(shape[at]), 0, 0, 1};
    a.scale = scales.present() ? scales.get({axis}) : a.to / a.from;
    if (region.present())
      a = {a.from, a.to, a.scale, region.get({axis}), region.get({axis + std::ssize(shape)})};
    std::vector<std::vector<double>> weights;
    for (int i = 0; i < a.to; ++i) weights.push_back(weights_of(rule, a, i));
    Shape next_shape = x.shape();
    next_shape[at] = shape[at];
    const Tensor next(next_shape, DType::kFloat64);
    for_each_index(next_shape, [&](const Index& i) {
      const auto& row = weights[static_cast<size_t>(i[at])];
      double sum = row.empty() ? NAN : 0;
      Index source = i;
      source[at] = 0;
      for (const double w : row) {
        if (w != 0) sum += w * x.get(source);
        ++source[at];
      }
      next.set(i, sum);
    });
    x = next;
  }
  return x;
}

void expect_resizes(const fb::ResizeT& rule, const Tensor& x, const Shape& shape,
                    Layout layout = Layout::kDense, const Tensor& scales = {}, const Tensor& region = {}) {
  const Tensor expected = resized(rule, x, shape, scales, region);
  const double tolerance = x.dtype() == DType::kFloat64 ? 1e-12 : 2e-5;
  for_each_target([&](const Target& target) {
    const Tensor y = laid_out(layout, shape, x.dtype());
    ASSERT_EQ(run(target, rule, {x, scales, region}, {y}), "");
    const auto value = [&](const Index& i) {
      const double wanted = expected.get(i);
      return std::isnan(wanted) ? rule.extrapolation : wanted;
    };
    EXPECT_TRUE(matches(y, value, tolerance)) << int{rule.kind} << " " << int{rule.coordinates};
  });
}

TEST(Resize, InterpolatesInEveryMode) {
  const Tensor x = Tensor::random({7, 5});
  for (const ResizeKind kind : {kLinear, kCubic}) {
    for (uint8_t mode = 0; mode < static_cast<uint8_t>(Coordinates::kCount); ++mode) {
      for (const int flags : {0, 1, 2, 3}) {
        fb::ResizeT rule = resize(kind, {0, 1}, static_cast<Coordinates>(mode));
        rule.antialias = (flags & 1) != 0;
        rule.exclude_outside = (flags & 2) != 0;
        expect_resizes(rule, x, {3, 11}, Layout::kDense, Tensor::of({2}, {0.45, 2.3}));
        expect_resizes(rule, x, {1, 2});
      }
    }
  }
}

TEST(Resize, RoundsTiesAsAsked) {
  const Tensor x = Tensor::random({8, 4});
  for (uint8_t mode = 0; mode < static_cast<uint8_t>(Coordinates::kCount); ++mode) {
    for (uint8_t rounding = 0; rounding < static_cast<uint8_t>(Rounding::kCount); ++rounding) {
      fb::ResizeT rule = resize(kNearest, {0, 1}, static_cast<Coordinates>(mode));
      rule.rounding = rounding;
      expect_resizes(rule, x, {16, 2});
      expect_resizes(rule, x, {15, 1}, Layout::kDense, Tensor::of({2}, {2, 0.25}));
    }
  }
}

TEST(Resize, SeesTiesThroughAnInexactScale) {
  const Tensor x = Tensor::random({6});
  const Tensor y({7});
  fb::ResizeT rule = resize(kNearest, {0});
  for (const Rounding rounding : {Rounding::kHalfDown, Rounding::kHalfUp}) {
    rule.rounding = static_cast<uint8_t>(rounding);
    ASSERT_EQ(run(kPlainTarget, rule, {x, {}, {}}, {y}), "");
    EXPECT_EQ(y.get({3}), x.get({rounding == Rounding::kHalfUp ? 3 : 2}));
  }
}

TEST(Resize, TakesAnyAxesLayoutsAndTypes) {
  for (const Layout from : kLayouts) {
    for (const Layout to : {Layout::kColumnMajor, Layout::kSliced, Layout::kBackwards}) {
      for (const DType dtype : {DType::kUInt8, DType::kFloat16, DType::kInt64})
        expect_resizes(resize(kNearest, {1}), laid_out(from, {2, 3, 2, 3}, dtype), {2, 6, 2, 3}, to);
      for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
        const Tensor x = laid_out(from, {2, 3, 2, 3}, dtype, -1, 1);
        expect_resizes(resize(kLinear, {0, 2}), x, {3, 3, 1, 3}, to);
        expect_resizes(resize(kCubic, {0, 1, 2, 3}), x, {3, 2, 3, 2}, to);
        expect_resizes(resize(kCubic, {1, 2}), x, x.shape(), to);
      }
    }
  }
  expect_resizes(resize(kLinear, {}), Tensor::random({}), {});
}

TEST(Resize, TakesChannelsAroundEachVectorSize) {
  for (const int64_t channels : {0, 1, 3, 8, 9, 15, 16, 17, 129}) {
    for (const ResizeKind kind : {kNearest, kLinear, kCubic})
      expect_resizes(resize(kind, {0, 1}), Tensor::random({2, 3, channels}), {4, 6, channels});
  }
  fb::ResizeT rule = resize(kCubic, {0, 1});
  rule.antialias = true;
  expect_resizes(rule, Tensor::random({23, 5, 17}), {2, 3, 17});
  rule = resize(kLinear, {0, 1}, Coordinates::kHalfPixelSymmetric);
  rule.antialias = true;
  expect_resizes(rule, Tensor::random({21, 12}), {5, 12}, Layout::kDense, Tensor::of({2}, {0.25, 1.0101095}));
}

TEST(Resize, SplitsAcrossThreads) {
  const Tensor x = Tensor::random({2, 32, 30});
  expect_resizes(resize(kLinear, {1, 2}), x, {2, 64, 120});
  expect_resizes(resize(kNearest, {1, 2}), x, {2, 128, 120});
}

TEST(Resize, ExtrapolatesOutsideTheRegion) {
  for (const Tensor& region : {Tensor::of({4}, {-0.25, 0.25, 1.375, 0.75}),
                               Tensor::of({4}, {1.25, 0, 0.125, 1}), Tensor::of({4}, {0, 2, 1, 3})}) {
    for (const ResizeKind kind : {kNearest, kLinear, kCubic}) {
      const Tensor x = Tensor::random({6, 5}, kind == kNearest ? DType::kInt16 : DType::kFloat32, -5, 5);
      expect_resizes(resize(kind, {0, 1}, Coordinates::kCropAndResize), x, {8, 5}, Layout::kSliced, {},
                     region);
    }
  }
}

TEST(Resize, SpreadsNanAndInfinityOnlyAlongResizedAxes) {
  for_each_target([](const Target& target) {
    const Tensor y({2, 6});
    ASSERT_EQ(
        run(target, resize(kLinear, {0, 1}), {Tensor::of({2, 3}, {0, 4, INFINITY, NAN, 4, 8}), {}, {}}, {y}),
        "");
    EXPECT_TRUE(
        equals(y, Tensor::of({2, 6}, {0, 1, 3, INFINITY, INFINITY, INFINITY, NAN, NAN, NAN, 5, 7, 8})));
  });
}

TEST(Resize, RefusesBadScalesAndRegions) {
  const Tensor x = Tensor::random({4});
  const Tensor y({2});
  fb::ResizeT rule = resize(kLinear, {0}, Coordinates::kCropAndResize);
  for (const double scale : {0.0F, -1.0F, NAN, INFINITY}) {
    EXPECT_EQ(run(kPlainTarget, rule, {x, Tensor::of({1}, {scale}), {}}, {y}),
              "each scale of a resize must be positive and finite");
  }
  EXPECT_EQ(run(kPlainTarget, rule, {x, {}, Tensor::of({2}, {0, NAN})}, {y}),
            "the region of a resize must be finite");
  EXPECT_EQ(run(kPlainTarget, rule, {Tensor({0}), {}, {}}, {y}),
            "an empty tensor (0) cannot be resized to 2");
  rule = resize(kCubic, {0});
  const Tensor tiny = Tensor::of({1}, {1e-44});
  ASSERT_EQ(run(kPlainTarget, rule, {x, tiny, {}}, {y}), "");
  EXPECT_TRUE(equals(y, x.sliced(0, 3, 1).broadcast({2}), 1e-6));
  rule.antialias = true;
  EXPECT_EQ(run(kPlainTarget, rule, {x, tiny, {}}, {y}),
            "the scale is far too small for a resize from 4 to 2 elements");
}

TEST(Resize, RefusesMalformedSteps) {
  const Tensor x({4});
  const Tensor y({2});
  for (const fb::ResizeT& rule : {resize(ResizeKind::kCount, {0}), resize(kLinear, {0}, Coordinates::kCount),
                                  resize(kLinear, {0, 200}), resize(kLinear, {})})
    EXPECT_THAT(run(kPlainTarget, rule, {x, {}, {}}, {y}), is_malformed());
  const fb::ResizeT rule = resize(kLinear, {0});
  EXPECT_THAT(run(kPlainTarget, rule, {x, Tensor({2}), {}}, {y}), is_malformed());
  EXPECT_THAT(run(kPlainTarget, rule, {x, {}, Tensor({1})}, {y}), is_malformed());
  EXPECT_THAT(run(kPlainTarget, rule, {Tensor({4}, DType::kInt8), {}, {}}, {Tensor({2}, DType::kInt8)}),
              is_malformed());
}

}  // namespace
}  // namespace ferrule::cpu::test
