// Reading a mask, and changing the length of sequences [rows, length, ...].
#pragma once

#include "runners/arrays.h"

namespace ferrule::runners {

/// From the most to the least that a runner can do with it.
enum class MaskForm {
  kAllOnes,
  kOnesThenZeros,  ///< in each row, with at least one 1
  kOther,
};

/// `mask` is row-major. Sets each row's count of elements that are not zero.
MaskForm read_mask(const ferrule_tensor& mask, std::vector<int64_t>& counts);

/// Copies rows between row-major sequences of different lengths, cutting them or filling them with zeros. The
/// data of `to` is written.
void copy_resized(const ferrule_tensor& from, int64_t from_first, const ferrule_tensor& to, int64_t to_first,
                  int64_t rows);

/// Sets each row of a sequence to zeros after its `kept` positions.
void clear_padding(Output& output, std::span<const int64_t> kept);

/// For a row-major tensor.
bool has_nan(const ferrule_tensor& tensor);

}  // namespace ferrule::runners
