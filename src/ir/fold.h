#pragma once

#include "ir/builder.h"

namespace ferrule::ir {

/// The outputs of an operator as constants or as tensors of sizes; nothing if it has to run.
Values fold(Builder& builder, const std::shared_ptr<const Op>& op, const Values& inputs,
            const std::vector<Type>& types);

/// The elements of the output of an arithmetic operator on tensors of sizes.
std::optional<Shape> compute_on_sizes(Builder& builder, const Op& op, const Values& inputs, const Type& type);

}  // namespace ferrule::ir
