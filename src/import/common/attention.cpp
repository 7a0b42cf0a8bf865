#include "import/common/attention.h"

#include <cmath>

#include "import/common/formulas.h"
#include "ir/ops/attention.h"
#include "ir/ops/matmul.h"
#include "ir/ops/norms.h"

namespace ferrule::importing {
namespace {

/// The operands of attention, checked and of one type of at least 32 bits.
struct AttentionOperands {
  AttentionOperands(Value queries, Value keys, Value values, const Scoring& scoring) {
    ir::Builder& builder = queries.builder();
    for (const Value x : {queries, keys, values}) {
      require_float(x);
      require_rank(x, 4, "the queries, keys and values");
      builder.require_equal(queries.extent(0), x.extent(0), "the batch sizes differ: {} and {}");
    }
    ir::require_same_dtype({queries, keys});
    builder.require_equal(keys.extent(1), values.extent(1), "the keys have {} heads, but the values {}");
    group = 1;
    if (queries.extent(1) != keys.extent(1)) {
      group = divide_evenly(builder, queries.extent(1), max(keys.extent(1), 1),
                            "{} heads of queries cannot share {} heads of keys");
    }
    q = widened(queries);
    k = widened(keys);
    v = cast(values, q.dtype());
    if (scoring.bias) {
      require_float(scoring.bias);
      require_fits(scoring.bias, {q.extent(0), q.extent(1), q.extent(2), k.extent(2)}, "the mask");
      bias = unsqueeze(cast(scoring.bias, q.dtype()), axis_range(0, 4 - scoring.bias.rank()));
    }
    const Size& size = queries.extent(3);
    if (scoring.scale) {
      scale = *scoring.scale;
    } else if (size.is_constant() && q.dtype() == DType::kFloat32) {
      scale = 1 / std::sqrt(static_cast<float>(size.constant()));
    } else {
      q = q / sqrt(size_scalar(builder, size, q.dtype()));
    }
  }

