#include "ir/ops/sizes.h"

#include <algorithm>

#include "ir/ops.h"

namespace ferrule::ir {

std::string Constant::attributes() const {
  std::string text;
  if (tensor.count() > 8) return text;
  for (const double value : tensor.reals()) text += fmt::format("{}{:g}", text.empty() ? "" : " ", value);
  return text;
}

std::vector<Type> Constant::infer(const Values& /*inputs*/, Builder& /*builder*/) const {
  return {{tensor.dtype(), to_shape(tensor.shape())}};
}

std::vector<Type> Sizes::infer(const Values& /*inputs*/, Builder& /*builder*/) const { return {type}; }

std::string ReadSize::attributes() const {
  return fmt::format("{}..{}", dimension.range().min, dimension.range().max);
}

std::vector<Type> ReadSize::infer(const Values& inputs, Builder& /*builder*/) const {
  if (inputs[0].dtype() != DType::kInt64 || product(inputs[0].shape()) != 1) {
    fail("a size must be one int64, not {}", inputs[0].type().to_string());
  }
  return {{DType::kInt64, {0}}};
}

std::vector<Type> Iota::infer(const Values& /*inputs*/, Builder& builder) const {
  builder.require_nonnegative(count, "a range cannot have {} elements", {count});
  return {{DType::kInt64, {count}}};
}

Value iota(Builder& builder, const Size& count) {
  Iota op;
  op.count = count;
  return builder.add_one(std::move(op), {});
}

Value sizes_tensor(Builder& builder, const Shape& elements, const std::vector<int64_t>& shape, DType dtype) {
  if (const auto values = constant_extents(elements))
    return builder.constant(Tensor::from_integers(*values, shape, dtype));
  if (is_float(dtype)) return cast(sizes_tensor(builder, elements, shape), dtype);
  if (std::ssize(elements) > kMaxKnownSizes) {
    const auto middle = elements.begin() + kMaxKnownSizes;
    const Values parts{sizes_tensor(builder, {elements.begin(), middle}, {kMaxKnownSizes}, dtype),
                       sizes_tensor(builder, {middle, elements.end()}, {elements.end() - middle}, dtype)};
    return reshape(concat(parts, 0), to_shape(shape));
  }
  Sizes op;
  op.elements = elements;
  op.type = {dtype, to_shape(shape)};
  return builder.add_one(std::move(op), {});
}

Value size_scalar(Builder& builder, const Size& size, DType dtype) {
  return sizes_tensor(builder, {size}, {}, dtype);
}

Value shape_of(Value x) { return sizes_tensor(x.builder(), x.shape(), {x.rank()}); }

std::optional<Shape> known_sizes(Value x) {
  if (const auto* sizes = x.made_by<Sizes>()) return sizes->elements;
  const Tensor* tensor = x.constant();
  if (tensor == nullptr || is_float(x.dtype()) || tensor->count() > kMaxKnownSizes) return std::nullopt;
  return to_shape(tensor->integers());
}

Shape to_sizes(Value x, Range range) {
  constexpr int64_t kMostSizes = 1 << 16;
  if (is_float(x.dtype())) fail("expected integers, not {}", x.type().to_string());
  const Size count = product(x.shape());
  if (!count.is_constant()) {
    unsupported("the number of sizes in {} is known only at run time: fix it with --shape or --const",
                x.type().to_string());
  }
  if (count.constant() > kMostSizes) fail("{} are too many sizes", count);
  if (x.constant() != nullptr) return to_shape(x.constant()->integers());
  if (auto known = known_sizes(x)) return *known;

  Builder& builder = x.builder();
  if (x.dtype() == DType::kBool) range = {std::max<int64_t>(range.min, 0), std::min<int64_t>(range.max, 1)};
  const Value flat = reshape(cast(x, DType::kInt64), {count});
  Shape sizes;
  for (int64_t i = 0; i < count.constant(); ++i) {
    ReadSize read;
    read.dimension = builder.graph().new_dimension(
        builder.origin() ? fmt::format("{}.{}", builder.origin()->name, i) : "", range);
    sizes.push_back(builder.add_one(std::move(read), {slice(flat, 0, i, 1)}).made_by<ReadSize>()->dimension);
  }
  return sizes;
}

std::optional<double> uniform_value(Value x) {
  // Rules ask this of weights too, and must not pay for reading them.
  constexpr int64_t kMostElements = 4096;
  if (x.constant() == nullptr) return std::nullopt;
  const Tensor stored = x.constant()->compact();
  if (stored.count() == 0 || stored.count() > kMostElements) return std::nullopt;
  const std::vector<double> values = stored.reals();
  if (std::ranges::all_of(values, [&](double value) { return value == values.front(); }))
    return values.front();
  return std::nullopt;
}

}  // namespace ferrule::ir
