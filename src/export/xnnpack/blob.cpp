#include "export/xnnpack/blob.h"

#include <algorithm>
#include <map>

#include "backends/xnnpack/compile/biases.h"
#include "backends/xnnpack/compile/layouts.h"
#include "backends/xnnpack/compile/refusals.h"
#include "export/xnnpack/orders.h"
#include "export/xnnpack/support.h"
#include "passes/rewriter.h"

namespace ferrule::xnnpack_export {

using namespace ir;
using xnn::AnyNode;
using xnnpack::channels_last;
using xnnpack::with_innermost;

namespace {

uint32_t number(const Size& size) { return static_cast<uint32_t>(size.constant()); }

uint32_t place_of(int axis, const Order& order) {
  return static_cast<uint32_t>(std::ranges::find(order, axis) - order.begin());
}

/// For the rows and the columns of an image.
std::vector<Window> two_windows(std::vector<Window> windows) {
  if (windows.size() == 1) windows.insert(windows.begin(), Window{});
  for (Window& window : windows) window.dilation = window.size > 1 ? window.dilation : 1;
  return windows;
}

/// Convolutions and pools begin with the same fields.
template <class Table>
void add_windows(Table& table, const Window& rows, const Window& columns) {
  table.add_pad_top(number(rows.pad_before));
  table.add_pad_bottom(number(max(rows.pad_after, 0)));
  table.add_pad_left(number(columns.pad_before));
  table.add_pad_right(number(max(columns.pad_after, 0)));
  table.add_height(number(rows.size));
  table.add_width(number(columns.size));
  table.add_stride_height(number(rows.stride));
  table.add_stride_width(number(columns.stride));
  table.add_dilation_height(number(rows.dilation));
  table.add_dilation_width(number(columns.dilation));
}

/// For each convolution or pool that only a clamp reads, that clamp.
std::map<const Node*, const Function*> own_clamps(const Graph& graph) {
  const std::vector<int> uses = passes::count_uses(graph);
  std::map<const Node*, const Function*> clamps;
  for (const Node* node : graph.body.nodes) {
    const auto* op = node->as<Unary>();
    if (op == nullptr || op->function.kind != UnaryKind::kClamp) continue;
    const Value x = node->input(0);
    const bool is_windowed = x.made_by<Conv>() != nullptr || x.made_by<Pool>() != nullptr;
    if (is_windowed && uses[x.id()] == 1 && op->function.alpha < op->function.beta)
      clamps[x.node()] = &op->function;
  }
  return clamps;
}

class BlobLowering {
 public:
  explicit BlobLowering(const Graph& graph)
      : graph_(graph), orders_(blob_), biases_(graph), own_clamps_(own_clamps(graph)) {}

  std::vector<std::byte> write() && {
    for (const Value input : graph_.body.parameters) {
      if (input.dtype() == DType::kFloat32) hold_row_major(input, blob_.add_input(input.shape()));
    }
    for (const Node* node : graph_.body.nodes) lower(*node);
    for (const Value output : graph_.body.results) blob_.add_output(orders_.read(output));
    return std::move(blob_).finish();
  }

 private:
  void lower(const Node& node) {
    if (node.as<Check>() != nullptr || biases_.absorbs(node)) return;
    if (const auto* op = node.as<Unary>()) return lower_function(node, op->function);
    if (const auto* op = node.as<Binary>()) return lower_arithmetic(node, op->kind);
    if (const auto* op = node.as<Conv>()) return lower_convolution(node, *op);
    if (const auto* op = node.as<Pool>()) return lower_pooling(node, *op);
    if (const auto* op = node.as<Reduce>()) return lower_average(node, op->reduced);
    if (const auto* op = node.as<Concat>()) return lower_concatenation(node, op->axis);
    if (const auto* op = node.as<Slice>()) return lower_slice(node, *op);
    if (const auto* op = node.as<Pad>()) return lower_padding(node, *op);
    if (node.as<Resize>() != nullptr) return lower_bilinear(node);
    if (node.as<MatMul>() != nullptr) return is_dense_layer(node) ? lower_layer(node) : lower_batch(node);

    const Value x = node.input(0);
    const Value y = node.output();
    if (const auto* op = node.as<Transpose>()) {
      const Order order = orders_.order_of(x);
      orders_.hold(y, orders_.read(x, order), permuted(inverse(op->order), order));
    } else if (const auto* softmax = node.as<Softmax>()) {
      const Order order = with_innermost(orders_.order_of(x), softmax->axis);
      orders_.hold(y, blob_.unary(AnyNode::Softmax, orders_.read(x, order), permuted(y.shape(), order)),
                   order);
    } else if (node.as<Reshape>() != nullptr) {
      const Order held = orders_.order_of(x);
      const std::optional<Order> kept = xnnpack::reshaped_order(x.shape(), held, y.shape());
      hold_reshaped(y, kept ? orders_.read(x, held) : orders_.read(x),
                    kept.value_or(row_major(y.shape().size())));
    } else {
      unsupported("internal error: a blob cannot hold {}", node.op->name());
    }
  }

