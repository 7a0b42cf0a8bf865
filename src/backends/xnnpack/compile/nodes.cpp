#include "backends/xnnpack/compile/nodes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/xnnpack/compile/biases.h"
#include "backends/xnnpack/compile/refusals.h"

namespace ferrule::xnnpack {

using namespace ir;
using blob::Kind;

namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

blob::NodeT parameters(float alpha, float beta = 0) {
  blob::NodeT node;
  node.alpha = alpha;
  node.beta = beta;
  return node;
}

blob::NodeT watched(bool is_watched = true) {
  blob::NodeT node;
  node.is_watched = is_watched;
  return node;
}

/// `order`, with `axes` gathered where the first of them is.
Order with_adjacent(Order order, const std::vector<int>& axes) {
  const auto is_among = [&](int axis) { return std::ranges::count(axes, axis) > 0; };
  std::stable_partition(std::ranges::find_if(order, is_among), order.end(), is_among);
  return order;
}

/// As an image whose height and width are `axes`, which are adjacent in `order`.
Shape as_image(const Shape& shape, const Order& order, const std::vector<int>& axes) {
  Shape image(4, 1);
  size_t seen = 0;
  for (const int axis : order) {
    size_t place = seen == 0 ? 0 : 3;
    if (std::ranges::count(axes, axis) > 0) place = ++seen == axes.size() ? 2 : 1;
    image[place] = image[place] * shape[static_cast<size_t>(axis)];
  }
  return image;
}

class NodeLowering {
 public:
  NodeLowering(const Graph& graph, Layouts& layouts, BlobBuilder& blob)
      : layouts_(layouts), blob_(blob), biases_(graph) {}

  void lower(const Node& node) {
    if (node.as<Check>() != nullptr || biases_.absorbs(node)) return;
    if (const auto* op = node.as<Unary>()) return lower_unary(node, op->function);
    if (const auto* op = node.as<Binary>()) return lower_binary(node, op->kind);
    if (const auto* op = node.as<Conv>()) return lower_conv(node, *op);
    if (const auto* op = node.as<Pool>()) return lower_pool(node, *op);
    if (const auto* op = node.as<Reduce>()) return lower_mean(node, *op);
    if (const auto* op = node.as<Softmax>()) return lower_softmax(node, *op);
    if (const auto* op = node.as<Pad>()) return lower_pad(node, *op);
    if (const auto* op = node.as<Resize>()) return lower_resize(node, *op);
    if (node.as<MatMul>() != nullptr) return lower_dense(node);
    if (node.as<Reshape>() == nullptr && node.as<Transpose>() == nullptr && node.as<Slice>() == nullptr)
      unsupported("the xnnpack backend was given {}, which it did not accept", node.op->name());
    layouts_.relabel(node);
  }

 private:
  int apply(Kind kind, int x, blob::NodeT attributes = {}) {
    return blob_.add(kind, {x}, Shape(blob_.shape(x)), std::move(attributes));
  }
  int scalar_like(int x, float value) { return blob_.filled(value, Shape(blob_.shape(x).size(), 1)); }
  int combine(Kind kind, int x, int other) { return blob_.add(kind, {x, other}, Shape(blob_.shape(x))); }
  int with_number(Kind kind, int x, float value) { return combine(kind, x, scalar_like(x, value)); }

  /// XNNPACK fuses a clamp into the node before it. It refuses an empty range, which two clamps may come to.
  int clamp(int x, float low, float high) {
    if (low < high && !blob_.is_made_by(x, Kind::Clamp)) return apply(Kind::Clamp, x, parameters(low, high));
    if (low > -kInfinity) x = with_number(Kind::Max, x, low);
    return high < kInfinity ? with_number(Kind::Min, x, high) : x;
  }

  int hard_sigmoid(int x, const Function& f) {
    return clamp(with_number(Kind::Add, with_number(Kind::Mul, x, f.alpha), f.beta), 0, 1);
  }

  int function_of(int x, const Function& f) {
    switch (f.kind) {
      case UnaryKind::kIdentity:
        return x;
      case UnaryKind::kRelu:
        return clamp(x, 0, kInfinity);
      case UnaryKind::kClamp:
        return clamp(x, f.alpha, f.beta);
      case UnaryKind::kSqrt:
        return apply(Kind::Sqrt, x, watched());
      case UnaryKind::kReciprocal:
        return blob_.add(Kind::Div, {scalar_like(x, 1), x}, Shape(blob_.shape(x)), watched());
      case UnaryKind::kHardSigmoid:
        return hard_sigmoid(x, f);
      case UnaryKind::kHardSwish:
        if (is_usual_hard_swish(f)) return apply(Kind::HardSwish, x);
        return combine(Kind::Mul, x, hard_sigmoid(x, f));
      case UnaryKind::kSilu:
        return combine(Kind::Mul, x, apply(Kind::Sigmoid, x));
      default:
        return apply(*node_for(f.kind), x, parameters(f.alpha));
    }
  }

