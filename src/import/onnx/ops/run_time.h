// For operands that are nearly always constants, but need not be.
#pragma once

#include <functional>
#include <string_view>

#include "import/onnx/ops/common.h"

namespace ferrule::onnx {

/// What `build` gives for the axis of `x` that the one element of `axis` names. If that is known only at run
/// time, each axis gets a branch.
Value along_given_axis(Value x, Value axis, const std::function<Value(int axis)>& build);

/// Fails unless one bool holds: now if it is known, and else in the call.
void require_true(Value condition, std::string_view message);

}  // namespace ferrule::onnx
