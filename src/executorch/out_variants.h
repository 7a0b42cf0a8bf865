// ExecuTorch's kernels write to tensors that they are given. These are their names, for the functional
// operators of import/aten.
#pragma once

#include <string>
#include <string_view>

#include "import/aten/schema.h"

namespace ferrule::pte {

/// For an operator such as aten::add: "out" for "Tensor", "Scalar_out" for "Scalar".
std::string out_overload(std::string_view name, std::string_view functional);
/// The other way. Any overload that is no out variant, such as that of aten::copy_, stays as it is.
std::string functional_overload(std::string_view name, std::string_view out);

/// Whether the out variant has this parameter of the functional operator. One that makes a new tensor takes
/// the type and the placement from its out tensor.
bool out_variant_takes(const aten::Schema& functional, const aten::Parameter& parameter);

}  // namespace ferrule::pte
