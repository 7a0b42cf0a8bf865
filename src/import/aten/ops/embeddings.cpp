#include <limits>

#include "import/aten/ops/places.h"
#include "ir/ops/transforms.h"

namespace ferrule::aten {
namespace {

Value embedded_rows(Call& c, Value indices) {
  // These shape only the gradient.
  c.ignore({"padding_idx", "scale_grad_by_freq", "sparse"});
  require_rank(c.tensor("weight"), 2, "the weight");
  return gather(c.tensor("weight"), from_start(indices), 0);
}

Item embedding(Call& c) { return embedded_rows(c, c.tensor("indices")); }

/// For each of `count` indices, the number of the last offset that is not past it.
Value bag_numbers(Value offsets, const Size& count) {
  ir::Builder& builder = offsets.builder();
  const Value starts =
      scatter(full(builder, {count + 1}, 0, DType::kInt64), full(builder, offsets.shape(), 1, DType::kInt64),
              {from_start(offsets)}, ScatterKind::kAdd);
  return from_start(accumulate(ReduceKind::kSum, slice(starts, 0, 0, count), 0) - 1);
}

Value is_padding_index(Call& c, Value indices) {
  const int64_t padding = c.integer("padding_idx", -1);
  // Only the public operator counts from the end. For the others, a negative number means none.
  const bool wraps =
      c.has("padding_idx") && padding < 0 && c.schema().target.starts_with("aten::embedding_bag");
  return equals(indices, size_scalar(c.builder(), wraps ? c.tensor("weight").extent(0) + padding : padding));
}

/// The bags, and then what torch keeps for the gradient: each index's bag, each bag's size, and for a maximum
/// the rows that it came from.
Item embedding_bag(Call& c) {
  enum Mode : uint8_t { kSum, kMean, kMax };
  ir::Builder& builder = c.builder();
  const int64_t mode = c.integer("mode");
  if (mode < kSum || mode > kMax) fail("there is no mode {}", mode);
  const Value indices = as_flat(as_int64(c.tensor("indices"), "the indices"));
  const Value offsets = c.tensor("offsets");
  require_rank(offsets, 1, "the offsets");
  Value rows = widened(embedded_rows(c, indices));
  if (c.has("per_sample_weights")) {
    const Value weights =
        require_shape(as_flat(c.tensor("per_sample_weights")), indices.shape(), "the weights");
    rows = rows * unsqueeze(widened(weights), {1});
  }

  // One further bag takes what belongs to none.
  const Size bags = offsets.extent(0) - (c.flag("include_last_offset") ? 1 : 0);
  const Value numbers = bag_numbers(offsets, indices.extent(0));
  const Value places = where(is_padding_index(c, indices), size_scalar(builder, bags), numbers);
  const auto for_each_bag = [&](Value x, double start, ScatterKind kind) {
    return scatter(full(builder, replacing_axis(x, 0, {bags + 1}), start, x.dtype()), x, {places}, kind);
  };
  const Value sizes = for_each_bag(full(builder, indices.shape(), 1, DType::kInt64), 0, ScatterKind::kAdd);
  const Value size_column = cast(unsqueeze(sizes, {1}), rows.dtype());
  Value y = mode == kMax ? for_each_bag(rows, -std::numeric_limits<double>::infinity(), ScatterKind::kMax)
                         : for_each_bag(rows, 0, ScatterKind::kAdd);
  Value sources = sizes;
  if (mode == kMax) {
    sources = for_each_bag(where(equals(rows, gather(y, places, 0)), unsqueeze(indices, {1}), 0), 0,
                           ScatterKind::kMax);
    y = where(size_column > 0, y, 0);
  }
  if (mode == kMean) y = y / maximum(size_column, 1);
  return Values{cast(slice(y, 0, 0, bags), c.tensor("weight").dtype()), numbers, slice(sizes, 0, 0, bags),
                slice(sources, 0, 0, bags)};
}

Item one_hot(Call& c) {
  ir::Builder& builder = c.builder();
  const Value x = from_start(c.tensor("self"));
  Size classes = c.size("num_classes");
  if (classes == -1)
    classes = to_sizes(reduce(ReduceKind::kMax, maximum(as_flat(x), 0), {0}), kNotNegative)[0] + 1;
  const Value numbers = iota(builder, classes);
  // Looking a class up changes nothing, but fails for one that is out of range.
  return cast(equals(unsqueeze(gather(numbers, x, 0), {-1}), numbers), DType::kInt64);
}

constexpr Row kEmbeddingRows[] = {
    {"aten::embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, "
     "bool sparse=False)",
     embedding},
    {"aten::embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int "
     "mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False)",
     embedding_bag},
    {"aten::embedding_bag.padding_idx(Tensor weight, Tensor indices, Tensor offsets, bool "
     "scale_grad_by_freq, int mode, bool sparse, Tensor? per_sample_weights, bool include_last_offset, int? "
     "padding_idx)",
     embedding_bag},
    {"aten::_embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int "
     "mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False, int "
     "padding_idx=-1)",
     embedding_bag},
    {"aten::_embedding_bag_forward_only(Tensor weight, Tensor indices, Tensor offsets, bool "
     "scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool "
     "include_last_offset=False, int padding_idx=-1)",
     embedding_bag},
    {"aten::one_hot(Tensor self, int num_classes=-1)", one_hot},
};

}  // namespace

extern constexpr Family kEmbeddingFamily{"Embeddings", kEmbeddingRows};

}  // namespace ferrule::aten
