#pragma once

#include <vector>

#include "ir/size.h"

namespace ferrule::ir {

/// The dimensions of some shapes, such as those that are known when a call begins.
class GivenDimensions {
 public:
  void add(const Shape& shape) {
    for (const Size& extent : shape) collect_dimensions(extent, given_);
  }

  /// Whether `size` depends on no other dimension.
  bool determine(const Size& size) const { return determine_all({size}); }

  bool determine_all(const Shape& sizes) const {
    GivenDimensions with_sizes = *this;
    with_sizes.add(sizes);
    return with_sizes.given_.size() == given_.size();
  }

 private:
  std::vector<Dimension> given_;
};

}  // namespace ferrule::ir
