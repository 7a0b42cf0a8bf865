// Vector transposes of 4-byte elements, and of an image's bytes. A tail is a whole tile that overlaps the one
// before it.
#include <algorithm>

#include "backends/cpu/run/movement/strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/movement/transpose.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

CopyBlockFunction transposer_for(const CopyBlock& /*block*/, int64_t /*size*/) { return nullptr; }

#else

constexpr int64_t kSize = sizeof(float);
constexpr hn::FixedTag<float, 4> kQuad;
using Quad = hn::Vec<decltype(kQuad)>;

HWY_INLINE const float* floats(const std::byte* at) { return reinterpret_cast<const float*>(at); }
HWY_INLINE float* floats(std::byte* at) { return reinterpret_cast<float*>(at); }

/// Four rows of one column in the low lanes, and of the fourth column after it in the high ones, if any.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_columns(Tag tag, const std::byte* from, int64_t step) {
  if constexpr (hn::MaxLanes(Tag{}) == 4) {
    return hn::LoadU(tag, floats(from));
  } else {
    return hn::Combine(tag, hn::LoadU(kQuad, floats(from + 4 * step)), hn::LoadU(kQuad, floats(from)));
  }
}

/// Four rows by one vector of columns. No shuffle crosses 128 bits.
template <class Tag>
HWY_INLINE void transpose_tile(Tag tag, std::byte* to, int64_t to_step, const std::byte* from,
                               int64_t from_step) {
  const auto a = load_columns(tag, from, from_step);
  const auto b = load_columns(tag, from + from_step, from_step);
  const auto c = load_columns(tag, from + 2 * from_step, from_step);
  const auto d = load_columns(tag, from + 3 * from_step, from_step);
  const auto low_ac = hn::InterleaveLower(tag, a, c);
  const auto low_bd = hn::InterleaveLower(tag, b, d);
  const auto high_ac = hn::InterleaveUpper(tag, a, c);
  const auto high_bd = hn::InterleaveUpper(tag, b, d);
  hn::StoreU(hn::InterleaveLower(tag, low_ac, low_bd), tag, floats(to));
  hn::StoreU(hn::InterleaveUpper(tag, low_ac, low_bd), tag, floats(to + to_step));
  hn::StoreU(hn::InterleaveLower(tag, high_ac, high_bd), tag, floats(to + 2 * to_step));
  hn::StoreU(hn::InterleaveUpper(tag, high_ac, high_bd), tag, floats(to + 3 * to_step));
}

template <size_t kMostLanes>
void transpose(const CopyBlock& block, std::byte* to, const std::byte* from) {
  constexpr hn::CappedTag<float, kMostLanes> kTag;
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(kTag));
  constexpr int64_t kBandRows = 64;
  constexpr int64_t kBandColumns = 32;
  const auto [rows, columns] = block;
  for (int64_t top = 0; top < rows.extent; top += kBandRows) {
    const int64_t bottom = std::min(top + kBandRows, rows.extent);
    for (int64_t left = 0; left < columns.extent; left += kBandColumns) {
      const int64_t right = std::min(left + kBandColumns, columns.extent);
      for (int64_t next_row = top; next_row < bottom; next_row += 4) {
        const int64_t row = std::min(next_row, rows.extent - 4);
        for (int64_t next_column = left; next_column < right; next_column += kWidth) {
          const int64_t column = std::min(next_column, columns.extent - kWidth);
          transpose_tile(kTag, to + row * rows.to_step + column * kSize, rows.to_step,
                         from + row * kSize + column * columns.from_step, columns.from_step);
        }
      }
    }
  }
}

/// Columns that lie a multiple of this apart compete for a few sets of the L1 cache.
constexpr int64_t kConflictingStep = 1024;

/// Reads each such column only once, into a buffer that has no conflicts.
void transpose_through_buffer(const CopyBlock& block, std::byte* to, const std::byte* from) {
  constexpr int64_t kHeight = 64;
  constexpr int64_t kWidth = 32;
  const auto [rows, columns] = block;
  if (rows.extent < kHeight) return transpose<8>(block, to, from);
  const int64_t width = std::min(kWidth, columns.extent);
  const CopyBlock tile{{kHeight, rows.to_step, kSize}, {width, kSize, kHeight * kSize}};
  HWY_ALIGN float buffer[kWidth * kHeight];
  for (int64_t next_row = 0; next_row < rows.extent; next_row += kHeight) {
    const int64_t top = std::min(next_row, rows.extent - kHeight);
    for (int64_t next_column = 0; next_column < columns.extent; next_column += width) {
      const int64_t left = std::min(next_column, columns.extent - width);
      for (int64_t column = 0; column < width; ++column) {
        const float* source = floats(from + (left + column) * columns.from_step) + top;
        HWY_UNROLL(8)
        for (int64_t i = 0; i < kHeight; i += kLanes) store(load(source + i), buffer + column * kHeight + i);
      }
      transpose<8>(tile, to + top * rows.to_step + left * kSize, reinterpret_cast<const std::byte*>(buffer));
    }
  }
}

