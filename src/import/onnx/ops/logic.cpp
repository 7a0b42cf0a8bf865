#include "import/common/functions.h"
#include "import/onnx/element_types.h"
#include "import/onnx/ops/common.h"

namespace ferrule::onnx {
namespace {

Value equal_op(Node& n) { return equals(n.input(0), n.input(1)); }
Value less_op(Node& n) { return n.input(0) < n.input(1); }
Value less_or_equal(Node& n) { return n.input(0) <= n.input(1); }
Value greater(Node& n) { return n.input(0) > n.input(1); }
Value greater_or_equal(Node& n) { return n.input(0) >= n.input(1); }
Value where_op(Node& n) { return where(n.input(0), n.input(1), n.input(2)); }
Value is_nan(Node& n) { return ~equals(n.input(0), n.input(0)); }

Value is_inf(Node& n) {
  const Value x = n.input(0);
  require_float(x);
  const bool positive = n.flag("detect_positive", true);
  const bool negative = n.flag("detect_negative", true);
  if (positive && negative) return equals(abs(x), kInfinite);
  if (positive || negative) return equals(x, positive ? kInfinite : -kInfinite);
  return full(n.builder(), x.shape(), 0, DType::kBool);
}

Value bit_shift(Node& n) {
  if (!n.has("direction")) fail("the attribute \"direction\" is missing");
  const auto kind = n.choice<BinaryKind>(
      "direction", {{"LEFT", BinaryKind::kShiftLeft}, {"RIGHT", BinaryKind::kShiftRight}});
  return binary(kind, n.input(0), n.input(1));
}

Value convert(Node& n, DType dtype) {
  // These concern only the 8-bit floats.
  n.ignore({"saturate", "round_mode"});
  return cast(n.input(0), dtype);
}

Value cast_op(Node& n) { return convert(n, to_dtype(n.integer("to"))); }
Value cast_like(Node& n) { return convert(n, n.input(1).dtype()); }

constexpr Operator kLogicRows[] = {
    {"And", 7, binary_op<BinaryKind::kAnd>},
    {"BitShift", 11, bit_shift},
    {"BitwiseAnd", 18, binary_op<BinaryKind::kAnd>},
    {"BitwiseNot", 18, unary_op<UnaryKind::kNot>},
    {"BitwiseOr", 18, binary_op<BinaryKind::kOr>},
    {"BitwiseXor", 18, binary_op<BinaryKind::kXor>},
    {"Cast", 6, cast_op},
    {"CastLike", 15, cast_like},
    {"Equal", 7, equal_op},
    {"Greater", 7, greater},
    {"GreaterOrEqual", 12, greater_or_equal},
    {"IsInf", 10, is_inf},
    {"IsNaN", 9, is_nan},
    {"Less", 7, less_op},
    {"LessOrEqual", 12, less_or_equal},
    {"Not", 1, unary_op<UnaryKind::kNot>},
    {"Or", 7, binary_op<BinaryKind::kOr>},
    {"Where", 9, where_op},
    {"Xor", 7, binary_op<BinaryKind::kXor>},
};

}  // namespace

extern constexpr Family kLogicFamily{"Comparisons, logic and conversion", kLogicRows};

}  // namespace ferrule::onnx
