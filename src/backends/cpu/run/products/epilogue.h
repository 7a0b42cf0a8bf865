// What a product does to its sums: see Epilogue in format/kernels.fbs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/run/elementwise/activation.h"
#include "backends/cpu/run/kernel.h"

namespace ferrule::cpu {

/// The operands of a step that has an epilogue.
enum ProductOperand : uint8_t { kInput, kWeights, kBias, kSlope, kBefore, kAfter, kResult };
inline constexpr int kProductInputs = kResult;

struct Activation {
  /// All but kCalled are applied in registers.
  enum Kind : uint8_t { kNone, kRelu, kClamp, kLeakyRelu, kPRelu, kCalled };

  Kind kind = kNone;
  float alpha = 0;
  float beta = 0;
  ActivationFunction function = nullptr;
};

/// Checks the epilogue's operands against the result, which has at least one axis, and picks the activation.
[[nodiscard]] bool prepare_epilogue(const StepSetup& step, const fb::Epilogue& epilogue,
                                    Activation& activation);

/// Where rows of sums go: y = activation(sums + bias + before) + after. All but y may be null.
struct Sink {
  float* y = nullptr;
  int64_t y_stride = 0;
  const float* before = nullptr;
  int64_t before_stride = 0;
  const float* after = nullptr;
  int64_t after_stride = 0;
  const float* bias = nullptr;
  const float* slope = nullptr;
  Activation activation;

  /// Takes the addresses of a step's operands.
  void bind(const StepCall& call) {
    y = call.operand<float>(kResult);
    before = call.operand<const float>(kBefore);
    after = call.operand<const float>(kAfter);
    bias = call.operand<const float>(kBias);
    slope = call.operand<const float>(kSlope);
  }

  void move(int64_t y_offset, int64_t before_offset, int64_t after_offset) {
    y += y_offset;
    if (before != nullptr) before += before_offset;
    if (after != nullptr) after += after_offset;
  }

  void skip_rows(int64_t rows) { move(rows * y_stride, rows * before_stride, rows * after_stride); }

  void skip_columns(int64_t columns) {
    move(columns, columns, columns);
    if (bias != nullptr) bias += columns;
    if (slope != nullptr) slope += columns;
  }

  /// A long sum is made in several passes, and y holds it between them.
  void restrict_to_pass(bool first, bool last) {
    if (!first) {
      bias = nullptr;
      before = y;
      before_stride = y_stride;
    }
    if (!last) {
      activation.kind = Activation::kNone;
      after = nullptr;
    }
  }
};

}  // namespace ferrule::cpu
