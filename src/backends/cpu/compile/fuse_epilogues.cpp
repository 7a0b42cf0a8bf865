#include "backends/cpu/compile/cpu_backend.h"
#include "backends/cpu/compile/product.h"
#include "passes/match.h"
#include "passes/rewriter.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

/// A product that may take in the operator that uses it.
struct Candidate {
  Product product;
  Values inputs;

  bool is_activated() const {
    return product.activation.kind != UnaryKind::kIdentity || inputs[Product::kSlope] ||
           inputs[Product::kAfter];
  }

  bool take(Product::Input place, Value operand) {
    if (!operand || inputs[place]) return false;
    inputs[place] = operand;
    return true;
  }

  bool take(const Node& user, Value y, Value other) {
    if (const auto* unary = user.as<Unary>()) {
      if (is_activated()) return false;
      product.activation = unary->function;
      return true;
    }
    const Value vector = passes::vector_along(other, y, product.channel_axis());
    if (user.as<Binary>()->kind == BinaryKind::kPRelu)
      return !is_activated() && take(Product::kSlope, vector);
    if (!is_activated() && take(Product::kBias, vector)) return true;
    return other.type() == y.type() &&
           take(is_activated() || inputs[Product::kBefore] ? Product::kAfter : Product::kBefore, other);
  }
};

std::optional<Candidate> candidate(const passes::Rewriter& rewriter, Value y) {
  if (y.node() == nullptr || y.dtype() != DType::kFloat32 || !rewriter.has_one_use(y)) return std::nullopt;
  const std::optional<Product> product =
      y.made_by<Product>() != nullptr ? *y.made_by<Product>() : as_product(*y.node());
  if (!product) return std::nullopt;
  Values inputs = y.node()->inputs;
  inputs.resize(Product::kInputCount);
  return Candidate{*product, inputs};
}

Value fuse(passes::Rewriter& rewriter, const Node& node) {
  std::vector<passes::Pair> pairs;
  if (node.as<Unary>() != nullptr) pairs = {{node.input(0), Value()}};
  if (const auto* binary = node.as<Binary>();
      binary != nullptr && (binary->kind == BinaryKind::kAdd || binary->kind == BinaryKind::kPRelu)) {
    pairs = passes::operands_of(node.output(), binary->kind);
  }
  for (const auto& [y, other] : pairs) {
    std::optional<Candidate> found = y.type() == node.output().type() ? candidate(rewriter, y) : std::nullopt;
    if (!found || !found->take(node, y, other)) continue;
    rewriter.builder().set_origin(y.node()->origin);
    return rewriter.builder().add_one(found->product, found->inputs);
  }
  return {};
}

}  // namespace

std::optional<Product> as_product(const Node& node) {
  Product product;
  if (node.as<Conv>() != nullptr) {
    product.conv = std::static_pointer_cast<const Conv>(node.op);
  } else if (node.as<MatMul>() == nullptr || node.output().dtype() != DType::kFloat32 ||
             node.input(1).constant() == nullptr || node.input(1).rank() != 2) {
    return std::nullopt;
  }
  product.type = node.output().type();
  product.product_flops = node.op->flops(node);
  return product;
}

void fuse_epilogues(Graph& graph, const Evaluator& evaluator) { passes::rewrite(graph, evaluator, fuse); }

}  // namespace ferrule::cpu
