#pragma once

#include <memory>
#include <vector>

#include "compile/sink.h"
#include "compile/weights.h"
#include "ferrule/runtime.hpp"

namespace ferrule {

/// A program that is ready to be written.
struct Draft {
  std::vector<std::unique_ptr<fb::MethodT>> methods;
  Weights weights;
  /// Stores large float32 weights as float16, where that holds them.
  bool halves_weights = false;
};

/// Writes a .fer file, with equal weights stored once.
void write_program(Draft draft, Sink& sink);

std::vector<std::byte> write_to_bytes(Draft draft);

/// Writes it to memory, and loads it from there.
Program load_draft(Draft draft, const ferrule_load_options* options);

}  // namespace ferrule
