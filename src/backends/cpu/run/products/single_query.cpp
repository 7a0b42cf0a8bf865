#include "backends/cpu/run/products/single_query.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/products/single_query.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/elementwise/bundle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

// An appended cache has its keys outermost, so a few keys are taken through all the heads before the next
// few.
constexpr int64_t kKeysAtOnce = 4;

template <int64_t kKeys>
HWY_INLINE void score_keys(const HeadRows& query, const HeadRows& keys, const Scores& scores, int64_t key) {
  const int64_t width = query.width;
  for (int64_t head = 0; head < scores.rows; ++head) {
    const float* q = query.data + head * query.head_stride;
    const float* k = keys.data + head * keys.head_stride + key * keys.row_stride;
    Bundle<kKeys> sums(0.0F);
    int64_t at = 0;
    for (; at + kLanes <= width; at += kLanes) {
      FERRULE_UNROLLED(i, kKeys)
      sums[i] = hn::MulAdd(load(q + at), load(k + i * keys.row_stride + at), sums[i]);
    }
    if (at < width) {
      const Vec rest = load_first(q + at, width - at);
      FERRULE_UNROLLED(i, kKeys)
      sums[i] = hn::MulAdd(rest, load_first(k + i * keys.row_stride + at, width - at), sums[i]);
    }
    float* row = scores.data + head * scores.stride + key;
    FERRULE_UNROLLED(i, kKeys) row[i] = hn::GetLane(hn::SumOfLanes(kFloats, sums[i]));
  }
}

void score_single(const HeadRows& query, const HeadRows& keys, const Scores& scores) {
  int64_t key = 0;
  for (; key + kKeysAtOnce <= scores.columns; key += kKeysAtOnce)
    score_keys<kKeysAtOnce>(query, keys, scores, key);
  for (; key < scores.columns; ++key) score_keys<1>(query, keys, scores, key);
}

template <int64_t kKeys>
HWY_INLINE void mix_keys(const Scores& weights, const HeadRows& values, const HeadRows& result, int64_t key) {
  const int64_t width = result.width;
  const int64_t stride = values.row_stride;
  for (int64_t head = 0; head < weights.rows; ++head) {
    const float* v = values.data + head * values.head_stride + key * stride;
    float* y = result.data + head * result.head_stride;
    Bundle<kKeys> weight(0.0F);
    FERRULE_UNROLLED(i, kKeys) weight[i] = splat(weights.data[head * weights.stride + key + i]);
    int64_t at = 0;
    for (; at + kLanes <= width; at += kLanes) {
      Vec sum = load(y + at);
      FERRULE_UNROLLED(i, kKeys) sum = hn::MulAdd(weight[i], load(v + i * stride + at), sum);
      store(sum, y + at);
    }
    if (at < width) {
      Vec sum = load_first(y + at, width - at);
      FERRULE_UNROLLED(i, kKeys)
      sum = hn::MulAdd(weight[i], load_first(v + i * stride + at, width - at), sum);
      store_first(sum, y + at, width - at);
    }
  }
}

void mix_single(const Scores& weights, const HeadRows& values, const HeadRows& result) {
  for (int64_t head = 0; head < weights.rows; ++head)
    std::fill_n(result.data + head * result.head_stride, result.width, 0.0F);
  int64_t key = 0;
  for (; key + kKeysAtOnce <= weights.columns; key += kKeysAtOnce)
    mix_keys<kKeysAtOnce>(weights, values, result, key);
  for (; key < weights.columns; ++key) mix_keys<1>(weights, values, result, key);
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

SingleQueryFunctions single_query_functions(Isa isa) {
  return {FERRULE_FOR_ISA(isa, score_single), FERRULE_FOR_ISA(isa, mix_single)};
}

}  // namespace ferrule::cpu
#endif
