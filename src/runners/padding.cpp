#include "runners/padding.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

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

/// A NaN's bits, without the sign, are above those of infinity.
template <class Bits>
bool has_bits_above(const ferrule_tensor& tensor, Bits infinity) {
  const std::byte* const end = bytes_of(tensor) + byte_count(tensor);
  bool is_found = false;
  for (const std::byte* element = bytes_of(tensor); element != end; element += sizeof(Bits)) {
    Bits bits;
    std::memcpy(&bits, element, sizeof(bits));
    is_found |= (bits & std::numeric_limits<Bits>::max() / 2) > infinity;
  }
  return is_found;
}

}  // namespace

bool has_nan(const ferrule_tensor& tensor) {
  switch (tensor.dtype) {
    case FERRULE_FLOAT16:
      return has_bits_above<uint16_t>(tensor, 0x7c00);
    case FERRULE_BFLOAT16:
      return has_bits_above<uint16_t>(tensor, 0x7f80);
    case FERRULE_FLOAT32:
      return has_bits_above(tensor, std::bit_cast<uint32_t>(std::numeric_limits<float>::infinity()));
    case FERRULE_FLOAT64:
      return has_bits_above(tensor, std::bit_cast<uint64_t>(std::numeric_limits<double>::infinity()));
    default:
      return false;
  }
}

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

void copy_resized(const ferrule_tensor& from, int64_t from_first, const ferrule_tensor& to, int64_t to_first,
                  int64_t rows) {
  const auto from_step = static_cast<int64_t>(step_bytes(from, 0));
  const auto to_step = static_cast<int64_t>(step_bytes(to, 0));
  const int64_t common = std::min(from_step, to_step);
  std::byte* place = const_cast<std::byte*>(bytes_of(to)) + to_first * to_step;
  for (int64_t row = from_first; row < from_first + rows; ++row)
    place = std::fill_n(std::copy_n(bytes_of(from) + row * from_step, common, place), to_step - common,
                        std::byte{0});
}

void clear_padding(Output& output, std::span<const int64_t> kept) {
  const auto step = static_cast<int64_t>(step_bytes(output.view(), 1));
  std::byte* row = output.data.get();
  for (const int64_t count : kept)
    row = std::fill_n(row + count * step, (output.shape[1] - count) * step, std::byte{0});
}

}  // namespace ferrule::runners
