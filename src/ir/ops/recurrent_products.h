#pragma once

#include "ir/ops/recurrent.h"

namespace ferrule::ir {

/// Stands for x times the transposed weights of all the gates of one direction, with no bias. For kWeights x
/// is the whole sequence, and for kFeedback one step's h.
using GateProducts = std::function<Value(Value x, Recurrent::Input weights, int64_t direction)>;

/// As recurrent_loop, for an LSTM whose products are not plain ones. The weights among `inputs` give only
/// shapes.
Values recurrent_loop(Values inputs, const Recurrent& attributes, const Activate& activate,
                      const GateProducts& products);

/// The next h and c of one direction. `now` holds one position of the input's products, h and c.
Values recurrent_step(Values inputs, const Recurrent& attributes, const GateProducts& products,
                      int64_t direction, const Values& now);

}  // namespace ferrule::ir
