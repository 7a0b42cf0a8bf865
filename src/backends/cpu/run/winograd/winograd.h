// Convolution by Winograd's formulas, which take three taps along an axis with fewer multiplications. Longer
// windows are cut into such segments.
#pragma once

#include <cstdint>

#include "backends/cpu/run/kernel.h"

namespace ferrule::cpu {

struct ConvPlan;

/// How many outputs a tile has along each axis. Where that is 1, the axis is not transformed.
enum class TileForm : uint8_t { k4x4, k2x2, k1x4, k4x1 };

struct WinogradPlan {
  TileForm form;
  const float* weights;
  /// A task takes one block of tiles through one share of the output channels.
  int64_t blocks;
  int64_t shares;
  int64_t block_tiles;
  int64_t thread_floats;
  /// They are too large for L2, so the products hide the wait for them.
  bool fetches_images;
};

/// Conv's derived weights.
Derivation winograd_derivation(const StepSetup& step);
/// Null if the plan is better run directly.
Execute prepare_winograd(const StepSetup& step, ConvPlan& plan);
int64_t winograd_scratch_bytes(const StepSetup& step);

}  // namespace ferrule::cpu
