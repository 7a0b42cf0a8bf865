// A norm takes in a multiplication, and then an addition, by a constant that is the same for every row.
#include "passes/match.h"
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

namespace {

/// `constant` as one row of `length` elements, where the last axes of `shape` make up a row.
Value as_row(Value constant, const Shape& shape, const Size& length) {
  if (constant.constant() == nullptr || !length.is_constant()) return {};
  Shape row(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 0 && product(row) != length;) row[axis] = shape[axis];
  if (product(row) != length) return {};
  for (int axis = -constant.rank(); axis < 0; ++axis) {
    if (constant.extent(axis) != 1 && constant.extent(axis) != row.end()[axis]) return {};
  }
  return reshape(broadcast(constant, row), {length});
}

}  // namespace

Value fold_into_norm(Rewriter& rewriter, const Node& node) {
  const auto* binary = node.as<Binary>();
  if (binary == nullptr || (binary->kind != BinaryKind::kMul && binary->kind != BinaryKind::kAdd)) return {};
  const size_t place = binary->kind == BinaryKind::kMul ? 1 : 2;
  for (const auto& [y, constant] : operands_of(node.output(), binary->kind)) {
    const Value rows = y.made_by<Reshape>() != nullptr ? y.node()->input(0) : y;
    if (rows.made_by<Norm>() == nullptr || y.type() != node.output().type() || !rewriter.has_one_use(y) ||
        !rewriter.has_one_use(rows))
      continue;
    Values inputs = rows.node()->inputs;
    if (inputs[place] || inputs[2]) continue;
    inputs[place] = as_row(constant, y.shape(), rows.extent(-1));
    if (!inputs[place]) continue;
    rewriter.builder().set_origin(rows.node()->origin);
    return reshape(rewriter.builder().add(rows.node()->op, inputs).front(), y.shape());
  }
  return {};
}

}  // namespace ferrule::passes
