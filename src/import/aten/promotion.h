// PyTorch's rules for the type of a result.
#pragma once

#include "import/aten/item.h"

namespace ferrule::aten {

/// As torch.promote_types.
DType promote_types(DType a, DType b);

/// As torch.result_type: a tensor of rank 0 counts only if its category is higher than those of the tensors
/// with axes, and a number only if its category is higher than both. None is passed over.
DType result_type(const Items& operands);

/// float32 in the place of an integer or bool.
DType at_least_float(DType dtype);

/// A tensor or a number as a value of that type.
Value converted(ir::Builder& builder, const Item& operand, DType dtype);

}  // namespace ferrule::aten