  Value q, k, v, bias;
  /// How many heads of queries share one of keys.
  Size group;
  float scale = 1;
};

/// The heads of a group become more rows of one head, so that the keys are neither copied nor read again.
Value attend_in_groups(const AttentionOperands& x, bool zeroes_hidden) {
  const Size& shared = x.k.extent(1);
  const Size& length = x.q.extent(2);
  Value bias = x.bias;
  if (bias && (bias.extent(1) != 1 || bias.extent(2) != 1)) {
    const Size heads = bias.extent(1) == 1 ? 1 : shared;
    bias = reshape(broadcast(bias, {bias.extent(0), heads * x.group, length, bias.extent(3)}),
                   {bias.extent(0), heads, x.group * length, bias.extent(3)});
  }
  const Value rows = reshape(x.q, {x.q.extent(0), shared, x.group * length, x.q.extent(3)});
  return reshape(attention(rows, x.k, x.v, bias, x.scale, zeroes_hidden, zeroes_hidden),
                 join(extents(x.q, 0, 3), {x.v.extent(3)}));
}

Value softmax_with_sink(Value scores, Value sink) {
  if (!sink) return softmax(scores, 3);
  require_shape(sink, {scores.extent(1)}, "the sink");
  const Value column =
      broadcast(with_trailing_axes(cast(sink, scores.dtype()), 3), join(extents(scores, 0, 3), {1}));
  return slice(softmax(ir::concat({scores, column}, 3), 3), 3, 0, scores.extent(3));
}

}  // namespace

Value split_heads(Value x, const Size& heads) {
  require_rank(x, 3, "an input whose heads lie side by side");
  const Size size = divide_evenly(x.builder(), x.extent(2), heads, "{} features do not make {} heads");
  return move_axis(reshape(x, {x.extent(0), x.extent(1), heads, size}), 2, 1);
}

Value join_heads(Value x) {
  return reshape(move_axis(x, 1, 2), {x.extent(0), x.extent(2), x.extent(1) * x.extent(3)});
}

Value repeat_heads(Value x, const Size& times) {
  if (times == 1) return x;
  const Shape head = extents(x, 2, 4);
  return reshape(broadcast(unsqueeze(x, {2}), join({x.extent(0), x.extent(1), times}, head)),
                 join({x.extent(0), x.extent(1) * times}, head));
}

Value after_past(Value past, Value x) {
  if (!past) return x;
  require_rank(past, 4, "the past");
  return ir::concat({past, x}, 2);
}

AttentionStages attend_in_stages(Value q, Value k, Value v, const Scoring& scoring) {
  const AttentionOperands x(q, k, v, scoring);
  const Value scaled = matmul(x.q, move_axis(repeat_heads(x.k, x.group), 2, 3)) * x.scale;
  const Value capped =
      scoring.softcap > 0 ? scoring.softcap * unary(scaled / scoring.softcap, UnaryKind::kTanh) : scaled;
  const Value biased = x.bias ? capped + x.bias : capped;
  const DType dtype = scoring.softmax_dtype == DType::kNone ? biased.dtype() : scoring.softmax_dtype;
  Value weights = cast(softmax_with_sink(cast(biased, dtype), scoring.sink), biased.dtype());
  if (scoring.zeroes_hidden) weights = ir::zero_hidden_rows(weights, biased);
  const auto narrow = [&](Value stage) { return cast(stage, q.dtype()); };
  return {narrow(scaled), narrow(capped), narrow(biased), narrow(weights),
          narrow(matmul(weights, repeat_heads(x.v, x.group)))};
}

Value attend(Value q, Value k, Value v, const Scoring& scoring) {
  if (scoring.softcap > 0 || scoring.sink || scoring.softmax_dtype != DType::kNone)
    return attend_in_stages(q, k, v, scoring).output;
  const AttentionOperands x(q, k, v, scoring);
  return cast(x.group == 1
                  ? attention(x.q, x.k, x.v, x.bias, x.scale, scoring.zeroes_hidden, scoring.zeroes_hidden)
                  : attend_in_groups(x, scoring.zeroes_hidden),
              q.dtype());
}

Value add_biases(Value a, Value b) {
  if (!a || !b) return a ? a : b;
  const bool is_double = a.dtype() == DType::kFloat64 || b.dtype() == DType::kFloat64;
  const DType dtype = is_double ? DType::kFloat64 : DType::kFloat32;
  return cast(a, dtype) + cast(b, dtype);
}

Value bias_unless(Value seen, double hidden) {
  return where(seen, seen.builder().scalar(0, DType::kFloat32), hidden);
}

Value rotate_pairs(Value x, Value cos, Value sin, bool interleaved) {
  require_float(x);
  const Size pairs = cos.extent(-1);
  const Size rest = x.extent(3) - 2 * pairs;
  x.builder().require_nonnegative(rest, "cannot turn {} pairs in a head of size {}", {pairs, x.extent(3)});
  const Value wide = widened(x);
  for (Value* factor : {&cos, &sin}) {
    require_rank(*factor, 3, "the cosines and sines");
    x.builder().require_equal(pairs, factor->extent(2), "there are {} cosines for {} sines");
    require_fits(*factor, {x.extent(0), x.extent(2), pairs}, "a table of angles");
    *factor = unsqueeze(cast(*factor, wide.dtype()), {1});
  }
  const Value a = interleaved ? slice(wide, 3, 0, pairs, 2) : slice(wide, 3, 0, pairs);
  const Value b = interleaved ? slice(wide, 3, 1, pairs, 2) : slice(wide, 3, pairs, pairs);
  Values parts{a * cos - b * sin, a * sin + b * cos};
  if (interleaved) {
    parts = {reshape(ir::concat({unsqueeze(parts[0], {4}), unsqueeze(parts[1], {4})}, 4),
                     join(extents(parts[0], 0, 3), {2 * pairs}))};
  }
  if (rest != 0) parts.push_back(slice(wide, 3, 2 * pairs, rest));
  return assume_shape(cast(concat(parts, 3), x.dtype()), x.shape());
}

Value angles_at(Value table, Value places) {
  require_rank(table, 2, "a table of angles");
  require_rank(places, 2, "the positions");
  return gather(table, checked_indices(places, table.extent(0), "a position"), 0);
}

}  // namespace ferrule::importing
