#include <limits>

#include "backends/cpu/epilogue_case.h"

namespace ferrule::cpu::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLowest = std::numeric_limits<float>::lowest();
constexpr float kScale = 0.75F;

struct Heads {
  Tensor q;
  Tensor k;
  Tensor v;
  Tensor mask;

  /// Each operand is a view of [batch, length, heads * width], as a transformer has it.
  static Heads random(int64_t batch, int64_t heads, int64_t queries, int64_t keys, int64_t key_width,
                      int64_t value_width) {
    const auto view = [&](int64_t length, int64_t width) {
      return Tensor::random({batch, length, heads, width}).transposed({0, 2, 1, 3});
    };
    return {view(queries, key_width), view(keys, key_width), view(keys, value_width), {}};
  }

  Shape score_shape() const { return {q.shape()[0], q.shape()[1], q.shape()[2], k.shape()[2]}; }
  Shape result_shape() const { return {q.shape()[0], q.shape()[1], q.shape()[2], v.shape()[3]}; }

  std::string run_into(const Target& target, const Tensor& y) const {
    fb::AttentionT attention;
    attention.scale = kScale;
    return run(target, attention, {q, k, v, mask}, {y});
  }
};

void check_attention(const Heads& heads) {
  SCOPED_TRACE(::testing::PrintToString(heads.score_shape()));
  const int64_t queries = heads.q.shape()[2];
  const int64_t keys = heads.k.shape()[2];
  const int64_t key_width = heads.k.shape()[3];
  const int64_t value_width = heads.v.shape()[3];
  const std::vector<double> q = elements_of(heads.q);
  const std::vector<double> k = elements_of(heads.k);
  const std::vector<double> v = elements_of(heads.v);
  std::vector<double> weights(static_cast<size_t>(keys));
  double total = 0;
  const EpilogueCase result(heads.result_shape(), EpilogueCase::kVariants);
  const Tensor expected = result.applied_to([&](const Index& i) {
    const int64_t head = i[0] * heads.q.shape()[1] + i[1];
    if (i[3] == 0) {
      const double* query = q.data() + (head * queries + i[2]) * key_width;
      double largest = -kInfinity;
      for (int64_t t = 0; t < keys; ++t) {
        const double* key = k.data() + (head * keys + t) * key_width;
        double score = 0;
        for (int64_t d = 0; d < key_width; ++d) score += query[d] * key[d];
        weights[t] = score * kScale + (heads.mask.present() ? heads.mask.get({i[0], i[1], i[2], t}) : 0);
        largest = std::max(largest, weights[t]);
      }
      total = 0;
      for (double& weight : weights) total += weight = std::exp(weight - largest);
    }
    double sum = 0;
    for (int64_t t = 0; t < keys; ++t) sum += weights[t] / total * v[(head * keys + t) * value_width + i[3]];
    return sum;
  });
  for_each_target([&](const Target& target) {
    ASSERT_EQ(heads.run_into(target, result.y), "");
    result.check(expected);
  });
}

TEST(Attention, MatchesTheFormulaAtOddSizes) {
  int64_t variant = 0;
  for (const int64_t queries : {1, 3, 11, 12, 13}) {
    for (const int64_t keys : {0, 1, 7, 8, 9, 16, 17, 65}) {
      Heads heads = Heads::random(1, 2, queries, keys, variant % 7, 1 + variant * 5 % 18);
      if (++variant % 3 != 0) heads.mask = Tensor::random(heads.score_shape());
      check_attention(heads);
    }
  }
}

TEST(Attention, TakesMasksAndKeysWithAnyStrides) {
  Heads heads = Heads::random(2, 2, 5, 19, 6, 4);
  heads.k = Tensor::random({2, 1, 6, 19}).transposed({0, 1, 3, 2}).broadcast({2, 2, 19, 6});
  for (const Tensor& mask :
       {Tensor::random({2, 1, 1, 19}), Tensor::random({5, 1}), Tensor::random({19, 5}).transposed({1, 0})}) {
    heads.mask = mask.broadcast(heads.score_shape());
    check_attention(heads);
  }
}

TEST(Attention, TreatsExtremeMasksAsTheFormulaDoes) {
  constexpr int64_t kKeys = 21;
  Heads heads = Heads::random(1, 1, 9, kKeys, 4, 3);
  heads.mask = Tensor::random(heads.score_shape());
  for (int64_t t = 0; t < kKeys; ++t) {
    // The lowest float absorbs the scores, so a row of it attends evenly. A row of minus infinity is NaN.
    heads.mask.set({0, 0, 0, t}, kLowest);
    heads.mask.set({0, 0, 1, t}, -kInfinity);
    if (t < 18) heads.mask.set({0, 0, 2, t}, -kInfinity);
    if (t > 2) heads.mask.set({0, 0, 3, t}, kLowest);
    heads.mask.set({0, 0, 4, t}, t % 2 == 0 ? kLowest : -kInfinity);
  }
  heads.mask.set({0, 0, 5, 20}, kInfinity);
  heads.mask.set({0, 0, 6, 3}, std::numeric_limits<double>::quiet_NaN());
  heads.mask.set({0, 0, 7, 9}, 1e30);
  check_attention(heads);
}

TEST(Attention, KeepsANanInItsHead) {
  const Heads heads = Heads::random(1, 3, 5, 9, 4, 3);
  heads.k.set({0, 0, 8, 1}, std::numeric_limits<double>::quiet_NaN());
  heads.v.set({0, 1, 2, 1}, std::numeric_limits<double>::quiet_NaN());
  heads.q.set({0, 2, 4, 0}, kInfinity);
  check_attention(heads);
}

