// What Attention and PackedAttention share.
#pragma once

#include "backends/cpu/run/products/packing.h"
#include "backends/cpu/run/products/range.h"
#include "backends/cpu/run/products/scores.h"
#include "backends/cpu/run/products/single_query.h"
#include "backends/cpu/run/products/tiles.h"

namespace ferrule::cpu::attention {

enum View : uint8_t { kQ, kK, kV, kMask, kY, kViews };
enum Axis : uint8_t { kBatch, kHead, kRow, kColumn, kAxes };

/// Whole tiles for the products, and whole bundles for the softmax.
inline constexpr int64_t kQueriesAtOnce = 2 * kTileRows;
static_assert(kQueriesAtOnce % Scores::kRowsAtOnce == 0);

/// One thread's scratch, in floats: the packed keys come first. Every part is a whole number of cache lines.
struct ScratchLayout {
  int64_t score_stride;
  int64_t values;
  int64_t scores;
  int64_t size;

  ScratchLayout(int64_t keys, int64_t key_width, int64_t value_width) {
    const auto padded = [](int64_t extent) {
      return saturating_mul(ceil_div(extent, kPanelWidth), kPanelWidth);
    };
    // The extra line keeps rows whose length is a power of two out of each other's cache sets.
    score_stride = saturating_add(padded(keys), kPanelWidth);
    values = saturating_mul(padded(keys), key_width);
    scores = saturating_add(values, saturating_mul(keys, padded(value_width)));
    size = saturating_add(scores, saturating_mul(kQueriesAtOnce, score_stride));
  }
};

struct AttentionPlan {
  ScratchLayout layout;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t key_width;
  int64_t value_width;
  float scale;
  bool zeroes_nan;
  bool only_hidden;
  const Multiplier* multiplier;
  PackMatrix pack;
  ScoreFunctions softmax;
  SingleQueryFunctions single;
  /// A piece of the work is kQueriesAtOnce queries of one head, or else one query in several heads.
  int64_t pieces_per_head;
  int64_t heads_per_piece;
  int64_t pieces;
  /// Its operands are too large for L2.
  bool fetches_heads = false;
  int64_t tasks;
  int64_t strides[kViews][kAxes];
};

/// All but how the work is shared out. False if the operands do not fit each other.
bool plan_attention(const StepSetup& step, const fb::Attention& attributes, const Operand& mask, void* memory,
                    Status& status);

/// About how long one head takes.
int64_t cycles_of_head(const AttentionPlan& plan);

/// Does some queries of one head, counted through all the batches.
void attend(const AttentionPlan& plan, const StepCall& call, float* scratch, int64_t head, Range queries);

}  // namespace ferrule::cpu::attention