  void hold_row_major(Value value, TensorId tensor) {
    hold_reshaped(value, tensor, row_major(value.shape().size()));
  }
  void hold_reshaped(Value value, TensorId tensor, const Order& order) {
    orders_.hold(value, blob_.reshaped(tensor, permuted(value.shape(), order)), order);
  }

  const Function* own_clamp(const Node* node) const {
    return own_clamps_.contains(node) ? own_clamps_.at(node) : nullptr;
  }

  void lower_function(const Node& node, const Function& f) {
    const Order order = orders_.order_of(node.input(0));
    const TensorId x = orders_.read(node.input(0), order);
    TensorId y = x;
    if (f.kind == UnaryKind::kClamp) {
      if (own_clamp(node.input(0).node()) == nullptr) y = blob_.clamped(x, f.alpha, f.beta);
    } else if (f.kind == UnaryKind::kLeakyRelu || f.kind == UnaryKind::kElu) {
      y = blob_.tensor(blob_.shape(x));
      blob_.add(f.kind == UnaryKind::kElu ? AnyNode::Elu : AnyNode::LeakyRelu,
                xnn::CreateUnaryWithAlpha(blob_.tables(), f.alpha, x, y));
    } else if (f.kind != UnaryKind::kIdentity) {
      y = blob_.unary(f.kind == UnaryKind::kHardSwish ? AnyNode::HardSwish : node_for(f.kind).value(), x,
                      blob_.shape(x));
    }
    orders_.hold(node.output(), y, order);
  }

  /// That of the largest input that is computed, which is then not transposed.
  Order leading_order(const Node& node) const {
    const auto weight = [&](Value x) {
      return x.constant() == nullptr && x.rank() == node.output().rank() ? product(x.shape()).typical() : 0;
    };
    const Value leader = std::ranges::max(node.inputs, {}, weight);
    return weight(leader) > 0 ? orders_.order_of(leader) : row_major(node.output().shape().size());
  }

  void lower_arithmetic(const Node& node, BinaryKind kind) {
    const Value y = node.output();
    // Row-major operands broadcast with no axes added.
    const bool can_align = std::ranges::all_of(
        node.inputs, [&](Value x) { return x.rank() == y.rank() || can_reshape_to(x.shape()); });
    const Order order = can_align ? leading_order(node) : row_major(y.shape().size());
    const auto read = [&](Value x) {
      return can_align || x.constant() != nullptr ? orders_.read_operand(x, order) : orders_.read(x);
    };
    const TensorId a = read(node.input(0));
    const TensorId b = read(node.input(1));
    orders_.hold(y, blob_.binary(node_for(kind).value(), a, b, permuted(y.shape(), order)), order);
  }

  TensorId read_bias(Value bias, const Size& count) {
    return bias ? blob_.constant(*bias.constant(), {count}) : xnn::kNoValue;
  }

  void lower_layer(const Node& node) {
    const Value weights = node.input(1);
    const auto [result, bias] = biases_.result_and_bias(node);
    const Order order = with_innermost(orders_.order_of(node.input(0)), result.rank() - 1);
    const TensorId x = orders_.read(node.input(0), order);
    const TensorId rows =
        orders_.read(weights, with_innermost(row_major(weights.shape().size()), weights.rank() - 2),
                     {weights.extent(-1), weights.extent(-2)});
    const TensorId added = read_bias(bias, weights.extent(-1));
    const TensorId y = blob_.tensor(permuted(result.shape(), order));
    blob_.add(AnyNode::FullyConnected, xnn::CreateFullyConnected(blob_.tables(), x, rows, added, y));
    orders_.hold(result, y, order);
  }

