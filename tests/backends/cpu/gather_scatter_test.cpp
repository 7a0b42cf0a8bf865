#include <algorithm>
#include <cmath>

#include "backends/cpu/layouts.h"
#include "base/kinds.h"

namespace ferrule::cpu::test {
namespace {

/// The place in `indexed` that `p` stands for. The indices are the inputs after the first.
Index place_of(const Tensor& indexed, const std::vector<Tensor>& inputs, const Index& p) {
  Index place;
  for (size_t k = 1; k < inputs.size(); ++k) {
    const auto index = static_cast<int64_t>(inputs[k].get(p));
    place.push_back(index < 0 ? index + indexed.shape()[k - 1] : index);
  }
  place.insert(place.end(), p.begin(), p.end());
  return place;
}

void expect_gathers(const std::vector<Tensor>& inputs, Layout layout, size_t threads = 1) {
  const Tensor y = laid_out(layout, inputs[1].shape(), inputs[0].dtype());
  ASSERT_EQ(run({Isa::kBaseline, threads}, fb::GatherT{}, inputs, {y}), "");
  EXPECT_TRUE(matches(y, [&](const Index& p) { return inputs[0].get(place_of(inputs[0], inputs, p)); }));
}

fb::ScatterT scatter(ScatterKind kind) {
  fb::ScatterT attributes;
  attributes.kind = static_cast<uint8_t>(kind);
  return attributes;
}

TEST(Gather, LooksUpRows) {
  for (const DType dtype : {DType::kUInt8, DType::kFloat16, DType::kFloat32, DType::kInt64}) {
    for (const int64_t width : {0, 1, 2, 3, 5, 17, 70}) {
      for (const Layout layout : kLayouts) {
        expect_gathers({laid_out(layout, {7, 1, width}, dtype).broadcast({7, 5, width}),
                        Tensor::random({5, 1}, DType::kInt64, -7, 7).broadcast({5, width})},
                       layout);
      }
    }
  }
}

TEST(Gather, TakesAnIndexForEachElementAndAxis) {
  for (const DType index : {DType::kInt32, DType::kInt64}) {
    for (const Layout layout : kLayouts) {
      expect_gathers({laid_out(layout, {3, 4, 2, 129}), laid_out(layout, {2, 129}, index, -3, 3),
                      Tensor::random({129}, index, -4, 4).broadcast({2, 129})},
                     layout);
    }
    expect_gathers({Tensor::random({5}), Tensor::of({}, {-2}, index)}, Layout::kDense);
  }
}

TEST(Gather, SplitsAcrossThreadsAndNamesTheFirstBadIndex) {
  const Tensor data = Tensor::random({10, 1, 1}).broadcast({10, 7, 1501});
  const Tensor indices = laid_out(Layout::kSliced, {7, 1501}, DType::kInt64, 0, 10);
  expect_gathers({data, indices}, Layout::kDense, 3);
  indices.set({6, 3}, 10);
  for (const double bad : {10.0, -11.0, -0x1p62}) {
    indices.set({2, 900}, bad);
    for_each_target([&](const Target& target) {
      EXPECT_EQ(run(target, fb::GatherT{}, {data, indices}, {Tensor({7, 1501})}),
                "index " + std::to_string(static_cast<int64_t>(bad)) +
                    " is out of range: an axis of 10 takes -10 to 9");
    });
  }
  indices.set({2, 900}, -0x1p63);
  for_each_target([&](const Target& target) {
    EXPECT_EQ(run(target, fb::GatherT{}, {data, indices}, {Tensor({7, 1501})}),
              "a negative index is out of range");
  });
  EXPECT_EQ(
      run(kPlainTarget, fb::GatherT{}, {Tensor({0, 1}), Tensor::of({1}, {0}, DType::kInt32)}, {Tensor({1})}),
      "index 0 is out of range: the axis is empty");
}

TEST(Gather, RefusesMalformedSteps) {
  const Tensor index = Tensor::of({2}, {0, 0}, DType::kInt64);
  const std::vector<Tensor> cases[] = {{},
                                       {Tensor({3, 2})},
                                       {Tensor({3, 1}), index},
                                       {Tensor({3, 2}), Tensor({2})},
                                       {Tensor({3, 2}), index.sliced(0, 0, 1)},
                                       {Tensor({3, 2}, DType::kInt8), index},
                                       {Tensor({3, 3, 2}), index, Tensor({2}, DType::kInt32)}};
  for (const auto& inputs : cases)
    EXPECT_THAT(run(kPlainTarget, fb::GatherT{}, inputs, {Tensor({2})}), is_malformed());
}

TEST(Scatter, AppliesRepeatedIndicesInOrder) {
  using enum ScatterKind;
  for (const ScatterKind kind : {kReplace, kAdd, kMul, kMin, kMax}) {
    for (const DType dtype : {DType::kFloat64, DType::kInt32}) {
      for (const int64_t index_width : {1, 9}) {
        for (const Layout layout : kLayouts) {
          const std::vector inputs = {
              laid_out(layout, {6, 9}, dtype, -5, 5),
              Tensor::random({6, index_width}, DType::kInt64, -4, 4).broadcast({6, 9})};
          const Tensor target = laid_out(layout, {4, 1, 9}, dtype, -5, 5).broadcast({4, 6, 9});
          const Tensor expected = Tensor({4, 1, 9}, dtype).broadcast({4, 6, 9});
          for_each_index(target.shape(), [&](const Index& i) { expected.set(i, target.get(i)); });
          for_each_index({6, 9}, [&](const Index& p) {
            const Index place = place_of(target, inputs, p);
            const double a = expected.get(place);
            const double b = inputs[0].get(p);
            const double results[] = {b, a + b, a * b, std::min(a, b), std::max(a, b)};
            expected.set(place, results[static_cast<size_t>(kind)]);
          });
          ASSERT_EQ(run(kPlainTarget, scatter(kind), inputs, {target}), "");
          EXPECT_TRUE(equals(target, expected));
        }
      }
    }
  }
}

TEST(Scatter, WrapsIntegersKeepsNanAndTakesBool) {
  const auto combined = [](ScatterKind kind, DType dtype, double there, double update) {
    const Tensor target = Tensor::of({1}, {there}, dtype);
    EXPECT_EQ(run(kPlainTarget, scatter(kind),
                  {Tensor::of({}, {update}, dtype), Tensor::of({}, {0}, DType::kInt32)}, {target}),
              "");
    return target.get({0});
  };
  EXPECT_EQ(combined(ScatterKind::kAdd, DType::kInt32, 0x1p31 - 1, 1), -0x1p31);
  EXPECT_EQ(combined(ScatterKind::kMul, DType::kUInt16, 65535, 65535), 1);
  EXPECT_EQ(combined(ScatterKind::kAdd, DType::kBool, 1, 1), 1);
  EXPECT_EQ(combined(ScatterKind::kMul, DType::kBool, 1, 0), 0);
  EXPECT_TRUE(std::isnan(combined(ScatterKind::kMax, DType::kFloat32, NAN, 1)));
  EXPECT_TRUE(std::isnan(combined(ScatterKind::kMin, DType::kFloat32, 1, NAN)));
}

TEST(Scatter, RefusesBadIndicesAndMalformedSteps) {
  const Tensor index = Tensor::of({1}, {3}, DType::kInt32);
  EXPECT_EQ(run(kPlainTarget, scatter(ScatterKind::kReplace), {Tensor({1}), index}, {Tensor({3, 1})}),
            "index 3 is out of range: an axis of 3 takes -3 to 2");
  EXPECT_THAT(run(kPlainTarget, scatter(ScatterKind::kCount), {Tensor({1}), index}, {Tensor({4, 1})}),
              is_malformed());
  EXPECT_THAT(run(kPlainTarget, scatter(ScatterKind::kAdd), {Tensor({1}, DType::kFloat16), index},
                  {Tensor({4, 1}, DType::kFloat16)}),
              is_malformed());
}

}  // namespace
}  // namespace ferrule::cpu::test
