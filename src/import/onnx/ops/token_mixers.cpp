// The layers that language models use beside softmax attention.
#include "import/common/attention.h"
#include "import/common/formulas.h"
#include "import/onnx/ops/common.h"
#include "ir/ops/matmul.h"
#include "ir/ops/windows.h"

namespace ferrule::onnx {
namespace {

Value grouped_matmul(Node& n) {
  const Value x = n.input(0);
  require_rank(x, 2, "the input");
  require_rank(n.input(1), 3, "the weights");
  require_rank(n.input(2), 2, "group_indices");
  const Value weights = n.flag("transB") ? move_axis(n.input(1), 1, 2) : n.input(1);
  n.builder().require_equal(x.extent(1), weights.extent(1),
                            "the input has {} features, but the weights expect {}");
  const Shape choices{x.extent(0), n.input(2).extent(1)};
  const Value groups = checked_indices(require_shape(n.input(2), choices, "group_indices"), weights.extent(0),
                                       "a group's index");
  const Value bias = n.optional_input(3);
  if (bias) require_shape(bias, {weights.extent(0), weights.extent(2)}, "the bias");
  return stack_computed(n.builder(), {x.dtype(), join(choices, {weights.extent(2)})}, [&](Value token) {
    const Value chosen = gather(groups, token, 0);
    const Value y = matmul(gather(x, token, 0), gather(weights, chosen, 0));
    return bias ? y + gather(bias, chosen, 0) : y;
  });
}

Values causal_conv_with_state(Node& n) {
  const Value x = n.input(0);
  require_rank(x, 3, "the input");
  require_rank(n.input(1), 3, "the weights");
  require_shape(n.input(1), {x.extent(1), 1, n.input(1).extent(2)}, "the weights");
  const std::optional<Integers> fixed = constant_extents(n.input(1).shape());
  if (!fixed) unsupported("the weights' shape must be known when compiling: fix it with --shape");
  if (fixed->back() < 1) fail("the kernel is empty");
  ir::Conv depthwise;
  depthwise.groups = std::max<int64_t>(fixed->front(), 1);
  depthwise.windows = {{fixed->back(), 1, n.integer("dilation", 1), 0, 0}};
  const ir::Window& window = depthwise.windows.front();
  if (window.dilation < 1 || window.span() == kInt64Max) fail("the dilation cannot be {}", window.dilation);
  if (window.size == 1) depthwise.windows.front().dilation = 1;

  const Shape state{x.extent(0), x.extent(1), window.span() - 1};
  const Value past = n.optional_input(3);
  const Value history = ir::concat(
      {past ? require_shape(past, state, "past_state") : full(n.builder(), state, 0, x.dtype()), x}, 2);
  const auto activation = n.choice<UnaryKind>(
      "activation",
      {{"none", UnaryKind::kIdentity}, {"silu", UnaryKind::kSilu}, {"swish", UnaryKind::kSilu}});
  // An empty input still needs one whole window.
  const Size& length = x.extent(2);
  depthwise.windows.front().pad_after = equal(length, 0);
  const Value y = unary(conv(history, n.input(1), n.optional_input(2), depthwise), activation);
  return {slice(y, 2, 0, length), slice(history, 2, length, state[2])};
}

/// LinearAttention's inputs as float32 [B, state heads, T, more...]. Those that its rule lacks are absent.
struct LinearOperands {
  explicit LinearOperands(Node& n) {
    const int64_t query_heads = positive_integer(n, "q_num_heads");
    const int64_t key_heads = positive_integer(n, "kv_num_heads");
    const bool own_value_heads = n.integer("v_num_heads", 0) != 0;
    const int64_t heads = own_value_heads ? positive_integer(n, "v_num_heads") : key_heads;
    if (own_value_heads ? query_heads != key_heads || heads % key_heads != 0 : query_heads % key_heads != 0)
      fail("{} heads of queries, {} of keys and {} of values do not fit together", query_heads, key_heads,
           heads);
    require_rank(n.input(0), 3, "the query");
    const auto read = [&](size_t input, const Size& count) {
      require_float(n.input(input));
      const Shape shape = join(extents(n.input(0), 0, 2), {n.input(input).extent(-1)});
      return split_heads(cast(require_shape(n.input(input), shape, "a sequence"), DType::kFloat32), count);
    };
    k = repeat_heads(read(1, key_heads), heads / key_heads);
    v = read(2, heads);
    q = repeat_heads(read(0, query_heads), heads / key_heads);
    n.builder().require_equal(q.extent(3), k.extent(3), "queries have size {}, but keys {}");
    q = move_axis(reshape(q, {q.extent(0), heads, query_heads / key_heads, q.extent(2), q.extent(3)}), 3, 2);

    using Rule = std::pair<bool, bool>;
    const auto [is_gated, is_delta] = n.choice<Rule>("update_rule", {{"gated_delta", {true, true}},
                                                                     {"gated", {true, false}},
                                                                     {"delta", {false, true}},
                                                                     {"linear", {false, false}}});
    if (is_gated == !n.optional_input(4)) fail("decay must be given for the gated rules, and for no other");
    if (is_delta == !n.optional_input(5)) fail("beta must be given for the delta rules, and for no other");
    if (is_gated) {
      decay = exp(read(4, heads));
      require_fits(decay, k.shape(), "decay");
    }
    if (is_delta) {
      beta = read(5, n.input(5).extent(-1));
      require_fits(beta, join(extents(k, 0, 3), {1}), "beta");
    }
  }

