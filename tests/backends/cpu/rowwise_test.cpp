// Softmax and Norm.
#include <algorithm>
#include <cmath>

#include "backends/cpu/harness.h"

namespace ferrule::cpu::test {
namespace {

using Row = std::vector<double>;

const std::vector<Shape> kShapes = {{1},        {3, 0},  {5, 1}, {70, 2}, {9, 4},  {3, 5, 15}, {9, 16},
                                    {2, 3, 17}, {3, 31}, {33},   {2, 63}, {2, 65}, {3, 300},   {4200}};

/// What `function` makes of each row of x, in row-major order.
std::vector<double> of_each_row(const Tensor& x, const std::function<void(Row&)>& function) {
  std::vector<double> all;
  Row row;
  for_each_index(x.shape(), [&](const Index& i) {
    row.push_back(x.get(i));
    if (i.back() + 1 < x.shape().back()) return;
    function(row);
    all.insert(all.end(), row.begin(), row.end());
    row.clear();
  });
  return all;
}

/// Runs into the middle of longer rows, whose ends must stay as they are.
template <class Attributes>
void check(const Attributes& attributes, const std::vector<Tensor>& inputs,
           const std::vector<double>& expected, double tolerance) {
  for_each_target([&](const Target& target) {
    Shape wider = inputs[0].shape();
    const int64_t length = wider.back();
    wider.back() += 2;
    const Tensor whole(wider);
    ASSERT_EQ(run(target, attributes, inputs, {whole.sliced(wider.size() - 1, 1, length)}), "");
    size_t next = 0;
    EXPECT_TRUE(matches(
        whole, [&](const Index& i) { return i.back() == 0 || i.back() > length ? NAN : expected[next++]; },
        tolerance));
  });
}

void check_softmax(const Tensor& x, bool log) {
  const auto softmax = [&](Row& row) {
    const double largest = *std::max_element(row.begin(), row.end());
    double total = 0;
    for (const double value : row) total += std::exp(value - largest);
    for (double& value : row)
      value = log ? value - largest - std::log(total) : std::exp(value - largest) / total;
  };
  check(fb::SoftmaxT{{}, log}, {x}, of_each_row(x, softmax), 1e-6);
}

void check_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, bool rms) {
  const auto norm = [&](Row& row) {
    const auto length = static_cast<double>(row.size());
    double mean = 0;
    double variance = 0;
    for (const double value : row) mean += rms ? 0 : value / length;
    for (const double value : row) variance += (value - mean) * (value - mean) / length;
    int64_t i = 0;
    for (double& value : row) {
      value = (value - mean) / std::sqrt(variance + 1e-3) * (scale.present() ? scale.get({i}) : 1) +
              (bias.present() ? bias.get({i}) : 0);
      ++i;
    }
  };
  check(fb::NormT{{}, 1e-3F, rms}, {x, scale, bias}, of_each_row(x, norm), 2e-6);
}

TEST(Softmax, MatchesTheFormula) {
  for (const Shape& shape : kShapes) {
    for (const bool log : {false, true})
      check_softmax(Tensor::random(shape, DType::kFloat32, 995, 1005), log);
  }
}

TEST(Norm, MatchesTheFormula) {
  for (const Shape& shape : kShapes) {
    const Tensor x = Tensor::random(shape);
    const Tensor scale = Tensor::random({shape.back()});
    const Tensor bias = Tensor::random({shape.back()});
    check_norm(x, scale, bias, false);
    check_norm(x, scale, {}, true);
    check_norm(x, {}, bias, false);
  }
}

TEST(Norm, KeepsASmallSpreadAroundALargeMean) {
  for (const int64_t length : {7, 100, 9000}) {
    check_norm(Tensor::random({length}, DType::kFloat32, 9999, 10001), {}, {}, false);
  }
}

TEST(Rowwise, KeepsNaNAndInfinityToTheirRows) {
  for (const int64_t length : {3, 37}) {
    const Tensor x = Tensor::random({6, length});
    x.set({0, 1}, NAN);
    x.set({1, length - 1}, INFINITY);
    x.set({2, 0}, -INFINITY);
    for (int64_t i = 0; i < length; ++i) x.set({3, i}, -INFINITY);
    for (const bool log : {false, true}) check_softmax(x, log);
    for (const bool rms : {false, true}) check_norm(x, {}, {}, rms);
  }
}

TEST(Rowwise, SplitsUnevenlySpacedRowsAcrossThreads) {
  for (const int64_t length : {2, 17}) {
    const Tensor x = Tensor::random({7, length < 16 ? 451 : 226, length}).transposed({1, 0, 2});
    check_softmax(x, false);
    check_norm(x, {}, {}, false);
  }
}

TEST(Rowwise, RefusesMalformedSteps) {
  const Tensor x({2, 2});
  for (const std::string& message : {
           run(kPlainTarget, fb::SoftmaxT{}, {Tensor(Shape{})}, {Tensor(Shape{})}),
           run(kPlainTarget, fb::SoftmaxT{}, {x.transposed({1, 0})}, {x}),
           run(kPlainTarget, fb::SoftmaxT{}, {x}, {x.transposed({1, 0})}),
           run(kPlainTarget, fb::SoftmaxT{}, {Tensor({2, 2}, DType::kInt32)}, {x}),
           run(kPlainTarget, fb::SoftmaxT{}, {Tensor({2, 3})}, {x}),
           run(kPlainTarget, fb::NormT{}, {x, Tensor({3}), {}}, {x}),
           run(kPlainTarget, fb::NormT{}, {x, {}, Tensor({1}).broadcast({2})}, {x}),
           run(kPlainTarget, fb::NormT{}, {{}, {}, {}}, {x}),
       }) {
    EXPECT_NE(message.find("damaged"), std::string::npos) << message;
  }
}

}  // namespace
}  // namespace ferrule::cpu::test
