#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "format/program_generated.h"
#include "ir/tensor.h"

namespace ferrule {

/// A weight that is yet to be written. Only one at a time needs to be in memory in its final form.
struct PendingWeight {
  fb::WeightLayout layout;
  int64_t bytes;
  /// Returns a dense tensor of that many bytes.
  std::function<ir::Tensor()> produce;
};

/// Those of all of a program's methods.
using Weights = std::vector<PendingWeight>;

}  // namespace ferrule
