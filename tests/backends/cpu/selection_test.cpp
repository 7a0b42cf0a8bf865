#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "harness.h"

namespace ferrule::cpu::test {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr DType kInt64 = DType::kInt64;

bool is_below(double a, double b) { return a < b || (!std::isnan(a) && std::isnan(b)); }

Index stable_order(int64_t count, const std::function<bool(int64_t, int64_t)>& before) {
  Index order(static_cast<size_t>(count));
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), before);
  return order;
}

Index integers_of(const Tensor& tensor) {
  Index elements;
  for_each_index(tensor.shape(), [&](const Index& at) { elements.push_back(std::llround(tensor.get(at))); });
  return elements;
}

bool is_damage(const std::string& message) { return message.find("damaged") != std::string::npos; }

void check_top_k(const Target& target, const Tensor& x, int64_t wanted) {
  const int64_t rows = x.shape()[0];
  for (const bool smallest : {false, true}) {
    fb::TopKT step;
    step.smallest = smallest;
    const Tensor values = Tensor({wanted, rows}, x.dtype()).transposed({1, 0});
    const Tensor places({rows, wanted}, kInt64);
    ASSERT_EQ(run(target, step, {x}, {values, {}}), "");
    ASSERT_EQ(run(target, step, {x}, {{}, places}), "");
    Index expected;
    for (int64_t row = 0; row < rows; ++row) {
      const Index order = stable_order(x.shape()[1], [&](int64_t a, int64_t b) {
        return is_below(x.get({row, smallest ? a : b}), x.get({row, smallest ? b : a}));
      });
      expected.insert(expected.end(), order.begin(), order.begin() + wanted);
    }
    ASSERT_EQ(integers_of(places), expected);
    EXPECT_TRUE(matches(values, [&](const Index& at) {
      return x.get({at[0], std::llround(places.get(at))});
    }));
  }
}

TEST(TopK, AgreesWithAStableSort) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt8, DType::kUInt16, kInt64}) {
    for (const auto& [extent, wanted] : {std::pair(1, 1), {18, 1}, {19, 1}, {33, 33}, {101, 7}, {5, 0}}) {
      const double least = is_unsigned_integer(dtype) ? 0 : -9;
      check_top_k(kPlainTarget, Tensor::random({extent, 2}, dtype, least, 9).transposed({1, 0}), wanted);
    }
  }
  check_top_k({Isa::kBaseline, 3}, Tensor::random({7, 211}), 61);
}

TEST(TopK, TakesRisingRowsAndSpecialValues) {
  std::vector<double> rising(99);
  std::iota(rising.begin(), rising.end(), -50);
  check_top_k(kPlainTarget, Tensor::of({1, 99}, rising), 3);
  const std::vector<double> special{0, kNan, -kInfinity, -0.0, -kNan, kInfinity, 0, -1};
  for (const DType dtype : {DType::kFloat32, DType::kFloat64})
    check_top_k(kPlainTarget, Tensor::of({1, 8}, special, dtype), 7);
}

TEST(SortRows, AgreesWithAStableSort) {
  for (const DType dtype : {DType::kFloat32, DType::kInt16, DType::kBool}) {
    for (const auto& [rows, columns] : {std::pair(1, 1), {5, 0}, {77, 1}, {77, 3}}) {
      const Tensor x =
          Tensor::random({columns, rows}, dtype, dtype == DType::kBool ? 0 : -1, 2).transposed({1, 0});
      for (int64_t row = 0; is_float(dtype) && columns > 0 && row < rows; row += 5) x.set({row, 0}, kNan);
      const auto row_of = [&](int64_t row) {
        std::vector<double> elements;
        for (int64_t i = 0; i < x.shape()[1]; ++i) elements.push_back(x.get({row, i}));
        return elements;
      };
      const Tensor order({rows}, kInt64);
      ASSERT_EQ(run(kPlainTarget, fb::SortRowsT(), {x}, {order}), "");
      EXPECT_EQ(integers_of(order), stable_order(rows, [&](int64_t a, int64_t b) {
                  return std::ranges::lexicographical_compare(row_of(a), row_of(b), is_below);
                }));
    }
  }
}

TEST(FindTrue, ListsThePlacesAndCountsThem) {
  for (const int64_t extent : {0, 1, 67}) {
    for (const auto& [low, high] : {std::pair(0.0, 0.9), {0.0, 2.0}, {1.0, 1.9}}) {
      const Tensor x = Tensor::random({2 * extent}, DType::kBool, low, high).sliced(0, 0, extent, 2);
      const Tensor places({extent}, kInt64);
      const Tensor count({}, kInt64);
      ASSERT_EQ(run(kPlainTarget, fb::FindTrueT(), {x}, {places, count}), "");
      Index expected;
      for (int64_t i = 0; i < extent; ++i) {
        if (x.get({i}) != 0) expected.push_back(i);
      }
      ASSERT_EQ(count.get({}), expected.size());
      EXPECT_EQ(integers_of(places.sliced(0, 0, std::ssize(expected))), expected);
    }
  }
}

