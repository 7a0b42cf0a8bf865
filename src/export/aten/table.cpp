#include "export/aten/table.h"

#include <algorithm>
#include <limits>

namespace ferrule::edge {
namespace {

void collect_tensors(const Given& given, Values& tensors) {
  if (const auto* tensor = std::get_if<Value>(&given.value)) tensors.push_back(*tensor);
  if (const auto* list = std::get_if<Given::List>(&given.value)) {
    for (const Given& element : *list) collect_tensors(element, tensors);
  }
}

}  // namespace

Values add_call(ir::Builder& builder, AtenCall call) {
  Values inputs;
  for (const Given& argument : call.arguments) collect_tensors(argument, inputs);
  for (const auto& keyword : call.keywords) collect_tensors(keyword.second, inputs);
  call.serial = builder.graph().value_count();
  return builder.add(std::make_shared<AtenCall>(std::move(call)), std::move(inputs));
}

Value Site::call(const ir::Type& type, std::string_view target, Given::List arguments,
                 GivenKeywords keywords) const {
  AtenCall call;
  call.target = target;
  call.arguments = std::move(arguments);
  call.keywords = std::move(keywords);
  call.types = {type};
  return add_call(builder_, std::move(call)).front();
}

Values Site::call_many(std::vector<ir::Type> types, std::string_view target, Given::List arguments) const {
  AtenCall call;
  call.target = target;
  call.arguments = std::move(arguments);
  call.types = std::move(types);
  call.gives_tuple = true;
  return add_call(builder_, std::move(call));
}

Values Site::through(DType dtype, const std::function<Value(Value)>& to,
                     const std::function<Value(Value)>& back) const {
  Values inputs = node_.inputs;
  for (Value& x : inputs) {
    if (x && x.dtype() == dtype) x = to(x);
  }
  Values outputs = builder_.add(node_.op, std::move(inputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node_.outputs[i].dtype() == dtype && outputs[i].dtype() != dtype) outputs[i] = back(outputs[i]);
  }
  return outputs;
}

Values Site::computed_as(DType dtype) const {
  const DType own = input(0).dtype();
  return through(
      own, [&](Value x) { return cast(x, dtype); }, [&](Value y) { return cast(y, own); });
}

const Row* find_row(std::string_view name, std::initializer_list<std::span<const Row>> families) {
  for (const std::span<const Row> rows : families) {
    if (const auto found = std::ranges::find(rows, name, &Row::op); found != rows.end()) return &*found;
  }
  return nullptr;
}

Value int64_scalar(ir::Builder& builder, int64_t value) {
  return builder.constant(ir::Tensor::from_integers({value}, {}));
}

bool may_be_empty(const Shape& shape) {
  return std::ranges::any_of(shape, [](const Size& extent) { return extent.range().min < 1; });
}

Value is_nan(const Site& site, Value x) {
  if (!is_float(x.dtype())) return site.builder().scalar(0, DType::kBool);
  return site.call({DType::kBool, x.shape()}, "aten::isnan", {x});
}

Value flipped(const Site& site, Value x, int axis) {
  return x.extent(axis) == 1 ? x : site.call(x.type(), "aten::flip", {x, Shape{axis}});
}

Value identity_of(ir::Builder& builder, ReduceKind max_or_min, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const bool is_max = max_or_min == ReduceKind::kMax;
  if (is_float(dtype)) return builder.scalar(is_max ? -kInfinity : kInfinity, dtype);
  if (dtype == DType::kBool) return builder.scalar(is_max ? 0 : 1, dtype);
  const ir::Range range =
      dtype == DType::kInt64 ? ir::Range() : ir::integer_range(dtype, 8 * static_cast<int>(size_of(dtype)));
  return cast(int64_scalar(builder, is_max ? range.min : range.max), dtype);
}

Value pad_or_crop(Value x, const Shape& before, const Shape& after, Value fill) {
  const ir::Builder& builder = x.builder();
  Shape added_before;
  Shape added_after;
  for (size_t axis = 0; axis < before.size(); ++axis) {
    added_before.push_back(builder.max(before[axis], 0));
    added_after.push_back(builder.max(after[axis], 0));
  }
  Value y = pad(x, added_before, added_after, PadKind::kConstant, fill);
  for (size_t axis = 0; axis < before.size(); ++axis) {
    y = slice(y, static_cast<int64_t>(axis), builder.max(-before[axis], 0),
              x.shape()[axis] + before[axis] + after[axis]);
  }
  return y;
}

Size padding_after(const ir::Window& window, const Size& extent, const Size& count) {
  return (count - 1) * window.stride + window.span() - extent - window.pad_before;
}

UncroppedAxis::UncroppedAxis(const ir::Window& window, const Size& input_extent)
    : filler(window.count ? max(input_extent, 1) - input_extent : Size(0)),
      whole((input_extent + filler - 1) * window.stride + window.span()) {}

Value tap_positions(ir::Builder& builder, const ir::Window& window, const Size& count) {
  return positions(builder, count, 0, 2) * window.stride + iota(builder, window.size) * window.dilation -
         size_scalar(builder, window.pad_before);
}

}  // namespace ferrule::edge
