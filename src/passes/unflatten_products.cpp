// PyTorch's decomposed matmul merges the leading axes, multiplies, and splits them again. The merge can take
// a copy, and the split hides the product from what follows it.
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

namespace {

/// The one constant matrix that a batch repeats, if there is such.
Value repeated_matrix(Value batch) {
  const Shape matrix{batch.extent(-2), batch.extent(-1)};
  Value x = batch.made_by<Reshape>() != nullptr ? batch.node()->input(0) : batch;
  if (x.made_by<Broadcast>() != nullptr) x = x.node()->input(0);
  if (x.constant() == nullptr || x.rank() < 2 || Shape{x.extent(-2), x.extent(-1)} != matrix) return {};
  const Tensor stored = x.constant()->compact();
  const std::vector<int64_t> own(stored.shape().end() - 2, stored.shape().end());
  if (stored.count() == 0 || stored.count() != own[0] * own[1]) return {};
  return broadcast(reshape(x.builder().constant(stored), to_shape(own)), matrix);
}

/// A dense layer whose input is not contiguous has its weights repeated along the batch.
Value with_one_matrix(const Node& node) {
  const Value x = node.input(0);
  const Value y = node.output();
  if (node.input(1).rank() != 3 || x.rank() != 3 || x.extent(0) != y.extent(0)) return {};
  const Value weights = repeated_matrix(node.input(1));
  return weights ? matmul(x, weights) : Value();
}

}  // namespace

Value unflatten_products(Rewriter& rewriter, const Node& node) {
  if (node.as<MatMul>() != nullptr) return with_one_matrix(node);
  const Value flat = node.as<Reshape>() != nullptr ? node.input(0) : Value();
  if (flat.made_by<MatMul>() == nullptr || flat.rank() != 3 || !rewriter.has_one_use(flat)) return {};
  const Value y = node.output();
  if (y.rank() <= 3 || y.extent(-2) != flat.extent(1) || y.extent(-1) != flat.extent(2)) return {};
  const Shape leading(y.shape().begin(), y.shape().end() - 2);
  Values operands = flat.node()->inputs;
  for (Value& x : operands) {
    if (x.rank() != 3 || x.extent(0) != product(leading)) return {};
    Shape shape = leading;
    shape.insert(shape.end(), {x.extent(1), x.extent(2)});
    x = reshape(x, shape);
  }
  rewriter.builder().set_origin(flat.node()->origin);
  return matmul(operands[0], operands[1]);
}

}  // namespace ferrule::passes
