// What the families of operators share.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "import/common/shapes.h"
#include "import/onnx/operators.h"

namespace ferrule::onnx {

/// Axes that are an attribute before `input_since`, and then an input. Nothing if they are left out.
std::optional<Integers> axes_of(Node& n, size_t input, int64_t input_since);

/// An attribute from `least` to the largest int32.
int64_t bounded_integer(Node& n, std::string_view name, int64_t least, std::optional<int64_t> fallback = {});
inline int64_t positive_integer(Node& n, std::string_view name, std::optional<int64_t> fallback = {}) {
  return bounded_integer(n, name, 1, fallback);
}

/// What `build` gives for the axis of `x` that the one element of `axis` names. If that is known only at run
/// time, each axis gets a branch.
Value along_given_axis(Value x, Value axis, const std::function<Value(int axis)>& build);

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
