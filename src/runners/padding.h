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

/// The next of 8, 16, 24, 32, 48, 64, 96...: few enough for requests to meet, and close enough to waste
/// little.
int64_t round_up_length(int64_t length);

/// Copies between row-major sequences of different lengths, cutting them or filling them with zeros. With
/// `kept`, each row is zeros after that many positions.
void copy_resized(const ferrule_tensor& from, const ferrule_tensor& to, std::span<const int64_t> kept = {});

}  // namespace ferrule::runners
