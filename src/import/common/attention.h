// What the attention operators of every format share. Unless said otherwise, tensors are
// [batch, heads, length, size].
#pragma once

#include <limits>
#include <optional>

#include "import/common/shapes.h"

namespace ferrule::importing {

/// Added to a score, it hides that key.
inline constexpr double kHiddenScore = -std::numeric_limits<double>::infinity();

/// From [batch, length, heads * size], and back.
Value split_heads(Value x, const Size& heads);
Value join_heads(Value x);
/// Each head `times` times, side by side.
Value repeat_heads(Value x, const Size& times);
/// `x` after `past`, which may be absent.
Value after_past(Value past, Value x);

struct Scoring {
  /// By default, one over the root of the heads' size.
  std::optional<float> scale;
  /// If it is positive, a score s becomes softcap * tanh(s / softcap).
  float softcap = 0;
  /// Optional floats that broadcast to [batch, heads, queries, keys], added after that.
  Value bias;
  /// Optional, [heads]: the score of one more key, whose value is zero.
  Value sink;
  /// The type of the softmax, if it is not that of the other steps.
  DType softmax_dtype = DType::kNone;
  /// Whether a query that sees no key gives zeros, and not NaN.
  bool zeroes_hidden = false;
};

/// The steps of attention, each of the queries' type.
struct AttentionStages {
  Value scaled;
  Value capped;
  Value biased;
  Value weights;
  Value output;
};

/// Keys and values may have fewer heads than the queries: each then serves a run of them.
AttentionStages attend_in_stages(Value q, Value k, Value v, const Scoring& scoring);
/// The output alone, by the fused operator where the scoring allows it.
Value attend(Value q, Value k, Value v, const Scoring& scoring);

/// The sum of two biases, either of which may be absent, in at least 32 bits.
Value add_biases(Value a, Value b);
/// 0 where `seen` holds, and `hidden` elsewhere.
Value bias_unless(Value seen, double hidden = kHiddenScore);

/// Turns pairs of each head's leading elements. `cos` and `sin` broadcast to [batch, length, pairs].
Value rotate_pairs(Value x, Value cos, Value sin, bool interleaved);
/// The rows of a table of angles [positions, pairs] at `places` [batch, length].
Value angles_at(Value table, Value places);

}  // namespace ferrule::importing
