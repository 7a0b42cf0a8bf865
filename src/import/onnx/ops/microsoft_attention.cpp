// ONNX Runtime's attention operators. Where their text is silent, they follow its CPU kernels.
#include "import/onnx/ops/microsoft_attention.h"
#include "import/common/attention.h"
#include "import/common/formulas.h"
#include "import/onnx/ops/common.h"
#include "ir/ops/matmul.h"

namespace ferrule::onnx {
namespace {

void refuse_flags(Node& n, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (n.flag(name)) unsupported("the option {} is not supported", name);
  }
}

void refuse_input(Node& n, size_t input, std::string_view name) {
  if (n.optional_input(input)) unsupported("the input {} is not supported", name);
}

/// Here a scale of 0 stands for the default.
Scoring scoring_with_scale(Node& n) {
  Scoring scoring;
  if (n.real("scale", 0) != 0) scoring.scale = n.real("scale");
  return scoring;
}

/// Which keys are not padding. A vector holds each row's end; if it is twice as long, then each row's start.
Value unpadded_keys(Value mask, const Size& batch, const Size& keys) {
  ir::Builder& builder = mask.builder();
  mask = as_int64(mask, "the mask");
  if (mask.rank() == 2) return unsqueeze(mask > 0, {1, 2});
  if (mask.rank() == 3) return unsqueeze(mask > 0, {1});
  if (mask.rank() != 1) unsupported("a mask of shape {} is not supported", to_string(mask.shape()));
  const Size& count = mask.extent(0);
  const Size has_starts = count == batch ? 0 : equal(count, 2 * batch);
  builder.require(either(either(equal(count, batch), has_starts), equal(count, 3 * batch + 2)),
                  "a mask of {} entries does not fit a batch of {}", {count, batch});
  const Value key = positions(builder, keys, 3, 4);
  const auto bounds = [&](const Size& first) { return with_trailing_axes(slice(mask, 0, first, batch), 4); };
  if (has_starts == 0) return key < bounds(0);
  return (key < bounds(0)) & (key >= bounds(has_starts * batch) * size_scalar(builder, has_starts));
}

/// `k` and `v` hold the past too, which is `past` long.
Value attend_with_padding(Node& n, Value q, Value k, Value v, const Size& past, Value mask, Value bias) {
  ir::Builder& builder = n.builder();
  const float padding_score = n.real("mask_filter_value", -10000);
  Value hidden = mask ? bias_unless(unpadded_keys(mask, q.extent(0), k.extent(2)), padding_score) : Value();
  if (n.flag("unidirectional") && q.extent(2) != 1) {
    // A single query sees every key, also where they come from another sequence.
    const Size reach = select(equal(q.extent(2), 1), k.extent(2), past);
    const Value seen = positions(builder, k.extent(2), 3, 4) <=
                       positions(builder, q.extent(2), 2, 4) + size_scalar(builder, reach);
    hidden = where(seen, hidden ? hidden : builder.scalar(0, DType::kFloat32),
                   std::numeric_limits<float>::lowest());
  }
  Scoring scoring = scoring_with_scale(n);
  scoring.bias = add_biases(hidden, bias);
  return join_heads(attend(q, k, v, scoring));
}

Values projecting_attention(Node& n) {
  require_rank(n.input(1), 2, "the weights");
  Value qkv = matmul(n.input(0), n.input(1));
  if (const Value bias = n.optional_input(2)) qkv = qkv + require_shape(bias, {qkv.extent(-1)}, "the bias");
  refuse_input(n, 6, "past_sequence_length");
  return attend_projected(n, qkv, n.optional_input(3), n.optional_input(4), n.optional_input(5));
}

/// MultiHeadAttention's queries, keys and values, from whichever of its layouts.
Values unpacked_heads(Node& n, int64_t heads) {
  const Value query = n.input(0);
  const auto part = [&](Value packed, int64_t count, int64_t which) {
    require_shape(packed, {packed.extent(0), packed.extent(1), heads, count, packed.extent(4)},
                  "a packed input");
    return move_axis(pick(packed, 3, which), 2, 1);
  };
  const auto own = [&](Value x) { return x.rank() == 4 ? x : split_heads(x, heads); };
  if (query.rank() == 5) {
    if (n.optional_input(1) || n.optional_input(2)) fail("a packed query comes with no key or value");
    return {part(query, 3, 0), part(query, 3, 1), part(query, 3, 2)};
  }
  const Value key = n.input(1);
  if (key.rank() != 5) return {split_heads(query, heads), own(key), own(n.input(2))};
  if (n.optional_input(2)) fail("a packed key comes with no value");
  return {split_heads(query, heads), part(key, 2, 0), part(key, 2, 1)};
}

Values multi_head_attention(Node& n) {
  const int64_t heads = positive_integer(n, "num_heads");
  Values qkv = unpacked_heads(n, heads);
  if (const Value bias = n.optional_input(3)) {
    require_shape(bias, {heads * (qkv[0].extent(3) + qkv[1].extent(3) + qkv[2].extent(3))}, "the bias");
    // Keys and values that come split into heads are those of an earlier call, and have their bias.
    if (n.optional_input(1) && n.input(1).rank() == 4) qkv.resize(1);
    Size start;
    for (Value& x : qkv) {
      const Size size = x.extent(3);
      // With the heads side by side, the sum joins the product that made them.
      x = split_heads(join_heads(x) + slice(bias, 0, start, heads * size), heads);
      start = start + heads * size;
    }
    if (qkv.size() == 1) qkv = {qkv[0], n.input(1), n.input(2)};
  }
  const Value past = n.optional_input(6);
  if (!past != !n.optional_input(7)) fail("past_key and past_value must be given together");
  refuse_input(n, 8, "past_sequence_length");
  refuse_input(n, 9, "cache_indirection");
  if (n.wants(3)) unsupported("the output qk is not supported");
  const Value k = after_past(past, qkv[1]);
  const Value v = after_past(n.optional_input(7), qkv[2]);
  return {attend_with_padding(n, qkv[0], k, v, past ? past.extent(2) : 0, n.optional_input(4),
                              n.optional_input(5)),
          k, v};
}

void refuse_rare_grouped_options(Node& n) {
  refuse_flags(n, {"sliding_window_cache", "kv_cache_bit_width"});
  for (const std::string_view name : {"k_quant_type", "v_quant_type"}) {
    if (n.has(name) && n.text(name) != "NONE") unsupported("the option {} is not supported", name);
  }
  size_t input = 12;
  for (const std::string_view name :
       {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"})
    refuse_input(n, input++, name);
  if (n.wants(3)) unsupported("the output output_qk is not supported");
  // These matter only to what was refused above.
  n.ignore({"qk_output", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"});
}

/// GroupQueryAttention's queries, keys and values, which may come packed in its first input.
Values grouped_heads(Node& n) {
  const int64_t heads = positive_integer(n, "num_heads");
  const int64_t shared = positive_integer(n, "kv_num_heads");
  if (!is_absent(n.optional_input(1)) || !is_absent(n.optional_input(2))) {
    const Value q = split_heads(n.input(0), heads);
    const Shape shape{q.extent(0), shared, q.extent(2), q.extent(3)};
    return {q, require_shape(split_heads(n.input(1), shared), shape, "the keys, split into heads,"),
            require_shape(split_heads(n.input(2), shared), shape, "the values, split into heads,")};
  }
  const Value all = split_heads(n.input(0), heads + 2 * shared);
  return {slice(all, 1, 0, heads), slice(all, 1, heads, shared), slice(all, 1, heads + shared, shared)};
}

/// A cache `capacity` long: each row's first `kept` [B, 1] entries of the past, then `x`, then zeros.
Value extended_cache(Value past, Value x, Value kept, const Size& capacity) {
  ir::Builder& builder = x.builder();
  const auto cache_of = [&](const Size& length) {
    return Shape{x.extent(0), x.extent(1), length, x.extent(3)};
  };
  Value cache = full(builder, cache_of(capacity), 0, x.dtype());
  if (past) {
    const Size length = past.extent(2);
    past = require_shape(past, cache_of(length), "the past");
    cache = pad(where(positions(builder, length, 2, 4) < with_trailing_axes(kept, 4), past, 0), {0, 0, 0, 0},
                {0, 0, capacity - length, 0});
  }
  return write_rows(cache, x, kept + positions(builder, x.extent(2), 1, 2));
}

/// Which of `count` keys each query sees. `places` is [B, S], and `ends` [B, 1].
Value grouped_keys_seen(Node& n, Value places, Value ends, const Size& count) {
  const Value key = positions(n.builder(), count, 3, 4);
  const Value query = unsqueeze(places, {1, 3});
  const int64_t window = n.integer("local_window_size", -1);
  if (window == 0 || window < -1) fail("local_window_size cannot be {}", window);
  const Value unpadded = key < with_trailing_axes(ends, 4);
  if (!n.flag("causal", true)) {
    if (window > 0) fail("local_window_size needs causal attention");
    return unpadded;
  }
  const Value earlier = unpadded & (key <= query);
  return window < 0 ? earlier : earlier & (query - key < window);
}

Values group_query_attention(Node& n) {
  ir::Builder& builder = n.builder();
  refuse_rare_grouped_options(n);
  Values qkv = grouped_heads(n);
  const Size batch = qkv[0].extent(0);
  const Size length = qkv[0].extent(2);
  const Value past = n.optional_input(3);
  if (!past != !n.optional_input(4)) fail("past_key and past_value must be given together");
  const Size past_length = past ? past.extent(2) : 0;
  // A cache of a fixed size bounds the total, so that memory can be set aside before the first call.
  ir::Range totals = kNotNegative;
  if (past_length.is_constant() && past_length != 0) totals.max = (past_length + length).range().max;
  const Size total =
      sizes_in(scalar_of(n.input(6), "total_sequence_length"), "total_sequence_length", totals).front();
  builder.require_nonnegative(total - length, "total_sequence_length is {}, but there are {} new tokens",
                              {total, length});
  builder.require_equal(product(n.input(5).shape()), batch, "seqlens_k has {} entries for a batch of {}");
  const Value ends = reshape(checked_indices(n.input(5), total, "an entry of seqlens_k"), {batch, 1}) + 1;

  // A first prompt starts every row, and may be padded at its end.
  const Value is_first = size_scalar(builder, equal(total, length), DType::kBool);
  const Value kept = checked_indices(where(is_first, 0, ends - size_scalar(builder, length)), past_length + 1,
                                     "the length of the past that seqlens_k implies");
  const Value steps = positions(builder, length, 1, 2);
  const Value places = kept + steps;
  const bool interleaved = n.flag("rotary_interleaved");
  if (n.flag("do_rotary")) {
    Value turns = places;
    if (const Value given = n.optional_input(9)) {
      turns = require_shape(as_int64(given, "position_ids"), {batch, length}, "position_ids");
      // A first prompt counts on from the first entry alone.
      const Value first = slice(reshape(turns, {batch * length}), 0, 0, builder.min(batch * length, 1));
      turns = where(is_first, reduce(ReduceKind::kSum, first, {0}) + steps, turns);
    }
    for (const size_t i : {0U, 1U})
      qkv[i] = rotate_pairs(qkv[i], angles_at(n.input(7), turns), angles_at(n.input(8), turns), interleaved);
  }
  const Size capacity = builder.max(total, past_length);
  const Value k = extended_cache(past, qkv[1], kept, capacity);
  const Value v = extended_cache(n.optional_input(4), qkv[2], kept, capacity);

  Scoring scoring = scoring_with_scale(n);
  scoring.softcap = n.real("softcap", 0);
  const Value seen = grouped_keys_seen(n, places, ends, total);
  scoring.bias = add_biases(bias_unless(seen), n.optional_input(10));
  scoring.sink = n.optional_input(11);
  if (n.integer("smooth_softmax", 0) == 1 && !scoring.sink)
    scoring.sink = full(builder, {qkv[0].extent(1)}, 0, DType::kFloat32);
  Value y = attend(qkv[0], slice(k, 2, 0, total), slice(v, 2, 0, total), scoring);
  // The window of a query in the padding may hold no key.
  if (n.integer("local_window_size", -1) > 0) y = where(reduce(ReduceKind::kMax, seen, {3}), y, 0);
  return {join_heads(y), k, v};
}

Value microsoft_rotary_embedding(Node& n) {
  ir::Builder& builder = n.builder();
  refuse_flags(n, {"is_packed_batching"});
  if (n.real("scale", 1) != 1) unsupported("the option scale is not supported");
  const Value given = n.input(0);
  const int64_t turned = n.integer("rotary_embedding_dim", 0);
  const Size covered = 2 * n.input(2).extent(-1);
  n.ignore({"num_heads"});
  Value x = given;
  if (given.rank() == 3) {
    x = split_heads(given, turned != 0 ? positive_integer(n, "num_heads")
                                       : divide_evenly(builder, given.extent(2), max(covered, 1),
                                                       "{} features do not make heads of size {}"));
  }
  require_rank(x, 4, "the input");
  builder.require_equal(covered, turned == 0 ? x.extent(3) : turned,
                        "the tables turn {} elements of each head, but must turn {}");
  Value places = as_int64(n.input(1), "position_ids");
  if (places.rank() < 2) places = scalar_of(places, "position_ids") + positions(builder, x.extent(2), 1, 2);
  const Value y =
      rotate_pairs(x, angles_at(n.input(2), places), angles_at(n.input(3), places), n.flag("interleaved"));
  return given.rank() == 3 ? assume_shape(join_heads(y), given.shape()) : y;
}

constexpr Operator kMicrosoftAttentionRows[] = {
    {"Attention", 1, projecting_attention},
    {"GroupQueryAttention", 1, group_query_attention},
    {"MultiHeadAttention", 1, multi_head_attention},
    {"RotaryEmbedding", 1, microsoft_rotary_embedding},
};

}  // namespace

Values attend_projected(Node& n, Value qkv, Value mask_index, Value past, Value attention_bias) {
  refuse_flags(n, {"do_rotary", "past_present_share_buffer"});
  n.ignore({"rotary_embedding_dim"});
  require_rank(qkv, 3, "the input");
  const int64_t heads = positive_integer(n, "num_heads");
  Shape widths = ir::to_shape(n.integers("qkv_hidden_sizes"));
  if (widths.empty())
    widths.assign(3, divide_evenly(n.builder(), qkv.extent(2), 3, "{} features do not make {} equal parts"));
  if (widths.size() != 3) fail("qkv_hidden_sizes has {} entries, but needs 3", widths.size());
  for (const Size& width : widths)
    n.builder().require_nonnegative(width, "a hidden size cannot be {}", {width});
  n.builder().require_equal(widths[0] + widths[1] + widths[2], qkv.extent(2),
                            "the hidden sizes add up to {}, but the weights give {}");
  const Value q = split_heads(slice(qkv, 2, 0, widths[0]), heads);
  Value k = split_heads(slice(qkv, 2, widths[0], widths[1]), heads);
  Value v = split_heads(slice(qkv, 2, widths[0] + widths[1], widths[2]), heads);
  const auto stacked = [&] { return ir::concat({unsqueeze(k, {0}), unsqueeze(v, {0})}, 0); };
  Value present;
  if (past) {
    require_rank(past, 5, "the past");
    n.builder().require_equal(past.extent(0), 2, "the past has {} parts, but must have {}");
    // In this form, a cache that is kept as state is appended to.
    present = ir::concat({past, stacked()}, 3);
    k = pick(present, 0, 0);
    v = pick(present, 0, 1);
  }
  const Value y = attend_with_padding(n, q, k, v, past ? past.extent(3) : 0, mask_index, attention_bias);
  if (!n.wants(1)) return {y};
  return {y, present ? present : stacked()};
}

extern constexpr Family kMicrosoftAttentionFamily{"ONNX Runtime's attention", kMicrosoftAttentionRows,
                                                  "com.microsoft"};

}  // namespace ferrule::onnx
