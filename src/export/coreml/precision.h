// Which operators of a program in float16 stay in float32.
#pragma once

#include "export/aten/table.h"
#include "export/coreml/mil.h"

namespace ferrule::coreml {

struct Precision {
  /// Of the operator's floats.
  Element element = Element::kFloat;
  /// Of its results.
  Reach reach = Reach::kHalf;
};

Reach reach_of(const ir::Tensor& constant);

/// `reaches` has an entry for each input of the call.
Precision precision_in_halves(const ir::Node& call, const std::vector<Reach>& reaches);

}  // namespace ferrule::coreml
