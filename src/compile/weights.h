#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "format/program_generated.h"
#include "ir/digest.h"
#include "ir/tensor.h"

namespace ferrule {

/// A weight that is yet to be written. Only one at a time needs to be in memory in its final form.
struct PendingWeight {
  fb::WeightLayout layout;
  int64_t bytes;
  /// Returns a dense tensor of that many bytes.
  std::function<ir::Tensor()> produce;
  /// Two weights with the same one are equal, so the second need not be produced.
  std::optional<Digest> recipe = std::nullopt;
};

/// For a weight that follows from `source` and `steps` alone, and that keeps `source` alive: its address
/// stands for its contents.
Digest recipe_of(const ir::Tensor& source, const std::vector<int64_t>& steps = {});

/// Those of all of a program's methods.
using Weights = std::vector<PendingWeight>;

}  // namespace ferrule
