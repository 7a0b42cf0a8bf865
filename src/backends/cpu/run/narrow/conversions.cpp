#include "backends/cpu/run/narrow/conversions.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/run/products/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/narrow/conversions.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/narrow/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

using narrow::RowScaling;

constexpr int32_t kSignBit = 0x80;

template <class Narrow, class Convert>
HWY_INLINE void narrow_row(const float* x, int64_t count, Narrow* y, const Convert& convert) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store_narrow(convert(load(x + i)), y + i);
  if (i < count) store_narrow(convert(load_first(x + i, count - i)), y + i, count - i);
}

/// Of some floats and zero.
struct Spread {
  float least, most;
  /// The sum of squares.
  float energy;
};

Spread spread_of(const float* x, int64_t count) {
  constexpr int64_t kWidth = 4;
  Bundle<kWidth> low(0.0F);
  Bundle<kWidth> high(0.0F);
  Bundle<kWidth> energy(0.0F);
  const auto note = [&](int64_t part, Vec value) HWY_ATTR {
    low[part] = hn::Min(low[part], value);
    high[part] = hn::Max(high[part], value);
    energy[part] = hn::MulAdd(value, value, energy[part]);
  };
  int64_t i = 0;
  for (; i + kWidth * kLanes <= count; i += kWidth * kLanes) {
    FERRULE_UNROLLED(part, kWidth) note(part, load(x + i + part * kLanes));
  }
  for (; i < count; i += kLanes) note(0, load_first(x + i, std::min(kLanes, count - i)));
  FERRULE_UNROLLED(part, kWidth - 1) {
    low[0] = hn::Min(low[0], low[part + 1]);
    high[0] = hn::Max(high[0], high[part + 1]);
    energy[0] = energy[0] + energy[part + 1];
  }
  return {hn::GetLane(hn::MinOfLanes(kFloats, low[0])), hn::GetLane(hn::MaxOfLanes(kFloats, high[0])),
          hn::GetLane(hn::SumOfLanes(kFloats, energy[0]))};
}

/// The index of an element that would take most of the codes' range for itself, or -1. Transformers have
/// them.
int64_t find_outlier(const float* x, int64_t count, const Spread& spread) {
  constexpr float kLeastShare = 1.0F / 8;
  constexpr float kLeastSquares = 64;
  const float peak = spread.most > -spread.least ? spread.most : spread.least;
  if (!(peak * peak > spread.energy * std::max(kLeastShare, kLeastSquares / static_cast<float>(count))))
    return -1;
  int64_t i = 0;
  while (i + kLanes < count && hn::AllFalse(kFloats, load(x + i) == splat(peak))) i += kLanes;
  return std::find(x + i, x + count - 1, peak) - x;
}

RowScaling quantise(const float* x, int64_t count, bool is_signed, bool spares_outlier, uint8_t* codes) {
  Spread spread = spread_of(x, count);
  if (!std::isfinite(spread.energy) &&
      !std::all_of(x, x + count, [](float each) { return std::isfinite(each); })) {
    std::fill_n(codes, count, 0);
    return {std::numeric_limits<float>::quiet_NaN(), 0};
  }
  float finest = std::numeric_limits<float>::min();
  const int64_t outlier = spares_outlier ? find_outlier(x, count, spread) : -1;
  if (outlier >= 0) {
    const Spread before = spread_of(x, outlier);
    const Spread after = spread_of(x + outlier + 1, count - outlier - 1);
    spread = {std::min(before.least, after.least), std::max(before.most, after.most)};
    // So that its products stay far inside int32.
    finest = std::max(finest, std::abs(x[outlier]) * 0x1p-16F);
  }
  // One step is left spare for the zero point's rounding, so no code needs saturating.
  constexpr float kPerStep = 1.0F / 254;
  const float scale = std::max(spread.most * kPerStep - spread.least * kPerStep, finest);
  const float factor = 1 / scale;
  const int32_t zero = static_cast<int32_t>(1 - spread.least * factor) - (is_signed ? kSignBit : 0);
  const Vec shift = splat(kRounder + static_cast<float>(zero));
  narrow_row(x, count, codes,
             [&](Vec value) HWY_ATTR { return as_words(hn::MulAdd(value, splat(factor), shift)); });
  if (outlier < 0) return {scale, zero};
  codes[outlier] = static_cast<uint8_t>(zero);
  const float steps = x[outlier] * factor;
  return {scale, zero, 0, static_cast<int32_t>(steps + std::copysign(0.5F, steps)),
          static_cast<int32_t>(outlier)};
}

