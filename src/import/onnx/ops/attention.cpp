#include "import/common/attention.h"
#include "import/common/formulas.h"
#include "import/onnx/element_types.h"
#include "import/onnx/ops/common.h"

namespace ferrule::onnx {
namespace {

Value with_own_heads(Node& n, Value x, std::string_view attribute) {
  if (x.rank() == 3) return split_heads(x, positive_integer(n, attribute));
  require_rank(x, 4, "the queries, keys and values");
  if (n.has(attribute)) {
    n.builder().require_equal(positive_integer(n, attribute), x.extent(1),
                              fmt::format("{} is {{}}, but the input has {{}} heads", attribute));
  }
  return x;
}

/// A mask that is shorter than the keys hides the rest.
Value mask_as_bias(Value mask, const Size& keys) {
  if (!mask) return {};
  ir::Builder& builder = mask.builder();
  const Value bias = mask.dtype() == DType::kBool ? bias_unless(mask)
                     : is_float(mask.dtype())     ? widened(mask)
                                                  : cast(mask, DType::kFloat32);
  if (bias.rank() == 0 || bias.extent(-1) == keys) return bias;
  const Shape none(bias.shape().size(), 0);
  Shape after = none;
  after.back() = keys - bias.extent(-1);
  builder.require_nonnegative(after.back(), "the mask covers {} keys, but there are only {}",
                              {bias.extent(-1), keys});
  return pad(bias, none, after, PadKind::kConstant, builder.scalar(kHiddenScore, bias.dtype()));
}

int64_t window_reach(Node& n, std::string_view name) {
  const int64_t reach = n.integer(name, -1);
  if (reach < -1) fail("{} cannot be {}", name, reach);
  return reach;
}

/// Hides the keys that lie outside each query's window, or past the `lengths` of the batch's rows.
Value position_bias(Node& n, Value q, const Size& past, const Size& keys, Value lengths) {
  ir::Builder& builder = n.builder();
  const Value key = positions(builder, keys, 3, 4);
  Value first = size_scalar(builder, past);
  Value seen;
  const auto restrict_to = [&](Value more) { seen = seen ? seen & more : more; };
  if (lengths) {
    lengths =
        with_trailing_axes(require_shape(as_int64(lengths, "the lengths"), {q.extent(0)}, "the lengths"), 4);
    first = lengths - size_scalar(builder, q.extent(2));
    restrict_to(key < lengths);
  }
  const Value query = first + positions(builder, q.extent(2), 2, 4);
  const int64_t left = window_reach(n, "left_window_size");
  const int64_t right = window_reach(n, "right_window_size");
  if (n.flag("is_causal")) restrict_to(key <= query);
  if (left >= 0) restrict_to(query - key <= size_scalar(builder, left));
  if (right >= 0) restrict_to(key - query <= size_scalar(builder, right));
  return seen ? bias_unless(seen) : Value();
}

/// kNone where the usual precision, which is never under float32, serves.
DType softmax_precision(Node& n, DType given) {
  if (!n.has("softmax_precision")) return DType::kNone;
  const DType dtype = to_dtype(n.integer("softmax_precision"));
  if (!is_float(dtype)) fail("softmax_precision cannot be {}", name_of(dtype));
  return dtype == given || (is_half(given) && dtype == DType::kFloat32) ? DType::kNone : dtype;
}

Values attention_op(Node& n) {
  const Value q = with_own_heads(n, n.input(0), "q_num_heads");
  const Value mask = n.optional_input(3);
  const Value past_keys = n.optional_input(4);
  const Value past_values = n.optional_input(5);
  const Value lengths = n.optional_input(6);
  if (!past_keys != !past_values) fail("past_key and past_value must be given together");
  if (past_keys && lengths) fail("nonpad_kv_seqlen cannot be given with past_key");
  const Value k = after_past(past_keys, with_own_heads(n, n.input(1), "kv_num_heads"));
  const Value v = after_past(past_values, with_own_heads(n, n.input(2), "kv_num_heads"));

  Scoring scoring;
  if (n.has("scale")) scoring.scale = n.real("scale");
  scoring.softcap = n.real("softcap", 0);
  scoring.softmax_dtype = softmax_precision(n, q.dtype());
  scoring.bias = add_biases(mask_as_bias(mask, k.extent(2)),
                            position_bias(n, q, past_keys ? past_keys.extent(2) : 0, k.extent(2), lengths));
  const bool may_see_nothing = mask || lengths || window_reach(n, "left_window_size") >= 0;
  const auto zero_if_blind = [&](Value x) {
    if (!may_see_nothing) return x;
    const Value bias = scoring.bias;
    return where(equals(bias.rank() > 0 ? reduce(ReduceKind::kMax, bias, {-1}) : bias, kHiddenScore), 0, x);
  };
  const auto finish = [&](Value y) {
    return n.input(0).rank() == 3 ? join_heads(zero_if_blind(y)) : zero_if_blind(y);
  };

  const int64_t mode = n.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3) fail("qk_matmul_output_mode cannot be {}", mode);
  if (!n.wants(3)) return {finish(attend(q, k, v, scoring)), k, v};
  const AttentionStages stages = attend_in_stages(q, k, v, scoring);
  const Value shown[] = {stages.scaled, stages.capped, stages.biased, zero_if_blind(stages.weights)};
  return {finish(stages.output), k, v, shown[mode]};
}

Value rotary_embedding_op(Node& n) {
  const Value given = n.input(0);
  n.ignore({"num_heads"});
  const Value x = given.rank() == 3 ? split_heads(given, positive_integer(n, "num_heads")) : given;
  require_rank(x, 4, "the input");
  const Value places = n.optional_input(3);
  const Value cos = places ? angles_at(n.input(1), places) : n.input(1);
  const Value sin = places ? angles_at(n.input(2), places) : n.input(2);
  const int64_t turned = n.integer("rotary_embedding_dim", 0);
  n.builder().require_equal(2 * cos.extent(-1), turned == 0 ? x.extent(3) : turned,
                            "the tables turn {} elements of each head, but must turn {}");
  const Value y = rotate_pairs(x, cos, sin, n.flag("interleaved"));
  return given.rank() == 3 ? assume_shape(join_heads(y), given.shape()) : y;
}

Value tensor_scatter(Node& n) {
  ir::Builder& builder = n.builder();
  const Value cache = n.input(0);
  const int axis = cache.axis(n.integer("axis", -2));
  if (axis == 0) fail("the axis cannot be that of the batch");
  require_rank(n.input(1), cache.rank(), "the update");
  const Size& capacity = cache.extent(axis);
  const Size length = n.input(1).extent(axis);
  builder.require_nonnegative(capacity - length, "the update has {} rows, but the cache only {}",
                              {length, capacity});
  Shape shape = cache.shape();
  shape[static_cast<size_t>(axis)] = length;
  const Value update = require_shape(n.input(1), shape, "the update");

  const bool wraps = n.choice<bool>("mode", {{"linear", false}, {"circular", true}});
  Value places = positions(builder, length, 1, 2);
  if (const Value starts = n.optional_input(2)) {
    require_shape(starts, {cache.extent(0)}, "write_indices");
    places = places + unsqueeze(as_int64(starts, "write_indices"), {1});
    places = wraps ? binary(BinaryKind::kMod, places, size_scalar(builder, max(capacity, 1)))
                   : checked_indices(places, capacity, "a place in the cache");
  }
  const auto as_rows = [&](Value x) {
    return reshape(x, {x.extent(0), product(extents(x, 1, axis)), x.extent(axis),
                       product(extents(x, axis + 1, x.rank()))});
  };
  return reshape(write_rows(as_rows(cache), as_rows(update), places), cache.shape());
}

constexpr Operator kAttentionRows[] = {
    {"Attention", 23, attention_op},
    {"RotaryEmbedding", 23, rotary_embedding_op},
    {"TensorScatter", 24, tensor_scatter},
};

}  // namespace

extern constexpr Family kAttentionFamily{"Attention", kAttentionRows};

}  // namespace ferrule::onnx
