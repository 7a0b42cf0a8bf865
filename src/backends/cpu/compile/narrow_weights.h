// Stores a narrow product's constants in the forms of NarrowConv in format/kernels.fbs.
#pragma once

#include "backends/cpu/compile/product.h"
#include "compile/plan.h"

namespace ferrule::cpu {

/// Those that the product lacks are absent.
struct NarrowWeights {
  View panels;
  View block_scales;
  View block_zeros;
  View totals;
};

/// For any form but Depthwise.
NarrowWeights store_narrow_weights(const ProductCall& call, Plan& plan);

/// The floats that a depthwise product's codes stand for, short of their scales.
ir::Tensor centred_weights(const ProductCall& call);

}  // namespace ferrule::cpu
