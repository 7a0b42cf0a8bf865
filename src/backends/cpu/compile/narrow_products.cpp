// Gives products to the narrow kernels: those that a model has quantised, and those that --precision asks
// for.
#include <algorithm>
#include <cmath>

#include "backends/cpu/compile/coded_weights.h"
#include "backends/cpu/compile/cpu_backend.h"
#include "ir/ops/quantize.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

using Form = fb::NarrowForm;

/// A Conv or a MatMul, or one of their integer forms, with its weights yet to be given.
std::optional<ProductCall> call_without_weights(const Node& node) {
  ProductCall call{{}, Values(Product::kInputCount)};
  if (const auto* integer = node.as<IntegerConv>()) {
    call.op.conv = std::make_shared<const Conv>(integer->conv);
  } else if (node.as<Conv>() != nullptr && !node.as<Conv>()->transposed) {
    call.op.conv = std::static_pointer_cast<const Conv>(node.op);
    call.inputs[Product::kBias] = node.input(2);
  } else if ((node.as<MatMul>() == nullptr && node.as<IntegerMatMul>() == nullptr) ||
             node.input(1).rank() != 2) {
    return std::nullopt;
  }
  call.op.type = node.output().type();
  call.op.product_flops = node.op->flops(node);
  call.inputs[Product::kX] = node.input(0);
  return call;
}

int output_axis_of(const ProductCall& call) { return call.op.conv ? 0 : 1; }

/// A scale or a zero point of x: one for all, or for a matrix product one for each row.
bool suits_rows(Value parameter, const ProductCall& call) {
  if (!parameter || product(parameter.shape()) == 1) return true;
  return !call.op.conv && parameter.extent(-1) == 1 && parameter.rank() <= call.inputs[Product::kX].rank();
}

Value integer_product(const Node& node, ProductCall call, Builder& builder) {
  const std::optional<CodedWeights> weights =
      integer_weights(node.input(1), node.input(3), output_axis_of(call));
  if (!weights || !suits_rows(node.input(2), call) ||
      !give_weights(call, *weights, call.op.is_depthwise(node.input(1)) ? Form::Depthwise : Form::Integers,
                    builder)) {
    return {};
  }
  call.inputs[Product::kInputZeros] = node.input(2);
  return call.add_to(builder);
}

/// Has the call take the codes that its x is dequantised from.
bool take_codes(ProductCall& call) {
  const Value x = call.inputs[Product::kX];
  const auto* op = x.made_by<Dequantize>();
  if (op == nullptr) return false;
  const Value codes = x.node()->input(0);
  const Value scale = x.node()->input(1);
  const Value zero = x.node()->input(2);
  const bool is_by_row = op->granularity.block > 0 && op->granularity.axis == x.rank() - 1;
  const auto suits = [&](Value each) {
    return !each || each.rank() == 0 || (is_by_row && suits_rows(each, call));
  };
  if (size_of(codes.dtype()) != 1 || (zero && zero.dtype() != codes.dtype()) || !suits(scale) || !suits(zero))
    return false;
  call.inputs[Product::kX] = codes;
  call.inputs[Product::kInputScales] = cast(scale, DType::kFloat32);
  call.inputs[Product::kInputZeros] = zero;
  return true;
}

Value dequantised_product(const Node& node, const ProductCall& plain, Precision precision, Builder& builder) {
  const std::optional<CodedWeights> weights = dequantised_weights(node.input(1), output_axis_of(plain));
  if (!weights) return {};
  const bool is_depthwise = plain.op.is_depthwise(node.input(1));
  if (ProductCall call = plain;
      take_codes(call) &&
      give_weights(call, *weights, is_depthwise ? Form::Depthwise : Form::Integers, builder)) {
    call.op.narrow->may_rescale = true;
    return call.add_to(builder);
  }
  ProductCall call = plain;
  const bool is_given =
      !is_depthwise &&
      ((precision == Precision::kInt8 && give_weights(call, *weights, Form::Integers, builder)) ||
       give_weights(call, *weights, Form::Expanded, builder));
  return is_given ? call.add_to(builder) : Value();
}

/// The product of integers that makes `y`, and nothing else.
std::optional<ProductCall> sums_of(const passes::Rewriter& rewriter, Value y) {
  const auto* op = y.made_by<Product>();
  const bool takes_codes =
      op != nullptr && op->narrow && y.node()->input(Product::kX).dtype() != DType::kFloat32;
  return takes_codes && rewriter.has_one_use(y) ? as_product(y.node()) : std::nullopt;
}

/// Like vector_along(), for a value that need not be constant.
Value along_channels(Value operand, const Product& op) {
  const int lead = static_cast<int>(op.type.shape.size()) - operand.rank();
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand.extent(axis) != 1 && axis + lead != op.channel_axis()) return {};
  }
  return reshape(operand, {product(operand.shape())});
}

