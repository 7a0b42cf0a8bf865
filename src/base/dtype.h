#pragma once

#include <cstddef>
#include <cstdint>

#include "base/half.h"
#include "ferrule/types.h"

namespace ferrule {

inline constexpr size_t kMaxRank = FERRULE_MAX_RANK;

enum class DType : uint8_t {
  kNone = 0,
  kFloat32 = FERRULE_FLOAT32,
  kUInt8 = FERRULE_UINT8,
  kInt8 = FERRULE_INT8,
  kUInt16 = FERRULE_UINT16,
  kInt16 = FERRULE_INT16,
  kInt32 = FERRULE_INT32,
  kInt64 = FERRULE_INT64,
  kBool = FERRULE_BOOL,
  kFloat16 = FERRULE_FLOAT16,
  kFloat64 = FERRULE_FLOAT64,
  kUInt32 = FERRULE_UINT32,
  kUInt64 = FERRULE_UINT64,
  kBFloat16 = FERRULE_BFLOAT16,
};

/// One byte. Unlike bool it can be read from memory that holds any value: all but 0 are true.
struct Bool {
  uint8_t byte;
  Bool() = default;
  constexpr explicit Bool(bool value) : byte(value ? 1 : 0) {}
  constexpr explicit operator bool() const { return byte != 0; }
};

/// Calls `visitor(T{})` with the C++ type of `dtype`, and tells whether there is one.
template <class Visitor>
constexpr bool visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::kFloat32:
      return visitor(float{}), true;
    case DType::kFloat64:
      return visitor(double{}), true;
    case DType::kFloat16:
      return visitor(Float16{}), true;
    case DType::kBFloat16:
      return visitor(BFloat16{}), true;
    case DType::kInt8:
      return visitor(int8_t{}), true;
    case DType::kInt16:
      return visitor(int16_t{}), true;
    case DType::kInt32:
      return visitor(int32_t{}), true;
    case DType::kInt64:
      return visitor(int64_t{}), true;
    case DType::kUInt8:
      return visitor(uint8_t{}), true;
    case DType::kUInt16:
      return visitor(uint16_t{}), true;
    case DType::kUInt32:
      return visitor(uint32_t{}), true;
    case DType::kUInt64:
      return visitor(uint64_t{}), true;
    case DType::kBool:
      return visitor(Bool{}), true;
    case DType::kNone:
      break;
  }
  return false;
}

/// 0 for a number that names no type.
size_t size_of(DType dtype);
/// As NumPy spells it; "unknown" for a number that names no type.
const char* name_of(DType dtype);

constexpr bool is_half(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }
constexpr bool is_float(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || is_half(dtype);
}
constexpr bool is_signed_integer(DType dtype) {
  return dtype == DType::kInt8 || dtype == DType::kInt16 || dtype == DType::kInt32 || dtype == DType::kInt64;
}
constexpr bool is_unsigned_integer(DType dtype) {
  return dtype == DType::kUInt8 || dtype == DType::kUInt16 || dtype == DType::kUInt32 ||
         dtype == DType::kUInt64;
}
constexpr bool is_integer(DType dtype) { return is_signed_integer(dtype) || is_unsigned_integer(dtype); }

}  // namespace ferrule
