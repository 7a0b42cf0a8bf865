// The IR has no complex types, so a complex tensor is two real ones while a graph is built.
#pragma once

#include <optional>
#include <string_view>

#include "import/aten/operators.h"

namespace ferrule::aten {

/// What stands for a complex element type as an argument, since no DType does.
std::string_view complex_type_name(DType part);
/// The type of each part, if the item is such a name.
std::optional<DType> named_part_type(const Item& item);

/// From parts of one type, which broadcast against each other.
Complex complex_of(Value real, Value imaginary);

/// Between a complex tensor and a real one whose last axis holds the two parts.
Complex from_pairs(Value pairs);
Value to_pairs(const Complex& z);

/// What an operator on real tensors gives for complex ones. Nothing if no argument is complex, or if the
/// operator is left to see to that itself. `variant` is the target's.
std::optional<Item> call_on_complex(ir::Builder& builder, std::string_view target, const Variant& variant,
                                    const Items& arguments, const Keywords& keywords, bool copies);

}  // namespace ferrule::aten