  void lower_batch(const Node& node) {
    const Value right = node.input(1);
    Shape shape = node.output().shape();
    if (shape.size() == 2) shape.insert(shape.begin(), 1);
    Order order = row_major(shape.size());
    const TensorId a = orders_.read_operand(node.input(0), order);
    const bool is_transposed = orders_.order_of(right).back() == right.rank() - 2;
    if (is_transposed) std::swap(order.end()[-1], order.end()[-2]);
    const TensorId b = orders_.read_operand(right, order);
    hold_row_major(node.output(), blob_.binary(AnyNode::BatchMatMul, a, b, shape,
                                               is_transposed ? xnn::kTransposeWeights : 0));
  }

  TensorId read_image(Value x) { return orders_.read(x, channels_last(x.rank()), as_image(x.shape())); }
  void hold_image(Value y, TensorId image) { hold_reshaped(y, image, channels_last(y.rank())); }

  void lower_convolution(const Node& node, const Conv& op) {
    const Value weights = node.input(1);
    const TensorId x = read_image(node.input(0));
    const TensorId filters = read_image(weights);
    const TensorId bias = read_bias(node.input(2), weights.extent(0));
    const TensorId y = blob_.tensor(as_image(node.output().shape()));
    const std::vector<Window> windows = two_windows(op.windows);
    xnn::ConvolutionBuilder table(blob_.tables());
    add_windows(table, windows[0], windows[1]);
    table.add_extra_height(number(max(0 - windows[0].pad_after, 0)));
    table.add_extra_width(number(max(0 - windows[1].pad_after, 0)));
    table.add_groups(number(op.groups));
    table.add_group_inputs(number(weights.extent(1)));
    table.add_group_outputs(number(weights.extent(0)) / number(op.groups));
    table.add_input(x);
    table.add_weights(filters);
    table.add_bias(bias);
    table.add_output(y);
    blob_.add_windowed(op.transposed ? AnyNode::TransposedConvolution : AnyNode::Convolution, table.Finish(),
                       y, own_clamp(&node));
    hold_image(node.output(), y);
  }

  TensorId padded(TensorId x, const Shape& before, const Shape& after, float value) {
    Shape shape = blob_.shape(x);
    for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] + before[i] + after[i];
    if (shape == blob_.shape(x)) return x;
    const TensorId y = blob_.tensor(shape);
    const std::vector<uint32_t> first = fixed_extents(before);
    const std::vector<uint32_t> last = fixed_extents(after);
    blob_.add(AnyNode::Pad, xnn::CreatePadDirect(blob_.tables(), &first, &last, value, x, y));
    return y;
  }

  void lower_padding(const Node& node, const Pad& op) {
    const Order order = orders_.order_of(node.input(0));
    const auto value = static_cast<float>(node.input(1) ? node.input(1).constant()->reals().front() : 0);
    const TensorId x = orders_.read(node.input(0), order);
    orders_.hold(node.output(), padded(x, permuted(op.before, order), permuted(op.after, order), value),
                 order);
  }

  void lower_pooling(const Node& node, const Pool& op) {
    TensorId x = read_image(node.input(0));
    const Shape shape = as_image(node.output().shape());
    std::vector<Window> windows = two_windows(op.windows);
    // XNNPACK never counts padding in an average, so padding that counts is made real.
    if (op.kind == PoolKind::kAverageWithPad) {
      x = padded(x, {0, std::exchange(windows[0].pad_before, 0), std::exchange(windows[1].pad_before, 0), 0},
                 {0, std::exchange(windows[0].pad_after, 0), std::exchange(windows[1].pad_after, 0), 0}, 0);
    }
    for (size_t i = 0; op.round_up && i < 2; ++i) {
      Window& window = windows[i];
      window.pad_after =
          (shape[i + 1] - 1) * window.stride + window.span() - blob_.shape(x)[i + 1] - window.pad_before;
    }
    const TensorId y = blob_.tensor(shape);
    xnn::PoolingBuilder table(blob_.tables());
    add_windows(table, windows[0], windows[1]);
    table.add_input(x);
    table.add_output(y);
    blob_.add_windowed(op.kind == PoolKind::kMax ? AnyNode::MaxPooling : AnyNode::AveragePooling,
                       table.Finish(), y, own_clamp(&node));
    hold_image(node.output(), y);
  }

