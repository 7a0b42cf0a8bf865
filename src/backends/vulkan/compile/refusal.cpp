#include "backends/vulkan/compile/refusal.h"

#include <fmt/format.h>

#include "backends/vulkan/steps.h"
#include "ir/ops.h"
#include "ir/ops/bit_cast.h"
#include "ir/ops/quantize.h"

namespace ferrule::vulkan {
namespace {

using namespace ir;

template <class... Operators>
bool is_one_of(const Node& node) {
  return ((node.as<Operators>() != nullptr) || ...);
}

/// The largest buffer that every device lets a shader see, less room for alignment.
constexpr int64_t kMostBoundBytes = (int64_t{1} << 27) - 256;

bool is_too_large(Value value) {
  const int64_t count =
      value.constant() != nullptr ? value.constant()->compact().count() : product(value.shape()).range().min;
  return count > kMostBoundBytes / static_cast<int64_t>(std::max<size_t>(size_of(value.dtype()), 4));
}

std::optional<std::string> operand_refusal(const Node& node) {
  for (const Values* values : {&node.inputs, &node.outputs}) {
    for (const Value value : *values) {
      if (!value) continue;
      if (value.dtype() == DType::kFloat64) return "it has no float64";
      if (is_too_large(value)) return "a tensor takes 128 MiB or more, which not every device can bind";
    }
  }
  return std::nullopt;
}

std::optional<std::string> resize_refusal(const Node& node) {
  if (node.as<Resize>()->resized.size() > kMostResizedAxes)
    return fmt::format("it resizes at most {} axes", kMostResizedAxes);
  const auto is_known = [](Value list) { return !list || list.constant() != nullptr; };
  if (!is_known(node.input(1)) || !is_known(node.input(2)))
    return "a resize's scales and region must be constants";
  return std::nullopt;
}

/// For the operators whose shaders take any type.
std::optional<std::string> typed_refusal(const Node& node) {
  if (const auto* binary = node.as<Binary>();
      binary != nullptr && binary->kind == BinaryKind::kPow && !is_float(node.output().dtype()))
    return "it has no powers of integers";
  if (node.as<Cast>() != nullptr && node.output().dtype() == DType::kBFloat16 &&
      is_integer(node.input(0).dtype()))
    return "it has no cast from an integer to bfloat16";
  if (node.as<Index>() != nullptr && node.inputs.size() > kMostIndexedAxes + 1)
    return fmt::format("it indexes at most {} axes at once", kMostIndexedAxes);
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_refusal(const Node& node) {
  const bool takes_any_type =
      is_one_of<Unary, Binary, Compare, Select, Cast, BitCast, Reshape, Transpose, Slice, Broadcast, Concat,
                Pad, Gather, Index, Iota, Sizes, Hold>(node);
  if (!takes_any_type &&
      !is_one_of<MatMul, Conv, Pool, Resize, Reduce, ArgReduce, Softmax, Norm, Attention>(node))
    return fmt::format("it has no shader for {}", node.op->name());
  if (auto reason = operand_refusal(node)) return reason;
  if (takes_any_type) return typed_refusal(node);
  if (!is_float(node.input(0).dtype()))
    return fmt::format("its {} takes floats, not {}", node.op->name(), name_of(node.input(0).dtype()));
  if (node.as<Pool>() != nullptr && node.as<Pool>()->with_places) return "its pools give no indices";
  if (node.as<Attention>() != nullptr && node.as<Attention>()->zeroes_nan)
    return "its attention keeps NaN weights";
  return node.as<Resize>() != nullptr ? resize_refusal(node) : std::nullopt;
}

}  // namespace ferrule::vulkan
