#include "import/onnx/narrow_integers.h"

#include <algorithm>

#include "import/onnx/element_types.h"
#include "ir/error.h"
#include "ir/ops/quantize.h"
#include "ir/queries.h"

namespace ferrule::onnx {
namespace {

constexpr NarrowType kNarrowTypes[] = {
    {21, 4, DType::kUInt8}, {22, 4, DType::kInt8}, {25, 2, DType::kUInt8}, {26, 2, DType::kInt8}};

/// Those that know of narrow integers, and those that only rearrange or measure one tensor.
constexpr std::string_view kHandleNarrow[] = {"DequantizeLinear",
                                              "Flatten",
                                              "GatherBlockQuantized",
                                              "Identity",
                                              "QuantizeLinear",
                                              "Reshape",
                                              "Shape",
                                              "Size",
                                              "Squeeze",
                                              "Transpose",
                                              "Unsqueeze"};

}  // namespace

std::optional<NarrowType> narrow_type(int64_t element_type) {
  const auto* found = std::ranges::find(kNarrowTypes, element_type, &NarrowType::element_type);
  return found != std::end(kNarrowTypes) ? std::optional(*found) : std::nullopt;
}

std::optional<NarrowType> narrow_type(ir::Value x) {
  if (!x || (x.dtype() != DType::kInt8 && x.dtype() != DType::kUInt8)) return std::nullopt;
  x = before_rearranging(x);
  int bits = 0;
  if (const auto* unpack = x.made_by<ir::Unpack>()) bits = unpack->bits;
  if (const auto* quantize = x.made_by<ir::Quantize>()) bits = quantize->bits;
  for (const NarrowType& type : kNarrowTypes) {
    if (type.bits == bits && type.dtype == x.dtype()) return type;
  }
  return std::nullopt;
}

void require_handles_narrow(const NodeDef& node, ir::Value input) {
  const std::optional<NarrowType> type = narrow_type(input);
  if (type && std::ranges::count(kHandleNarrow, node.op) == 0)
    unsupported("the element type {} is not supported for this operator",
                element_type_name(type->element_type));
}

}  // namespace ferrule::onnx