/// From planes to pixels of kChannels adjacent elements.
template <int64_t kChannels>
void interleave(const CopyBlock& block, std::byte* to, const std::byte* from) {
  const int64_t pixels = block.rows.extent;
  const int64_t plane = block.columns.from_step;
  for (int64_t next = 0; next < pixels; next += 4) {
    const int64_t pixel = std::min(next, pixels - 4);
    const Quad a = hn::LoadU(kQuad, floats(from) + pixel);
    const Quad b = hn::LoadU(kQuad, floats(from + plane) + pixel);
    if constexpr (kChannels == 2) {
      hn::StoreInterleaved2(a, b, kQuad, floats(to) + pixel * kChannels);
    } else {
      const Quad c = hn::LoadU(kQuad, floats(from + 2 * plane) + pixel);
      hn::StoreInterleaved3(a, b, c, kQuad, floats(to) + pixel * kChannels);
    }
  }
}

template <int64_t kChannels>
void deinterleave(const CopyBlock& block, std::byte* to, const std::byte* from) {
  const int64_t pixels = block.columns.extent;
  const int64_t plane = block.rows.to_step;
  for (int64_t next = 0; next < pixels; next += 4) {
    const int64_t pixel = std::min(next, pixels - 4);
    Quad a;
    Quad b;
    if constexpr (kChannels == 2) {
      hn::LoadInterleaved2(kQuad, floats(from) + pixel * kChannels, a, b);
    } else {
      Quad c;
      hn::LoadInterleaved3(kQuad, floats(from) + pixel * kChannels, a, b, c);
      hn::StoreU(c, kQuad, floats(to + 2 * plane) + pixel);
    }
    hn::StoreU(a, kQuad, floats(to) + pixel);
    hn::StoreU(b, kQuad, floats(to + plane) + pixel);
  }
}

constexpr int64_t kByteRun = 16;

void interleave_colours(const CopyBlock& block, std::byte* to, const std::byte* from) {
  constexpr hn::FixedTag<uint8_t, kByteRun> kBytes;
  const int64_t pixels = block.rows.extent;
  const int64_t plane = block.columns.from_step;
  for (int64_t next = 0; next < pixels; next += kByteRun) {
    const int64_t pixel = std::min(next, pixels - kByteRun);
    const auto* first = reinterpret_cast<const uint8_t*>(from) + pixel;
    hn::StoreInterleaved3(hn::LoadU(kBytes, first), hn::LoadU(kBytes, first + plane),
                          hn::LoadU(kBytes, first + 2 * plane), kBytes,
                          reinterpret_cast<uint8_t*>(to) + pixel * 3);
  }
}

CopyBlockFunction transposer_for(const CopyBlock& block, int64_t size) {
  const auto [rows, columns] = block;
  if (size != kSize)
    return size == 1 && rows.extent >= kByteRun && columns.extent == 3 && rows.to_step == 3
               ? interleave_colours
               : nullptr;
  if (rows.extent >= 4) {
    if (columns.extent > 8 && columns.from_step % kConflictingStep == 0) return transpose_through_buffer;
    if (columns.extent >= 4) return columns.extent >= 8 ? transpose<8> : transpose<4>;
    if (rows.to_step != columns.extent * kSize) return nullptr;
    return columns.extent == 2 ? interleave<2> : interleave<3>;
  }
  if (columns.extent < 4 || columns.from_step != rows.extent * kSize) return nullptr;
  return rows.extent == 2 ? deinterleave<2> : deinterleave<3>;
}

#endif

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

CopyBlockFunction find_transposer(const CopyBlock& block, int64_t size, Isa isa) {
  return FERRULE_FOR_ISA(isa, transposer_for(block, size));
}

}  // namespace ferrule::cpu
#endif
