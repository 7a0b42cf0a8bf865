// A list of float32 instructions, run block by block so that the values between them stay in the L1 cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cpu/run/elementwise/activation.h"
#include "backends/cpu/run/elementwise/arithmetic.h"
#include "backends/cpu/run/elementwise/tiling.h"
#include "backends/cpu/run/kernel.h"

namespace ferrule::cpu {

struct ChainPlan {
  static constexpr size_t kMaxInstructions = 24;

  /// One of the step's operands, or a temporary in the workspace.
  struct Place {
    int64_t row_stride;
    uint16_t workspace_offset;
    uint8_t operand;
    bool is_temporary;
  };

  /// Has one of the two functions.
  struct Operation {
    ActivationFunction unary;
    ArithmeticFunction binary;
    Place a;
    Place b;
    Place y;
    float alpha;
    float beta;
  };

  Tiling tiling;
  size_t length;
  Operation operations[kMaxInstructions];
};

/// Checks the step and the instructions as the Chain kernel does, and leaves a ChainPlan in `plan`.
Execute prepare_chain(const StepSetup& step, std::span<const fb::Instruction> instructions, void* plan,
                      Status& status);

}  // namespace ferrule::cpu