double overlap_of(const Tensor& boxes, int64_t batch, int64_t a, int64_t b, bool centred) {
  const auto side = [&](int64_t box, int64_t axis) {
    const double first = boxes.get({batch, box, axis});
    const double second = boxes.get({batch, box, axis + 2});
    return centred ? std::pair(first - second / 2, first + second / 2)
                   : std::pair(std::min(first, second), std::max(first, second));
  };
  const auto shared_area = [&](int64_t one, int64_t other) {
    double area = 1;
    for (const int64_t axis : {0, 1}) {
      area *= std::max(0.0, std::min(side(one, axis).second, side(other, axis).second) -
                                std::max(side(one, axis).first, side(other, axis).first));
    }
    return area;
  };
  return shared_area(a, b) / (shared_area(a, a) + shared_area(b, b) - shared_area(a, b));
}

Index choose_boxes(const Tensor& boxes, const Tensor& scores, size_t most, double least, bool centred) {
  Index chosen;
  for_each_index({scores.shape()[0], scores.shape()[1]}, [&](const Index& at) {
    const auto score = [&](int64_t box) { return scores.get({at[0], at[1], box}); };
    Index kept;
    for (const int64_t box :
         stable_order(scores.shape()[2], [&](int64_t a, int64_t b) { return score(a) > score(b); })) {
      const auto hides = [&](int64_t other) { return overlap_of(boxes, at[0], box, other, centred) > 0.25; };
      if (kept.size() == most || score(box) <= least || std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      chosen.insert(chosen.end(), {at[0], at[1], box});
    }
  });
  return chosen;
}

TEST(Suppress, AgreesWithAGreedyChoice) {
  for (const auto& [count, most] : {std::pair(0, 5), {1, 5}, {23, 0}, {23, 3}, {23, 99}}) {
    for (const bool centred : {false, true}) {
      const Tensor boxes = Tensor::random({2, 4, count}, DType::kFloat32, 0, 1).transposed({0, 2, 1});
      const Tensor scores = Tensor::random({2, count, 3}).transposed({0, 2, 1});
      const Tensor least = centred ? Tensor::of({}, {-0.5}) : Tensor();
      const Index expected =
          choose_boxes(boxes, scores, static_cast<size_t>(most), centred ? -0.5 : -2, centred);
      fb::SuppressT step;
      step.centred_boxes = centred;
      const Tensor chosen({std::ssize(expected) / 3, 3}, kInt64);
      const Tensor total({}, kInt64);
      ASSERT_EQ(run(kPlainTarget, step,
                    {boxes, scores, Tensor::of({}, {1.0 * most}, kInt64), Tensor::of({}, {0.25}), least},
                    {chosen, total}),
                "");
      EXPECT_EQ(total.get({}), expected.size() / 3);
      EXPECT_EQ(integers_of(chosen), expected);
    }
  }
}

TEST(Suppress, RefusesTooLittleRoomAndAnImpossibleOverlap) {
  const auto attempt = [](int64_t numbers, double overlap) {
    return run(kPlainTarget, fb::SuppressT(),
               {Tensor::random({1, 3, numbers}),
                Tensor::random({1, 1, 3}),
                Tensor::of({}, {9}, kInt64),
                Tensor::of({}, {overlap}),
                {}},
               {Tensor({2, 3}, kInt64), Tensor({}, kInt64)});
  };
  EXPECT_EQ(attempt(4, 1), "more than 2 boxes are chosen");
  EXPECT_EQ(attempt(4, 1.5), "the threshold of overlap must be between 0 and 1");
  EXPECT_TRUE(is_damage(attempt(3, 1)));
}

TEST(Selection, RefusesMalformedSteps) {
  EXPECT_TRUE(is_damage(run(kPlainTarget, fb::TopKT(), {Tensor({2, 3})}, {Tensor({2, 4}), {}})));
  EXPECT_TRUE(
      is_damage(run(kPlainTarget, fb::TopKT(), {Tensor({2, 3})}, {Tensor({2, 2}), Tensor({2, 1}, kInt64)})));
  EXPECT_TRUE(is_damage(run(kPlainTarget, fb::TopKT(), {Tensor(Shape{})}, {Tensor(Shape{}), {}})));
  EXPECT_TRUE(is_damage(run(kPlainTarget, fb::SortRowsT(), {Tensor({2, 3})}, {Tensor({3}, kInt64)})));
  EXPECT_TRUE(is_damage(
      run(kPlainTarget, fb::SortRowsT(), {Tensor({2, 3}, DType::kFloat16)}, {Tensor({2}, kInt64)})));
  EXPECT_TRUE(is_damage(run(kPlainTarget, fb::FindTrueT(), {Tensor({3}, DType::kBool)},
                            {Tensor({2}, kInt64), Tensor({}, kInt64)})));
}

}  // namespace
}  // namespace ferrule::cpu::test
