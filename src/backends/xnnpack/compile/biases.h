#pragma once

#include <map>
#include <set>

#include "passes/match.h"

namespace ferrule::xnnpack {

/// The additions that a dense layer can do itself.
class Biases {
 public:
  explicit Biases(const ir::Graph& graph);

  bool absorbs(const ir::Node& addition) const { return absorbed_.contains(&addition); }
  /// The sum that follows a matrix product, and its other operand. Or else the product alone.
  passes::Pair result_and_bias(const ir::Node& product) const;

 private:
  std::map<const ir::Node*, passes::Pair> biased_;
  std::set<const ir::Node*> absorbed_;
};

}  // namespace ferrule::xnnpack