  Value q, k, v, decay, beta;
};

Values linear_attention(Node& n) {
  ir::Builder& builder = n.builder();
  n.ignore({"chunk_size"});
  const LinearOperands x(n);
  const Size& length = x.k.extent(2);
  const Shape state_shape = join(extents(x.k, 0, 2), {x.k.extent(3), x.v.extent(3)});
  const Value past = n.optional_input(3);
  const auto zeros = [&](const Shape& shape) { return full(builder, shape, 0, DType::kFloat32); };
  Values initial{
      past ? cast(require_shape(past, state_shape, "past_state"), DType::kFloat32) : zeros(state_shape),
      zeros({length, x.q.extent(0), x.q.extent(1), x.q.extent(3), x.v.extent(3)})};
  if (n.wants(2)) initial.push_back(zeros(join({length}, state_shape)));

  const Values last = carry_through(length, initial, [&](Value time, const Values& carried) {
    const auto row = [&](Value sequence) { return unsqueeze(gather(sequence, time, 2), {2}); };
    const auto column = [&](Value sequence) { return unsqueeze(gather(sequence, time, 2), {3}); };
    Value state = x.decay ? carried[0] * column(x.decay) : carried[0];
    const Value written = x.beta ? row(x.beta) * (row(x.v) - matmul(row(x.k), state)) : row(x.v);
    state = assume_shape(state + column(x.k) * written, state_shape);
    Values next{state, scatter(carried[1], matmul(gather(x.q, time, 2), state), {time})};
    if (n.wants(2)) next.push_back(scatter(carried[2], state, {time}));
    return next;
  });

  const float scale = n.real("scale", 0);
  Value y = move_axis(last[1], 0, 1);
  y = scale != 0 ? y * scale : y / sqrt(size_scalar(builder, x.k.extent(3), DType::kFloat32));
  const DType state_dtype = (past ? past : n.input(0)).dtype();
  return {cast(reshape(y, join(extents(y, 0, 2), {product(extents(y, 2, 5))})), n.input(0).dtype()),
          cast(last[0], state_dtype), n.wants(2) ? cast(move_axis(last[2], 0, 1), state_dtype) : Value()};
}

constexpr Operator kTokenMixersRows[] = {
    {"CausalConvWithState", 27, causal_conv_with_state},
    {"GroupedMatMul", 29, grouped_matmul},
    {"LinearAttention", 27, linear_attention},
};

}  // namespace

extern constexpr Family kTokenMixersFamily{"Layers of language models", kTokenMixersRows};

}  // namespace ferrule::onnx
