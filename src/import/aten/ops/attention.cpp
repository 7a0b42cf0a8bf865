#include "import/common/attention.h"

#include "import/aten/operators.h"
#include "import/common/formulas.h"
#include "ir/ops/matmul.h"
#include "ir/ops/norms.h"
#include "ir/ops/reduce.h"

namespace ferrule::aten {
namespace {

/// What `x` [B, H, T, D] was before each head was repeated beside itself. Absent if it was not made so.
Value before_repeating_heads(Value x) {
  const Value copies = x.made_by<ir::Reshape>() != nullptr ? x.node()->input(0) : Value();
  if (copies.made_by<ir::Broadcast>() == nullptr || copies.rank() != 5) return {};
  const Value once = copies.node()->input(0);
  const Size& heads = copies.extent(1);
  const Shape rest = extents(x, 2, 4);
  if (copies.shape() != join({x.extent(0), heads, copies.extent(2)}, rest) ||
      once.shape() != join({x.extent(0), heads, 1}, rest) || x.extent(1) != heads * copies.extent(2))
    return {};
  return squeeze(once, {2});
}

/// The arguments of scaled dot-product attention, with exactly one axis before the heads.
class DotProductAttention {
 public:
  DotProductAttention(Call& c, bool shares_heads) {
    if (c.real("dropout_p") != 0)
      unsupported("dropout_p must be 0: call eval() on the module before exporting it");
    for (const std::string_view name : {"query", "key", "value"}) {
      const Value x = c.tensor(name);
      require_least_rank(x, shares_heads ? 3 : 2, name);
      Shape own = extents(x, 0, x.rank() - 2);
      if (shares_heads && name != "query") own.back() = 1;
      leading_ = broadcast_shapes(c.builder(), leading_, own);
    }
    const Size heads = leading_.empty() ? 1 : leading_.back();
    q = arranged(c.tensor("query"), heads);
    k = arranged(c.tensor("key"), shares_heads ? c.tensor("key").extent(-3) : heads);
    v = arranged(c.tensor("value"), shares_heads ? c.tensor("value").extent(-3) : heads);
    // Repeating the heads of a cache would copy all of it in each call.
    if (k.extent(2) != q.extent(2)) {
      const Value keys = before_repeating_heads(k);
      const Value values = before_repeating_heads(v);
      if (keys && values && keys.extent(1) == values.extent(1)) {
        k = keys;
        v = values;
      }
    }
    if (k.extent(1) != v.extent(1)) {
      for (Value* x : {&k, &v})
        *x = repeat_heads(
            *x, divide_evenly(c.builder(), heads, max(x->extent(1), 1), "{} heads cannot share {}"));
    }
    if (c.has("scale")) {
      const Number scale = c.number("scale");
      scoring.scale = static_cast<float>(scale.known().value_or(1));
      if (!scale.known()) q = q * scale.as_tensor(c.builder(), q.dtype());
    }
    read_masks(c);
  }

  /// A result, with the leading axes that the arguments had.
  Value restored(Value y) const { return reshape(y, join(leading_, extents(y, 2, y.rank()))); }

  Value q, k, v;
  Scoring scoring;

 private:
  Value arranged(Value x, const Size& heads) const {
    const Shape batch(leading_.begin(), leading_.end() - (leading_.empty() ? 0 : 1));
    const Shape rest{heads, x.extent(-2), x.extent(-1)};
    return reshape(broadcast(x, join(batch.empty() ? Shape{1} : batch, rest)), join({product(batch)}, rest));
  }

  void read_masks(Call& c) {
    if (Value mask = c.optional_tensor("attn_mask")) {
      if (mask.dtype() == DType::kBool) mask = bias_unless(mask);
      if (leading_.size() > 2) {
        mask = unsqueeze(mask, axis_range(0, 3 - mask.rank()));
        mask = arranged(mask, mask.extent(-3));
      }
      scoring.bias = mask;
      scoring.zeroes_hidden = true;
    }
    if (c.flag("is_causal")) {
      const Value is_past =
          positions(c.builder(), k.extent(2), 1, 2) <= positions(c.builder(), q.extent(2), 0, 2);
      scoring.bias = add_biases(scoring.bias, bias_unless(is_past));
    }
  }