/// Takes in an integer bias, the cast to floats, and then their scale.
Value scale_sums(passes::Rewriter& rewriter, const Node& node) {
  if (node.as<Cast>() != nullptr && node.input(0).dtype() == DType::kInt32 &&
      node.output().dtype() == DType::kFloat32) {
    std::optional<ProductCall> call = sums_of(rewriter, node.input(0));
    if (call) call->op.type = node.output().type();
    return call ? call->add_to(rewriter.builder()) : Value();
  }
  if (node.as<Binary>() == nullptr) return {};
  const bool adds = node.output().dtype() == DType::kInt32;
  for (const auto& [y, other] :
       passes::operands_of(node.output(), adds ? BinaryKind::kAdd : BinaryKind::kMul)) {
    std::optional<ProductCall> call = sums_of(rewriter, y);
    if (!call || y.type() != node.output().type() || call->inputs[Product::kBias]) continue;
    const Value vector = along_channels(other, call->op);
    Value& place = call->inputs[adds ? Product::kOffsets : Product::kScales];
    if (!vector || place || (!adds && y.dtype() != DType::kFloat32)) continue;
    place = broadcast(vector, {y.extent(call->op.channel_axis())});
    return call->add_to(rewriter.builder());
  }
  return {};
}

/// `quantise` of y, done inside the product that makes y.
Value requantised(passes::Rewriter& rewriter, const Node& quantise, Value y) {
  std::optional<ProductCall> call = sums_of(rewriter, y);
  const std::optional<double> step = uniform_value(quantise.input(1));
  const std::optional<double> zero = quantise.input(2) ? uniform_value(quantise.input(2)) : 0.0;
  if (!call || !step || !zero || !(*step > 0) || (*step != 1 && !call->op.narrow->may_rescale)) return {};
  Function& activation = call->op.activation;
  Values& inputs = call->inputs;
  const bool only_bounds = activation.kind == UnaryKind::kIdentity || activation.kind == UnaryKind::kRelu ||
                           activation.kind == UnaryKind::kClamp;
  if (!only_bounds || inputs[Product::kSlope] || inputs[Product::kBefore] || inputs[Product::kAfter])
    return {};
  if (*step != 1) {
    if (!inputs[Product::kScales]) return {};
    for (const Product::Input each : {Product::kScales, Product::kBias}) {
      if (inputs[each]) inputs[each] = inputs[each] / *step;
    }
    activation.alpha /= static_cast<float>(*step);
    activation.beta /= static_cast<float>(*step);
  }
  call->op.type.dtype = quantise.output().dtype();
  call->op.narrow->y_zero = static_cast<int>(*zero);
  rewriter.builder().set_origin(y.node()->origin);
  return call->add_to(rewriter.builder());
}

Value requantise(passes::Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<Quantize>();
  if (op == nullptr || op->bits != 8 || size_of(op->dtype) != 1) return {};
  return passes::through_transposes(rewriter, node.input(0),
                                    [&](Value y) { return requantised(rewriter, node, y); });
}

Value at_lower_precision(const Node& node, Precision precision, Builder& builder) {
  // Smaller layers gain no speed, and a network's first one is the most sensitive.
  constexpr int64_t kFewestTerms = 32;
  constexpr int64_t kFewestOutputs = 16;
  constexpr int64_t kFewestChannels = 8;
  std::optional<ProductCall> call = as_product(&node);
  if (!call || call->op.narrow || call->op.type.dtype != DType::kFloat32) return {};
  const Tensor* weights = call->inputs[Product::kWeights].constant();
  const Conv* conv = call->op.conv.get();
  if (weights == nullptr || (conv != nullptr && (conv->transposed || weights->shape()[1] < kFewestChannels)))
    return {};
  const int64_t outputs = weights->shape()[static_cast<size_t>(output_axis_of(*call))];
  if (outputs / (conv != nullptr ? conv->groups : 1) < kFewestOutputs ||
      weights->count() / outputs < kFewestTerms)
    return {};
  if (precision == Precision::kBFloat16) {
    call->op.narrow = Narrowing{Form::BFloat16};
    return call->add_to(builder);
  }
  const std::optional<CodedWeights> coded = quantise_weights(*weights, output_axis_of(*call));
  return coded && give_weights(*call, *coded, Form::Integers, builder) ? call->add_to(builder) : Value();
}

}  // namespace

void use_integer_kernels(Graph& graph, const Evaluator& evaluator, Precision precision) {
  if (!has_quantised_nodes(graph)) return;
  // A 32-bit bias is no smaller than the floats that it folds to.
  passes::decompose(graph, evaluator, [](const Node& node) {
    return node.as<Dequantize>() != nullptr && node.input(0).constant() != nullptr &&
           node.input(0).dtype() == DType::kInt32;
  });
  passes::rewrite(graph, evaluator, [&](passes::Rewriter& rewriter, const Node& node) {
    const std::optional<ProductCall> call = call_without_weights(node);
    if (!call) return scale_sums(rewriter, node);
    if (is_quantised(node)) return integer_product(node, *call, rewriter.builder());
    return dequantised_product(node, *call, precision, rewriter.builder());
  });
  fuse_epilogues(graph, evaluator);
  passes::rewrite(graph, evaluator, requantise);
  fold_code_bounds(graph, evaluator);
}

void lower_precision(Graph& graph, const Evaluator& evaluator, Precision precision) {
  if (precision == Precision::kFloat32) return;
  passes::rewrite(graph, evaluator, [&](passes::Rewriter& rewriter, const Node& node) {
    return at_lower_precision(node, precision, rewriter.builder());
  });
}

}  // namespace ferrule::cpu
