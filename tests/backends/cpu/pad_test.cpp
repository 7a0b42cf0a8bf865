#include <algorithm>

#include "backends/cpu/layouts.h"
#include "base/kinds.h"

namespace ferrule::cpu::test {
namespace {

fb::PadT pad(PadKind kind) {
  fb::PadT attributes;
  attributes.kind = static_cast<uint8_t>(kind);
  return attributes;
}

double padded(PadKind kind, const Tensor& x, const Shape& before, double value, Index index) {
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const int64_t extent = x.shape()[axis];
    int64_t& i = index[axis] -= before[axis];
    while (i < 0 || i >= extent) {
      if (kind == PadKind::kConstant) return value;
      if (kind == PadKind::kWrap) {
        i += i < 0 ? extent : -extent;
      } else if (kind == PadKind::kReflect && extent > 1) {
        i = i < 0 ? -i : 2 * (extent - 1) - i;
      } else {
        i = std::clamp<int64_t>(i, 0, extent - 1);
      }
    }
  }
  return x.get(index);
}

TEST(Pad, FillsBordersOfAnyLength) {
  struct Case {
    Shape from, before, to;
  };
  const Case cases[] = {{{}, {}, {}},
                        {{1}, {3}, {9}},
                        {{2}, {7}, {20}},
                        {{4}, {23}, {50}},
                        {{5, 6}, {0, 0}, {5, 6}},
                        {{5, 6}, {2, 1}, {8, 10}},
                        {{3, 9}, {0, 0}, {5, 9}},
                        {{3, 1, 4}, {4, 1, 0}, {8, 3, 13}}};
  for (const PadKind kind : {PadKind::kConstant, PadKind::kEdge, PadKind::kReflect, PadKind::kWrap}) {
    for (const DType dtype : {DType::kInt8, DType::kFloat32, DType::kInt64}) {
      for (const Case& c : cases) {
        for (const Layout layout : kLayouts) {
          const Tensor x = laid_out(layout, c.from, dtype);
          const Tensor y = laid_out(dtype == DType::kInt8 ? Layout::kDense : layout, c.to, dtype);
          ASSERT_EQ(run(kPlainTarget, pad(kind), {x, Tensor::of({}, {-7}, dtype)}, {y}, c.before), "");
          EXPECT_TRUE(matches(y, [&](const Index& i) { return padded(kind, x, c.before, -7, i); }));
        }
      }
    }
  }
}

TEST(Pad, SplitsAcrossThreadsAndDefaultsToZero) {
  const Tensor x = Tensor::random({250, 250}, DType::kFloat64);
  const Tensor y({253, 252}, DType::kFloat64);
  ASSERT_EQ(run({Isa::kBaseline, 3}, pad(PadKind::kConstant), {x, {}}, {y}, {1, 2}), "");
  EXPECT_TRUE(matches(y, [&](const Index& i) { return padded(PadKind::kConstant, x, {1, 2}, 0, i); }));
}

TEST(Pad, TakesAnEmptyInputOnlyWithAConstant) {
  const Tensor y({3, 2});
  ASSERT_EQ(run(kPlainTarget, pad(PadKind::kConstant), {Tensor({0, 2}), Tensor::of({1}, {4})}, {y}, {3, 0}),
            "");
  EXPECT_TRUE(matches(y, [](const Index&) { return 4; }));
  EXPECT_EQ(run(kPlainTarget, pad(PadKind::kEdge), {Tensor({0, 2}), {}}, {y}, {1, 0}),
            "an empty tensor (0x2) can only be padded with a constant");
}

TEST(Pad, RefusesMalformedSteps) {
  const Tensor x({3});
  const Tensor y({5});
  for (const Shape& before : {Shape{}, {-1}, {3}, {kInt64Max}, {0, 0}})
    EXPECT_THAT(run(kPlainTarget, pad(PadKind::kEdge), {x, {}}, {y}, before), is_malformed());
  EXPECT_THAT(run(kPlainTarget, pad(PadKind::kCount), {x, {}}, {y}, {0}), is_malformed());
  EXPECT_THAT(run(kPlainTarget, pad(PadKind::kConstant), {x, Tensor({0})}, {y}, {0}), is_malformed());
  EXPECT_THAT(run(kPlainTarget, pad(PadKind::kConstant), {x, Tensor({1}, DType::kInt8)}, {y}, {0}),
              is_malformed());
}

}  // namespace
}  // namespace ferrule::cpu::test
