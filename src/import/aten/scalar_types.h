// The numbers that c10::ScalarType gives element types.
#pragma once

#include <cstdint>

#include "base/dtype.h"

namespace ferrule::aten {

struct ScalarTypes {
  int64_t first, last;
  DType dtype;
  /// What they are called, if Ferrule lacks them.
  const char* foreign = nullptr;
};

inline constexpr ScalarTypes kScalarTypes[] = {
    {0, 0, DType::kUInt8},
    {1, 1, DType::kInt8},
    {2, 2, DType::kInt16},
    {3, 3, DType::kInt32},
    {4, 4, DType::kInt64},
    {5, 5, DType::kFloat16},
    {6, 6, DType::kFloat32},
    {7, 7, DType::kFloat64},
    {8, 10, DType::kNone, "complex"},
    {11, 11, DType::kBool},
    {12, 14, DType::kNone, "torch.qint"},
    {15, 15, DType::kBFloat16},
    {23, 26, DType::kNone, "float8"},
    {27, 27, DType::kUInt16},
    {28, 28, DType::kUInt32},
    {29, 29, DType::kUInt64},
};

}  // namespace ferrule::aten