void add_outlier(const RowScaling& row, const int32_t* panels, int64_t steps, int64_t columns,
                 int32_t* sums) {
  const int32_t* words = panels + row.outlier / 4 * kPanelWidth;
  const int to_top = 24 - 8 * (row.outlier % 4);
  const Words excess = splat_word(row.excess);
  for (int64_t column = 0; column < columns; column += kLanes) {
    const Words lanes = load(words + panel_offset(column, steps * kPanelWidth));
    store(load(sums + column) + hn::ShiftRight<24>(hn::ShiftLeftSame(lanes, to_top)) * excess, sums + column);
  }
}

void round_to_bfloat16(const float* x, int64_t count, uint16_t* y) {
  narrow_row(x, count, y, [](Vec value) HWY_ATTR {
    const Words bits = as_words(value);
    const Words rounded = bits + splat_word(0x7FFF) + hn::And(hn::ShiftRight<16>(bits), splat_word(1));
    const auto is_number = hn::RebindMask(kWords, hn::Eq(value, value));
    return hn::IfThenElse(is_number, hn::ShiftRight<16>(rounded), splat_word(0x7FC0));
  });
}

void flip_signs(uint8_t* codes, int64_t count) {
  const hn::ScalableTag<uint8_t> bytes;
  const auto width = static_cast<int64_t>(hn::Lanes(bytes));
  int64_t i = 0;
  for (; i + width <= count; i += width)
    hn::StoreU(hn::Xor(hn::LoadU(bytes, codes + i), hn::Set(bytes, kSignBit)), bytes, codes + i);
  for (; i < count; ++i) codes[i] ^= kSignBit;
}

int32_t sum_codes(const uint8_t* codes, int64_t count, bool is_signed) {
  const int32_t flip = is_signed ? kSignBit : 0;
  Words sums = hn::Zero(kWords);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) sums = sums + hn::Xor(load_bytes(codes + i), splat_word(flip));
  int64_t sum = hn::GetLane(hn::SumOfLanes(kWords, sums));
  for (; i < count; ++i) sum += codes[i] ^ flip;
  return static_cast<int32_t>(sum - count * flip);
}

void centre(const uint8_t* codes, int64_t count, bool is_signed, int32_t zero, float* y) {
  const int32_t flip = is_signed ? kSignBit : 0;
  const CodeReader reader(is_signed, zero);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(reader.read<false>(codes + i, kLanes), y + i);
  for (; i < count; ++i) y[i] = static_cast<float>((codes[i] ^ flip) - flip - zero);
}

bool truncate(const float* x, int64_t count, uint8_t* y) {
  auto fits = hn::FirstN(kFloats, kLanes);
  narrow_row(x, count, y, [&](Vec value) HWY_ATTR {
    fits = hn::And(fits, hn::Abs(value) < splat(0x1p31F));
    return hn::ConvertTo(kWords, value);
  });
  return hn::AllTrue(kFloats, fits);
}

constexpr narrow::Conversions kConversions{quantise,  add_outlier, round_to_bfloat16, flip_signs,
                                           sum_codes, centre,      truncate};

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::narrow {

const Conversions& conversions_for(Isa isa) { return FERRULE_FOR_ISA(isa, kConversions); }

}  // namespace ferrule::cpu::narrow
#endif