  void lower_average(const Node& node, const std::vector<int>& reduced) {
    const Value x = node.input(0);
    Order order = row_major(x.shape().size());
    const bool is_image = x.rank() == 4 && reduced.size() == 2;
    if (is_image) {
      std::erase_if(order, [&](int axis) { return std::ranges::count(reduced, axis) > 0; });
      order.insert(order.begin() + 1, reduced.begin(), reduced.end());
    }
    const Shape shape = is_image ? permuted(x.shape(), order) : as_row_to_average(x.shape(), reduced);
    const TensorId image = orders_.read(x, order, shape);
    const TensorId y = blob_.tensor({shape[0], 1, 1, shape[3]});
    blob_.add(AnyNode::GlobalAveragePooling, xnn::CreateUnary(blob_.tables(), image, y, xnn::kKeepDims));
    hold_reshaped(node.output(), y, order);
  }

  void lower_bilinear(const Node& node) {
    const xnnpack::blob::Kind kind = xnnpack::bilinear_node_for(node).value();
    const uint32_t flags = (kind == xnnpack::blob::Kind::ResizeAlignCorners ? xnn::kAlignCorners : 0) |
                           (kind == xnnpack::blob::Kind::ResizeAsymmetric ? xnn::kAsymmetricResize : 0);
    const Shape shape = as_image(node.output().shape());
    const TensorId x = read_image(node.input(0));
    const TensorId y = blob_.tensor(shape);
    blob_.add(AnyNode::ResizeBilinear,
              xnn::CreateResizeBilinear(blob_.tables(), number(shape[1]), number(shape[2]), x, y, flags));
    hold_image(node.output(), y);
  }

  TensorId joined(std::vector<TensorId> parts, uint32_t axis) {
    constexpr AnyNode kNodes[] = {AnyNode::Concatenate2, AnyNode::Concatenate3, AnyNode::Concatenate4};
    constexpr size_t kMostParts = 4;
    while (parts.size() > 1) {
      std::vector<TensorId> groups;
      for (size_t first = 0; first < parts.size(); first += kMostParts) {
        const size_t count = std::min(kMostParts, parts.size() - first);
        const auto part = [&](size_t i) { return i < count ? parts[first + i] : xnn::kNoValue; };
        Shape shape = blob_.shape(part(0));
        for (size_t i = 1; i < count; ++i) shape[axis] = shape[axis] + blob_.shape(part(i))[axis];
        groups.push_back(count == 1 ? part(0) : blob_.tensor(shape));
        if (count == 1) continue;
        blob_.add(kNodes[count - 2], xnn::CreateConcatenation(blob_.tables(), axis, part(0), part(1), part(2),
                                                              part(3), groups.back(), 0, xnn::kNoValue));
      }
      parts = std::move(groups);
    }
    return parts.front();
  }

  void lower_concatenation(const Node& node, int axis) {
    const Order order = leading_order(node);
    std::vector<TensorId> parts;
    for (const Value part : node.inputs) parts.push_back(orders_.read(part, order));
    orders_.hold(node.output(), joined(parts, place_of(axis, order)), order);
  }

  void lower_slice(const Node& node, const Slice& op) {
    const Order order = orders_.order_of(node.input(0));
    const TensorId x = orders_.read(node.input(0), order);
    if (only_renames(node)) return orders_.hold(node.output(), x, order);
    const Shape shape = permuted(node.output().shape(), order);
    const std::vector<uint32_t> sizes = fixed_extents(shape);
    std::vector<uint32_t> offsets(shape.size());
    offsets[place_of(op.axis, order)] = number(op.start);
    const TensorId y = blob_.tensor(shape);
    blob_.add(AnyNode::Slice, xnn::CreateSliceDirect(blob_.tables(), static_cast<uint32_t>(shape.size()),
                                                     &offsets, &sizes, x, y));
    orders_.hold(node.output(), y, order);
  }

  const Graph& graph_;
  BlobWriter blob_;
  Orders orders_;
  xnnpack::Biases biases_;
  std::map<const Node*, const Function*> own_clamps_;
};

}  // namespace

std::vector<std::byte> write_blob(Graph& subgraph) {
  expand_functions(subgraph);
  return BlobLowering(subgraph).write();
}

}  // namespace ferrule::xnnpack_export
