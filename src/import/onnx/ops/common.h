// What the families of operators share.
#pragma once

#include <optional>
#include <string_view>

#include "import/common/shapes.h"
#include "import/onnx/operators.h"

namespace ferrule::onnx {

/// Axes that are an attribute before `input_since`, and then an input. Nothing if they are left out.
std::optional<Integers> axes_of(Node& n, size_t input, int64_t input_since);

// The functions of operators that are one operator of the IR.
template <UnaryKind kKind>
Value unary_op(Node& n) {
  return unary(n.input(0), kKind);
}

template <BinaryKind kKind>
Value binary_op(Node& n) {
  return binary(kKind, n.input(0), n.input(1));
}

}  // namespace ferrule::onnx
