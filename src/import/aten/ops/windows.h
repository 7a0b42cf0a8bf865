// What convolutions and pools share.
#pragma once

#include <vector>

#include "import/aten/call.h"
#include "ir/ops/windows.h"

namespace ferrule::aten {

/// An argument with an entry for each spatial axis, none under `least`. If it is empty, or this overload
/// lacks it, each is `least`.
Integers window_list(Call& c, std::string_view name, size_t axes, int64_t least);

/// Windows of those sizes and strides, with the call's dilation and padding. The padding may be "valid" or
/// "same".
std::vector<ir::Window> read_windows(Call& c, const Integers& sizes, const Integers& strides);

/// `x` as [N, C, spatial...], where it may lack the batch.
Value with_batch(Value x, size_t axes);
/// `y` without its batch, if `input` had none.
Value batched_like(Value y, Value input);

}  // namespace ferrule::aten