TEST(Attention, ReadsACacheWhereItLiesForOneOrTwoQueries) {
  for (const int64_t queries : {1, 2}) {
    for (const int64_t count : {1, 5, 13}) {
      Heads heads = Heads::random(2, count, queries, 23, 19, 33);
      heads.k = Tensor::random({23, 2, count, 19}).transposed({1, 2, 0, 3});
      heads.v = Tensor::random({23, 2, count, 33}).transposed({1, 2, 0, 3});
      heads.mask = Tensor::random(heads.score_shape());
      heads.mask.set({1, 0, 0, 4}, -kInfinity);
      heads.v.set({0, count - 1, 22, 32}, std::numeric_limits<double>::quiet_NaN());
      check_attention(heads);
    }
  }
}

TEST(Attention, SplitsHeadsAcrossTasks) { check_attention(Heads::random(2, 2, 50, 100, 16, 9)); }

TEST(Attention, RefusesMalformedSteps) {
  const Heads good = Heads::random(1, 2, 3, 4, 5, 6);
  const Target target{Isa::kBaseline, 1};
  const Tensor y(good.result_shape());
  ASSERT_EQ(good.run_into(target, y), "");
  const std::pair<Tensor Heads::*, Tensor> faults[] = {
      {&Heads::q, Tensor()},
      {&Heads::q, Tensor({1, 2, 5, 3}).transposed({0, 1, 3, 2})},
      {&Heads::k, Tensor({1, 2, 4, 6})},
      {&Heads::k, Tensor({2, 4, 5})},
      {&Heads::v, Tensor({1, 2, 5, 6})},
      {&Heads::v, Tensor({1, 2, 4, 6}, DType::kFloat16)},
      {&Heads::mask, Tensor({1, 1, 3, 4})},
      {&Heads::mask, Tensor({1, 2, 3, 4}, DType::kBool)}};
  for (const auto& [operand, tensor] : faults) {
    Heads heads = good;
    heads.*operand = tensor;
    EXPECT_NE(heads.run_into(target, y), "");
  }
  EXPECT_NE(good.run_into(target, Tensor({1, 2, 4, 6})), "");
}

TEST(Attention, CanCountNanWeightsAsZero) {
  for (const int64_t queries : {2, 13}) {
    Heads heads = Heads::random(1, 1, queries, 5, 4, 3);
    heads.mask = Tensor::random(heads.score_shape());
    for (int64_t t = 0; t < 5; ++t) heads.mask.set({0, 0, 1, t}, -kInfinity);
    fb::AttentionT guarded;
    guarded.scale = kScale;
    guarded.zeroes_nan = true;
    for_each_target([&](const Target& target) {
      const Tensor plain(heads.result_shape());
      const Tensor y(heads.result_shape());
      ASSERT_EQ(heads.run_into(target, plain), "");
      ASSERT_EQ(run(target, guarded, {heads.q, heads.k, heads.v, heads.mask}, {y}), "");
      EXPECT_TRUE(matches(y, [&](const Index& i) { return i[2] == 1 ? 0 : plain.get(i); }));
    });
  }
}

std::string run_packed(const Target& target, const Heads& heads, const std::vector<double>& lengths,
                       int64_t longest, const Tensor& y) {
  fb::PackedAttentionT packed;
  packed.each = std::make_unique<fb::AttentionT>();
  packed.each->scale = kScale;
  const Tensor given = Tensor::of({std::ssize(lengths)}, lengths, DType::kInt64);
  return run(target, std::move(packed), {heads.q, heads.k, heads.v, given}, {y}, {longest});
}

TEST(PackedAttention, IsAttentionUnderAMaskOfBlocks) {
  const std::vector<double> lengths{1, 130, 0, 17, 2, 12, 90};
  std::vector<size_t> owners;
  for (size_t i = 0; i < lengths.size(); ++i) owners.insert(owners.end(), static_cast<size_t>(lengths[i]), i);
  Heads heads = Heads::random(1, 5, std::ssize(owners), std::ssize(owners), 33, 18);
  heads.mask = Tensor({std::ssize(owners), std::ssize(owners)});
  for_each_index(heads.mask.shape(),
                 [&](const Index& i) { heads.mask.set(i, owners[i[0]] == owners[i[1]] ? 0 : -kInfinity); });
  heads.mask = heads.mask.broadcast(heads.score_shape());
  for_each_target([&](const Target& target) {
    const Tensor masked(heads.result_shape());
    const Tensor y(heads.result_shape());
    ASSERT_EQ(heads.run_into(target, masked), "");
    ASSERT_EQ(run_packed(target, heads, lengths, 130, y), "");
    EXPECT_TRUE(matches(
        y, [&](const Index& i) { return masked.get(i); }, 1e-5));
  });
}

TEST(PackedAttention, RefusesLengthsThatDoNotFit) {
  const Heads heads = Heads::random(1, 1, 6, 6, 2, 2);
  for_each_target([&](const Target& target) {
    for (const std::vector<double>& lengths : {std::vector<double>{3, 2}, {4, 4}, {5, 1}, {4, -1, 3}}) {
      EXPECT_EQ(run_packed(target, heads, lengths, 4, Tensor(heads.result_shape())),
                "the lengths do not fit the 6 positions");
    }
  });
}

}  // namespace
}  // namespace ferrule::cpu::test
