// Where values go, and in which order.
#include <algorithm>

#include "backends/cpu/compile/lowering.h"
#include "backends/cpu/compile/product.h"
#include "backends/cpu/run/panels.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

/// A view of no buffer, to ask what a layout would allow.
View imagine(const Shape& shape, const Order& order) {
  return {0, DType::kNone, 0, shape, dense_strides(shape, order)};
}

Type panels_of(const Shape& matrices) {
  return {DType::kFloat32,
          {matrices.front(), ceil_div(matrices.back(), Size(kPanelWidth)),
           product({matrices.begin() + 1, matrices.end() - 1}), kPanelWidth}};
}

}  // namespace

bool wants_channels_last(const Node& user, Value value) {
  const auto* product = user.as<Product>();
  return user.input(0).is(value) &&
         (user.as<Conv>() != nullptr || user.as<Pool>() != nullptr || user.as<ProductChain>() != nullptr ||
          (product != nullptr && product->conv));
}

Layout Layout::any(Order order) {
  return {std::move(order), [](const View&) { return true; }};
}

Layout Layout::dense(int rank) { return {row_major(static_cast<size_t>(rank)), &View::is_dense}; }

Layout Layout::with_unit(Order order, int axis) {
  std::erase(order, axis);
  order.push_back(axis);
  return {std::move(order), [axis](const View& view) { return view.is_unit(axis); }};
}

Layout like(Order order, const Shape& shape) {
  // Up to here a slow step costs less than one more.
  constexpr int64_t kFewElements = 256;
  const auto inner = std::find_if(order.rbegin(), order.rend(),
                                  [&](int axis) { return shape[static_cast<size_t>(axis)] != 1; });
  if (inner == order.rend() || product(shape).typical() <= kFewElements) return Layout::any(std::move(order));
  const int axis = *inner;
  return {std::move(order), [axis](const View& view) { return view.is_unit(axis); }};
}

View Lowering::store(Value constant, const Layout& layout) {
  const Tensor& tensor = *constant.constant();
  const Tensor compact = tensor.compact();
  const bool stays_compact =
      layout.accepts(imagine(to_shape(compact.shape()), layout.order).broadcast(constant.shape()));
  return plan_.store(stays_compact ? compact : tensor, layout.order).broadcast(constant.shape());
}

View Lowering::read(Value value) {
  if (!value) return {};
  View& view = views_[value.id()];
  if (!view.is_present()) view = store(value, Layout::any(row_major(value.shape().size())));
  return view;
}

View Lowering::read(Value value, const Layout& layout) {
  if (!value) return {};
  if (value.constant() != nullptr) return store(value, layout);
  if (layout.accepts(views_[value.id()])) return views_[value.id()];
  for (auto [copy, end] = copies_.equal_range(value.id()); copy != end; ++copy) {
    if (layout.accepts(copy->second)) return copy->second;
  }
  View better = plan_.allocate(value.type(), layout.order);
  copy(views_[value.id()], better);
  copies_.emplace(value.id(), better);
  return better;
}

View Lowering::write(Value value, const Layout& layout) {
  const std::optional<View> wanted = destination(value, layout.order);
  if (wanted && layout.accepts(*wanted)) return views_[value.id()] = *wanted;
  mark_owner(value);
  return views_[value.id()] = plan_.allocate(value.type(), layout.order);
}

std::optional<View> Lowering::destination(Value value, const Order& order) {
  constexpr int kDeepestSearch = 32;
  if (const auto place = places_.find(value.id()); place != places_.end()) return place->second;
  std::optional<View> found;
  ++search_depth_;
  for (const Node* user : users_[value.id()]) {
    if (!found && search_depth_ < kDeepestSearch) found = destination_through(*user, value, order);
  }
  --search_depth_;
  return found;
}

std::optional<View> Lowering::destination_through(const Node& user, Value value, const Order& order) {
  if (const auto* transpose = user.as<Transpose>()) {
    const Order back = inverse(transpose->order);
    const std::optional<View> found = destination(user.output(), permuted(back, order));
    return found ? std::optional(found->transposed(back)) : std::nullopt;
  }
  if (user.as<Reshape>() != nullptr && is_bound(user.output().shape())) {
    const std::optional<View> reshaped = imagine(value.shape(), order).reshaped(user.output().shape());
    const std::optional<View> found =
        destination(user.output(), reshaped ? reshaped->order() : row_major(user.output().shape().size()));
    std::optional<View> back = found ? found->reshaped(value.shape()) : std::nullopt;
    // The reshape must then be a view, or it would copy the value onto itself.
    return back && back->reshaped(user.output().shape()) ? back : std::nullopt;
  }
  const auto* concat = user.as<Concat>();
  if (concat == nullptr || !is_bound(user.output().shape())) return std::nullopt;
  Size start;
  for (auto part = user.inputs.begin(); !part->is(value); ++part) start = start + part->extent(concat->axis);
  // Sizes that are yet to be read may cancel in the whole.
  if (!is_bound({start})) return std::nullopt;
  View part = place_concat(*this, user, order).sliced(concat->axis, start, value.extent(concat->axis));
  part.shape = value.shape();
  return part;
}