  void lower_unary(const Node& node, const Function& function) {
    const Order order = layouts_.order_of(node.input(0));
    layouts_.hold(node.output(), function_of(layouts_.read(node.input(0), order), function), order);
  }

  /// That of its larger operand, which is then not transposed.
  Order elementwise_order(const Node& node) {
    const Value y = node.output();
    Value leader;
    for (const Value x : node.inputs) {
      if (layouts_.is_placed(x) && x.rank() == y.rank() && x.shape() == y.shape() && !leader) leader = x;
    }
    return leader ? layouts_.order_of(leader) : layouts_.wanted_order(y);
  }

  /// With as many axes as `order` has.
  int read_operand(Value x, const Order& order) {
    Shape shape = x.shape();
    shape.insert(shape.begin(), order.size() - shape.size(), 1);
    return layouts_.read(x, operand_order(order, x.rank()), stored_shape(shape, order));
  }

  void lower_binary(const Node& node, BinaryKind kind) {
    const Value b = node.input(1);
    const Order order = elementwise_order(node);
    const Shape shape = stored_shape(node.output().shape(), order);
    const int left = read_operand(node.input(0), order);
    int y = 0;
    if (kind == BinaryKind::kPow) {
      y = blob_.add(Kind::Mul, {left, left}, shape);
    } else if (kind == BinaryKind::kPRelu) {
      y = prelu(left, b, order, shape);
    } else {
      const bool may_divide_by_zero =
          kind == BinaryKind::kDiv && !holds_only(b, [](float x) { return std::isnormal(x); });
      y = blob_.add(*node_for(kind), {left, read_operand(b, order)}, shape, watched(may_divide_by_zero));
    }
    layouts_.hold(node.output(), y, order);
  }

  int prelu(int x, Value slopes, const Order& order, const Shape& shape) {
    const int from_end = order.empty() ? 0 : order.back() - static_cast<int>(order.size());
    if (slopes.constant() != nullptr && from_end < 0 && -from_end <= slopes.rank() && shape.size() == 4 &&
        blob_.shape(x) == shape && slopes.extent(from_end) == shape[3] && product(slopes.shape()) == shape[3])
      return blob_.add(Kind::PRelu, {x, blob_.constant(*slopes.constant(), {shape[3]})}, shape);
    const int below =
        blob_.add(Kind::Mul, {with_number(Kind::Min, x, 0), read_operand(slopes, order)}, shape);
    return combine(Kind::Add, below, with_number(Kind::Max, x, 0));
  }

  blob::NodeT windowed(const std::vector<Window>& windows) {
    blob::NodeT node;
    if (windows.size() == 1) node.windows.emplace_back(1, 1, 1, blob_.size(0));
    for (const Window& window : windows) {
      node.windows.emplace_back(static_cast<int>(window.size), static_cast<int>(window.stride),
                                window.size > 1 ? static_cast<int>(window.dilation) : 1,
                                blob_.size(window.pad_before));
    }
    return node;
  }

  int read_bias(Value bias, const Size& count) {
    return bias ? blob_.constant(*bias.constant(), {count}) : blob_.filled(0, {count});
  }

  void lower_conv(const Node& node, const Conv& op) {
    const Value weights = node.input(1);
    const Order order = channels_last(weights.rank());
    blob::NodeT attributes = windowed(op.windows);
    attributes.groups = static_cast<int>(op.groups);
    const std::vector<int> inputs{layouts_.read(node.input(0), order),
                                  layouts_.read_weight(weights, order, stored_shape(weights.shape(), order)),
                                  read_bias(node.input(2), weights.extent(0))};
    const Shape shape = stored_shape(node.output().shape(), order);
    layouts_.hold(node.output(),
                  blob_.add(op.transposed ? Kind::Deconv : Kind::Conv, inputs, shape, std::move(attributes)),
                  order);
  }

