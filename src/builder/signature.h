// What a builder's inputs and outputs must be.
#pragma once

#include <map>
#include <string>

#include "builder/inference.h"

namespace ferrule::aten {

/// Fails unless `input`, with the bounds that it gives to its dimensions, can join the program.
void check_input(const Program& program, const InputSpec& input, const std::map<std::string, Bounds>& dims);

/// Fails unless `value` can be the program's next output.
void check_output(const Program& program, const OutputSpec& output, const Argument& value,
                  const Inference& inference);

}  // namespace ferrule::aten
