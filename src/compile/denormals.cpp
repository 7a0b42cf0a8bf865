#include "compile/denormals.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/ops.h"

namespace ferrule {
namespace {

bool is_denormal_float(double number) {
  return number != 0 && std::abs(number) < static_cast<double>(std::numeric_limits<float>::min());
}

bool is_denormal_scalar(ir::Value value) {
  if (!value || value.constant() == nullptr || !is_float(value.dtype())) return false;
  const ir::Tensor stored = value.constant()->compact();
  return stored.count() == 1 && is_denormal_float(stored.reals().front());
}

bool has_denormal_attribute(const ir::Node& node) {
  if (const auto* unary = node.as<ir::Unary>())
    return is_denormal_float(unary->function.alpha) || is_denormal_float(unary->function.beta);
  const auto* norm = node.as<ir::Norm>();
  return norm != nullptr && is_denormal_float(norm->epsilon);
}

}  // namespace

void note_denormal_scalars(ir::Graph& graph) {
  for_each_node(graph.body, [&](const ir::Node& node) {
    if (has_denormal_attribute(node) || std::ranges::any_of(node.inputs, is_denormal_scalar))
      graph.needs_denormals = true;
  });
}

}  // namespace ferrule
