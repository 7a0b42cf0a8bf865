#include "runners/padding.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ferrule::runners {
namespace {

uint64_t bits_of_one(ferrule_dtype dtype) {
  switch (dtype) {
    case FERRULE_FLOAT16:
      return 0x3c00;
    case FERRULE_BFLOAT16:
      return 0x3f80;
    case FERRULE_FLOAT32:
      return std::bit_cast<uint32_t>(1.0F);
    case FERRULE_FLOAT64:
      return std::bit_cast<uint64_t>(1.0);
    default:
      return 1;
  }
}

template <class Bits>
MaskForm read_mask_as(const ferrule_tensor& mask, std::vector<int64_t>& counts) {
  const uint64_t one = bits_of_one(mask.dtype);
  const std::byte* element = bytes_of(mask);
  MaskForm form = MaskForm::kAllOnes;
  counts.assign(static_cast<size_t>(mask.shape[0]), 0);
  for (int64_t& count : counts) {
    for (int64_t position = 0; position < mask.shape[1]; ++position, element += sizeof(Bits)) {
      Bits bits;
      std::memcpy(&bits, element, sizeof(bits));
      if (bits == 0) continue;
      if (bits != one || position != count) form = MaskForm::kOther;
      ++count;
    }
    if (count < mask.shape[1]) form = std::max(form, count > 0 ? MaskForm::kOnesThenZeros : MaskForm::kOther);
  }
  return form;
}

}  // namespace

MaskForm read_mask(const ferrule_tensor& mask, std::vector<int64_t>& counts) {
  switch (ferrule_dtype_size(mask.dtype)) {
    case 1:
      return read_mask_as<uint8_t>(mask, counts);
    case 2:
      return read_mask_as<uint16_t>(mask, counts);
    case 4:
      return read_mask_as<uint32_t>(mask, counts);
    default:
      return read_mask_as<uint64_t>(mask, counts);
  }
}

int64_t round_up_length(int64_t length) {
  const auto step =
      std::max<int64_t>(8, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)) / 4));
  return (length + step - 1) / step * step;
}

void copy_resized(const ferrule_tensor& from, const ferrule_tensor& to, std::span<const int64_t> kept) {
  const auto step = static_cast<int64_t>(step_bytes(from, 1));
  auto* place = const_cast<std::byte*>(bytes_of(to));
  for (int64_t row = 0; row < from.shape[0]; ++row) {
    const int64_t count =
        std::min({from.shape[1], to.shape[1], kept.empty() ? INT64_MAX : kept[static_cast<size_t>(row)]});
    place = std::copy_n(bytes_of(from) + row * from.shape[1] * step, count * step, place);
    place = std::fill_n(place, (to.shape[1] - count) * step, std::byte{0});
  }
}

}  // namespace ferrule::runners