  /// As a convolution of one tap. On several threads, the fully connected node of Debian 12's XNNPACK gives
  /// wrong results on some processors unless the inputs come in fours.
  void lower_dense(const Node& node) {
    const Value x = node.input(0);
    const Value weights = node.input(1);
    const auto [y, bias] = biases_.result_and_bias(node);
    const bool keeps_order = layouts_.is_placed(x) && x.rank() == y.rank();
    const Order order =
        with_innermost(keeps_order ? layouts_.order_of(x) : row_major(y.shape().size()), y.rank() - 1);
    const Order transposed = with_innermost(row_major(weights.shape().size()), weights.rank() - 2);
    const auto as_pixels = [](const Shape& shape) {
      return shape.size() == 4 ? shape : Shape{1, 1, product({shape.begin(), shape.end() - 1}), shape.back()};
    };
    const int rows = read_operand(x, order);
    const std::vector<int> inputs{
        blob_.reshaped(rows, as_pixels(blob_.shape(rows))),
        layouts_.read_weight(weights, transposed, {weights.extent(-1), 1, 1, weights.extent(-2)}),
        read_bias(bias, weights.extent(-1))};
    const Shape shape = as_pixels(stored_shape(y.shape(), order));
    layouts_.hold(y, blob_.add(Kind::Conv, inputs, shape, windowed({Window{}})), order);
  }

  /// `before` and `padded` follow the value's axes.
  int pad(Value x, const Order& order, const Shape& before, const Shape& padded, float value) {
    blob::NodeT attributes = parameters(value);
    Shape plus_one = before;
    // The axes that stored_shape() adds are 1, and have no padding.
    for (Size& each : plus_one) each = each + 1;
    for (const Size& each : stored_shape(plus_one, order)) attributes.sizes.push_back(blob_.size(each - 1));
    return blob_.add(Kind::Pad, {layouts_.read(x, order)}, stored_shape(padded, order),
                     std::move(attributes));
  }

  void lower_pad(const Node& node, const Pad& op) {
    const Order order = layouts_.order_of(node.input(0));
    const auto value = static_cast<float>(node.input(1) ? node.input(1).constant()->reals().front() : 0);
    layouts_.hold(node.output(), pad(node.input(0), order, op.before, node.output().shape(), value), order);
  }

  void lower_pool(const Node& node, const Pool& op) {
    const Value x = node.input(0);
    const Order order = channels_last(x.rank());
    std::vector<Window> windows = op.windows;
    Shape before(x.shape().size());
    Shape padded = x.shape();
    // XNNPACK never counts padding in an average, so padding that counts is made real.
    for (size_t i = 0; op.kind == PoolKind::kAverageWithPad && i < windows.size(); ++i) {
      before[i + 2] = std::exchange(windows[i].pad_before, 0);
      padded[i + 2] = padded[i + 2] + before[i + 2] + windows[i].pad_after;
    }
    const int image = padded == x.shape() ? layouts_.read(x, order) : pad(x, order, before, padded, 0);
    const Kind kind = op.kind == PoolKind::kMax ? Kind::MaxPool : Kind::AveragePool;
    layouts_.hold(node.output(),
                  blob_.add(kind, {image}, stored_shape(node.output().shape(), order), windowed(windows)),
                  order);
  }

  void lower_mean(const Node& node, const Reduce& op) {
    const Value x = node.input(0);
    const Order order = with_adjacent(layouts_.order_of(x), op.reduced);
    const int image = layouts_.read(x, order, as_image(x.shape(), order, op.reduced));
    const Shape shape = as_image(node.output().shape(), order, op.reduced);
    layouts_.hold(node.output(), blob_.add(Kind::GlobalAverage, {image}, shape), order);
  }

  void lower_softmax(const Node& node, const Softmax& op) {
    const Order order = with_innermost(layouts_.order_of(node.input(0)), op.axis);
    layouts_.hold(node.output(), apply(Kind::Softmax, layouts_.read(node.input(0), order)), order);
  }

  void lower_resize(const Node& node, const Resize& op) {
    const Value x = node.input(0);
    const Order order = with_adjacent(layouts_.order_of(x), op.resized);
    const Shape from = as_image(x.shape(), order, op.resized);
    const Shape to = as_image(node.output().shape(), order, op.resized);
    if (op.kind == ResizeKind::kLinear)
      return layouts_.hold(node.output(),
                           blob_.add(*bilinear_node_for(node), {layouts_.read(x, order, from)}, to), order);
    // Repeating pixels is a product with ones, which broadcasts.
    const Size rows = *divide_exactly(to[1], from[1]);
    const Size columns = *divide_exactly(to[2], from[2]);
    const int spread = layouts_.read(x, order, {from[0], from[1], 1, from[2], 1, from[3]});
    const int ones = blob_.filled(1, {1, 1, rows, 1, columns, 1});
    layouts_.hold(node.output(),
                  blob_.add(Kind::Mul, {spread, ones}, {from[0], from[1], rows, from[2], columns, from[3]}),
                  order);
  }

  Layouts& layouts_;
  BlobBuilder& blob_;
  Biases biases_;
};

}  // namespace

void lower_nodes(const Graph& graph, Layouts& layouts, BlobBuilder& blob) {
  NodeLowering lowering(graph, layouts, blob);
  for (const Node* node : graph.body.nodes) lowering.lower(*node);
}

}  // namespace ferrule::xnnpack