  Shape leading_;
};

Item scaled_dot_product_attention(Call& c) {
  const DotProductAttention x(c, c.flag("enable_gqa"));
  return x.restored(attend(x.q, x.k, x.v, x.scoring));
}

Item attention_with_weights(Call& c) {
  const DotProductAttention x(c, c.flag("enable_gqa"));
  return Values{x.restored(attend(x.q, x.k, x.v, x.scoring)),
                x.restored(attend_in_stages(x.q, x.k, x.v, x.scoring).weights)};
}

/// The second result is the logarithm of each softmax's divisor, or 0 where a query sees no key.
Item flash_attention(Call& c) {
  const DotProductAttention x(c, /*shares_heads=*/true);
  const Value scores = attend_in_stages(widened(x.q), widened(x.k), x.v, x.scoring).biased;
  const Value most = reduce(ReduceKind::kMax, scores, {3});
  const Value logarithm =
      where(equals(most, kHiddenScore), 0, most + log(reduce(ReduceKind::kSum, exp(scores - most), {3})));
  return Values{x.restored(attend(x.q, x.k, x.v, x.scoring)), x.restored(squeeze(logarithm, {3}))};
}

Value dense(Value x, Value weight, Value bias) { return matmul(x, transpose(weight, {1, 0})) + bias; }

/// nn.MultiheadAttention's fast path, on [batch, length, features].
struct MultiHead {
  MultiHead(Call& c, const Values& inputs, int64_t heads) {
    if (heads < 1) fail("there cannot be {} heads", heads);
    const Size features = c.size("embed_dim");
    const Value weight = require_shape(c.tensor("qkv_weight"), {3 * features, features}, "qkv_weight");
    const Value bias = require_shape(c.tensor("qkv_bias"), {3 * features}, "qkv_bias");
    Values qkv;
    for (const Value x : inputs) {
      const Size first = std::ssize(qkv) * features;
      qkv.push_back(
          split_heads(dense(x, slice(weight, 0, first, features), slice(bias, 0, first, features)), heads));
    }
    Scoring scoring;
    // Here a mask marks what is hidden. One of this type has a row for each sequence.
    constexpr int64_t kKeyPadding = 1;
    const bool is_padding = c.integer("mask_type", 0) == kKeyPadding;
    if (const Value mask = c.optional_tensor("mask"))
      scoring.bias =
          bias_unless(~cast(is_padding && mask.rank() == 2 ? unsqueeze(mask, {1, 2}) : mask, DType::kBool));
    output = dense(join_heads(attend(qkv[0], qkv[1], qkv[2], scoring)), c.tensor("proj_weight"),
                   c.tensor("proj_bias"));
    weights = attend_in_stages(qkv[0], qkv[1], qkv[2], scoring).weights;
  }

  Value output;
  Value weights;
};

Item native_multi_head_attention(Call& c) {
  const MultiHead layer(c, {c.tensor("query"), c.tensor("key"), c.tensor("value")}, c.integer("num_head"));
  const Value weights = c.flag("average_attn_weights")
                            ? reduce(ReduceKind::kMean, layer.weights, {1}, /*keep_axes=*/false)
                            : layer.weights;
  return Values{layer.output, c.flag("need_weights") ? weights : Value()};
}

Item transformer_encoder_layer(Call& c) {
  const auto residual = [&](Value x, int which, const auto& branch) {
    const auto norm = [&](Value y) {
      return normalize(y, -1, static_cast<float>(c.real("eps"))) *
                 c.tensor(fmt::format("norm_weight_{}", which)) +
             c.tensor(fmt::format("norm_bias_{}", which));
    };
    return c.flag("norm_first") ? x + branch(norm(x)) : norm(x + branch(x));
  };
  const Value mixed = residual(c.tensor("src"), 1, [&](Value x) {
    return MultiHead(c, {x, x, x}, c.integer("num_heads")).output;
  });
  return residual(mixed, 2, [&](Value x) {
    const Value hidden = dense(x, c.tensor("ffn_weight_1"), c.tensor("ffn_bias_1"));
    return dense(unary(hidden, c.flag("use_gelu") ? UnaryKind::kGelu : UnaryKind::kRelu),
                 c.tensor("ffn_weight_2"), c.tensor("ffn_bias_2"));
  });
}

constexpr Row kRows[] = {
    {"aten::scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, "
     "float dropout_p=0., bool is_causal=False, *, float? scale=None, bool enable_gqa=False)",
     scaled_dot_product_attention},
    {"aten::_scaled_dot_product_attention_math(Tensor query, Tensor key, Tensor value, Tensor? "
     "attn_mask=None, float dropout_p=0., bool is_causal=False, Tensor? dropout_mask=None, *, float? "
     "scale=None, bool enable_gqa=False)",
     attention_with_weights},
    {"aten::_scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, float "
     "dropout_p=0., bool is_causal=False, *, Tensor? attn_mask=None, float? scale=None)",
     flash_attention},
    {"aten::_native_multi_head_attention(Tensor query, Tensor key, Tensor value, int embed_dim, int "
     "num_head, Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, Tensor? mask=None, "
     "bool need_weights=True, bool average_attn_weights=True, int? mask_type=None)",
     native_multi_head_attention},
    {"aten::_transformer_encoder_layer_fwd(Tensor src, int embed_dim, int num_heads, Tensor qkv_weight, "
     "Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, bool use_gelu, bool norm_first, float eps, "
     "Tensor norm_weight_1, Tensor norm_bias_1, Tensor norm_weight_2, Tensor norm_bias_2, Tensor "
     "ffn_weight_1, Tensor ffn_bias_1, Tensor ffn_weight_2, Tensor ffn_bias_2, Tensor? mask=None, int? "
     "mask_type=None)",
     transformer_encoder_layer},
};

}  // namespace

extern constexpr Family kAttentionFamily{"Attention", kRows};

}  // namespace ferrule::aten