View place_concat(Lowering& lowering, const Node& node, const Order& order) {
  const Value joined = node.output();
  if (lowering.views_[joined.id()].is_present()) return lowering.views_[joined.id()];
  const bool is_image = std::ranges::any_of(
      lowering.users_[joined.id()], [&](const Node* user) { return wants_channels_last(*user, joined); });
  View view =
      lowering.write(joined, is_image ? Layout::channels_last(joined.rank()) : like(order, joined.shape()));
  // Its parts are values too.
  lowering.owners_.erase(joined.id());
  return view;
}

Order Lowering::following_order(const Node& node) {
  const Value output = node.output();
  const auto weight = [&](Value input) {
    return input && input.constant() == nullptr && views_[input.id()].is_present()
               ? product(input.shape()).typical()
               : -1;
  };
  const auto leader = std::ranges::max_element(node.inputs, {}, weight);
  View shadow{0, output.dtype(), 0, output.shape(), Shape(output.shape().size())};
  if (leader == node.inputs.end() || weight(*leader) < 0) return shadow.order();

  const View& source = views_[leader->id()];
  // An opaque axis is taken to stay where it is.
  if (source.rank() == output.rank()) shadow.strides = source.strides;
  for (const AxisLink& link : node.op->axes(node)) {
    if (link.input != leader - node.inputs.begin() || link.output_axis < 0) continue;
    shadow.strides[static_cast<size_t>(link.output_axis)] =
        source.strides[static_cast<size_t>(link.input_axis)];
  }
  for (size_t axis = 0; source.rank() == output.rank() && axis < source.shape.size(); ++axis) {
    if (source.shape[axis] == 1) shadow.strides[axis] = 0;
  }
  return shadow.order();
}

void Lowering::mark_bound(const Shape& shape) {
  std::vector<Dimension> dimensions;
  for (const Size& extent : shape) collect_dimensions(extent, dimensions);
  for (const Dimension& dimension : dimensions) bound_dimensions_.insert(dimension.id);
}

bool Lowering::is_bound(const Shape& shape) const {
  std::vector<Dimension> dimensions;
  for (const Size& extent : shape) collect_dimensions(extent, dimensions);
  return std::ranges::all_of(
      dimensions, [this](const Dimension& dimension) { return bound_dimensions_.contains(dimension.id); });
}

View Lowering::pack(Value weights, const Shape& shape, const Order& order) {
  if (weights.constant() != nullptr) return pack(*weights.constant(), shape, order);
  const View source = read(weights, {row_major(weights.shape().size()),
                                     [&](const View& view) { return view.reshaped(shape).has_value(); }});
  View panels = plan_.allocate(panels_of(permuted(shape, order)), row_major(4));
  emit_unmetered(fb::PackPanelsT(), {source.reshaped(shape)->transposed(order)}, {panels});
  return panels;
}

View Lowering::pack(const Tensor& weights, const Shape& shape, const Order& order) {
  const Type type = panels_of(permuted(shape, order));
  const std::vector<int64_t> panel_shape = *constant_extents(type.shape);
  const int64_t bytes = checked_count(panel_shape) * static_cast<int64_t>(sizeof(float));
  const auto produce = [tensor = weights, extents = *constant_extents(shape), order, panel_shape, bytes] {
    const std::optional<Tensor> viewed = tensor.reshaped(extents);
    const Tensor source = (viewed ? *viewed : *tensor.dense().reshaped(extents)).transposed(order);
    Operand operand{DType::kFloat32, source.shape().size()};
    std::ranges::copy(source.shape(), operand.shape);
    std::ranges::copy(source.strides(), operand.strides);
    std::vector<std::byte> panels(static_cast<size_t>(bytes));
    if (bytes > 0) pack_panels(operand, source.data(), reinterpret_cast<float*>(panels.data()));
    return Tensor(DType::kFloat32, panel_shape, std::move(panels));
  };
  std::vector<int64_t> steps = *constant_extents(shape);
  steps.insert(steps.end(), order.begin(), order.end());
  return plan_.store({fb::WeightLayout::Panels16, bytes, produce, recipe_of(weights, steps)}, DType::kFloat32,
                     type.shape);
}

}  // namespace ferrule::cpu
