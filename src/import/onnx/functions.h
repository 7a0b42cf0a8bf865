#pragma once

#include "import/onnx/model.h"

namespace ferrule::onnx {

/// Replaces each call of one of the model's own functions with the function's nodes. Their names, and those
/// of their values, become call/name. Fails on recursion.
void inline_functions(ModelDef& model);

}  // namespace ferrule::onnx
