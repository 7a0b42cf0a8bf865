#include "import/pte/xnnpack_nodes.h"

#include <algorithm>

#include "executorch/headers.h"
#include "import/pte/xnnpack_layers.h"
#include "ir/ops/matmul.h"
#include "ir/ops/norms.h"

namespace ferrule::pte {
namespace {

using xnn::AnyNode;

constexpr std::pair<AnyNode, ir::Function> kFunctions[] = {
    {AnyNode::Abs, {UnaryKind::kAbs}},
    {AnyNode::Ceiling, {UnaryKind::kCeil}},
    {AnyNode::Cos, {UnaryKind::kCos}},
    {AnyNode::Exp, {UnaryKind::kExp}},
    {AnyNode::Floor, {UnaryKind::kFloor}},
    {AnyNode::Gelu, {UnaryKind::kGelu}},
    {AnyNode::HardSwish, {UnaryKind::kHardSwish, 1.0F / 6, 0.5F}},
    {AnyNode::Log, {UnaryKind::kLog}},
    {AnyNode::Negate, {UnaryKind::kNeg}},
    {AnyNode::Sigmoid, {UnaryKind::kSigmoid}},
    {AnyNode::Sin, {UnaryKind::kSin}},
    {AnyNode::SquareRoot, {UnaryKind::kSqrt}},
    {AnyNode::Tanh, {UnaryKind::kTanh}},
};

constexpr std::pair<AnyNode, BinaryKind> kArithmetic[] = {
    {AnyNode::Add, BinaryKind::kAdd},      {AnyNode::Subtract, BinaryKind::kSub},
    {AnyNode::Multiply, BinaryKind::kMul}, {AnyNode::Divide, BinaryKind::kDiv},
    {AnyNode::Minimum, BinaryKind::kMin},  {AnyNode::Maximum, BinaryKind::kMax},
    {AnyNode::PRelu, BinaryKind::kPRelu},
};

Value reshaped_like(Value x, const Integers& extents) {
  Shape shape = ir::to_shape(extents);
  const auto open = std::ranges::find(shape, Size(0));
  if (open == shape.end()) return reshape(x, shape);
  *open = 1;
  if (product(shape) == 0) fail("only one extent can be left open");
  *open = floor_div(product(x.shape()), product(shape));
  return reshape(x, shape);
}

/// A function of `x` and of a list with an entry for each of its axes, applied to the images before any turn.
Value along_axes(Value x, const Integers& first, const Integers& second,
                 const std::function<Value(Value, const Integers&, const Integers&)>& function) {
  if (std::ssize(first) != x.rank() || std::ssize(second) != x.rank())
    fail("it has entries for {} axes, but its input has {}", first.size(), x.rank());
  if (!is_turned(x)) return function(x, first, second);
  const ir::Order order{0, 3, 1, 2};
  return to_channels_last(
      function(to_channels_first(x), ir::permuted(first, order), ir::permuted(second, order)));
}

Value sliced_to(Value x, const Integers& offsets, const Integers& sizes) {
  for (size_t axis = 0; axis < offsets.size(); ++axis) {
    const Size room = x.shape()[axis] - offsets[axis];
    const Size count = sizes[axis] == 0 ? room : sizes[axis];
    x.builder().require_nonnegative(room - count, "an axis of size {} has no {} elements from {}",
                                    {x.shape()[axis], count, offsets[axis]});
    x = slice(x, static_cast<int64_t>(axis), offsets[axis], count);
  }
  return x;
}

class NodeLifter {
 public:
  NodeLifter(XnnpackValues& values, const xnn::Node& node) : values_(values), node_(node) {}

  void lift() {
    const AnyNode kind = node_.node_type();
    if (kind == AnyNode::NONE || kind > AnyNode::MAX) unsupported("ExecuTorch 1.4 has no such node");
    if (node_.node() == nullptr) invalid_file("it is missing");
    for (const auto& row : kFunctions) {
      if (row.first == kind) return map<xnn::Unary>([&](Value x) { return unary(x, row.second); });
    }
    for (const auto& row : kArithmetic) {
      if (row.first == kind) return arithmetic(row.second);
    }
    if (!lift_layer(values_, node_)) lift_other(kind);
  }

 private:
  template <class Table>
  const Table& table() const {
    return *static_cast<const Table*>(node_.node());
  }

  void lift_other(AnyNode kind) {
    switch (kind) {
      case AnyNode::Clamp:
      case AnyNode::Convert:
        return map<xnn::Unary>([](Value x) { return x; });
      case AnyNode::Square:
        return map<xnn::Unary>([](Value x) { return x * x; });
      case AnyNode::ReciprocalSquareRoot:
        return map<xnn::Unary>([](Value x) { return 1 / sqrt(x); });
      case AnyNode::Elu:
      case AnyNode::LeakyRelu:
        return map<xnn::UnaryWithAlpha>([&](Value x) {
          return unary(x, kind == AnyNode::Elu ? UnaryKind::kElu : UnaryKind::kLeakyRelu,
                       table<xnn::UnaryWithAlpha>().alpha());
        });
      case AnyNode::Softmax:
        return values_.set_real(table<xnn::Unary>().output(),
                                softmax(values_.real(table<xnn::Unary>().input()), -1));
      case AnyNode::Copy:
        return rearrange<xnn::Unary>([](Value x) { return x; });
      case AnyNode::Transpose:
        return rearrange<xnn::Transpose>(
            [&](Value x) { return transpose(x, numbers_of<int>(table<xnn::Transpose>().order())); });
      case AnyNode::Reshape:
        return rearrange<xnn::Reshape>(
            [&](Value x) { return reshaped_like(x, numbers_of(table<xnn::Reshape>().shape())); });
      case AnyNode::Slice:
        return rearrange<xnn::Slice>([&](Value x) {
          return along_axes(x, numbers_of(table<xnn::Slice>().offsets()),
                            numbers_of(table<xnn::Slice>().sizes()), sliced_to);
        });
      case AnyNode::Pad:
        return constant_pad(table<xnn::Pad>());
      case AnyNode::BatchMatMul:
        return batch_matmul(table<xnn::Binary>());
      case AnyNode::Attention:
        return attention(table<xnn::Attention>());
      case AnyNode::Concatenate2:
        return concatenate(2);
      case AnyNode::Concatenate3:
        return concatenate(3);
      case AnyNode::Concatenate4:
        return concatenate(4);
      case AnyNode::Concatenate5:
        return concatenate(5);
      default:
        unsupported("it is not supported");
    }
  }

  template <class Table>
  void map(const std::function<Value(Value)>& function) {
    const Value y = unturned({values_.real(table<Table>().input())},
                             [&](const Values& x) { return limited(function(x[0]), node_); });
    values_.set_real(table<Table>().output(), y);
  }

  void arithmetic(BinaryKind kind) {
    const auto& ids = table<xnn::Binary>();
    values_.set_real(ids.output(),
                     unturned({values_.real(ids.a()), values_.real(ids.b())},
                              [&](const Values& x) { return limited(binary(kind, x[0], x[1]), node_); }));
  }

  /// For a function that only moves elements, which then need not leave their type.
  template <class Table>
  void rearrange(const std::function<Value(Value)>& function) {
    const uint32_t input = table<Table>().input();
    const uint32_t output = table<Table>().output();
    if (values_.are_alike(input, output)) return values_.set_stored(output, function(values_.stored(input)));
    values_.set_real(output, function(values_.real(input)));
  }

  void constant_pad(const xnn::Pad& table) {
    const auto padded = [&](Value x, const Integers& before, const Integers& after) {
      return pad(x, ir::to_shape(before), ir::to_shape(after), PadKind::kConstant,
                 x.builder().scalar(table.value(), x.dtype()));
    };
    values_.set_real(table.output(), along_axes(values_.real(table.input()), numbers_of(table.before()),
                                                numbers_of(table.after()), padded));
  }

  void concatenate(size_t count) {
    const auto& ids = table<xnn::Concatenation>();
    const uint32_t all[] = {ids.first(), ids.second(), ids.third(), ids.fourth(), ids.fifth()};
    Values parts;
    for (const uint32_t id : std::span(all).first(count)) parts.push_back(values_.real(id));
    const int axis = parts[0].axis(static_cast<int32_t>(ids.axis()));
    if (parts[0].rank() != 4 || std::ranges::none_of(parts, is_turned))
      return values_.set_real(ids.output(), concat(parts, axis));
    constexpr int kAxisBeforeTurn[] = {0, 2, 3, 1};
    for (Value& part : parts) part = to_channels_first(part);
    values_.set_real(ids.output(), to_channels_last(concat(parts, kAxisBeforeTurn[axis])));
  }

  void batch_matmul(const xnn::Binary& table) {
    const auto operand = [&](uint32_t id, uint32_t flag) {
      return (table.flags() & flag) != 0 ? move_axis(values_.real(id), -1, -2) : values_.real(id);
    };
    const Value a = operand(table.a(), xnn::kTransposeInput);
    values_.set_real(table.output(), matmul(a, operand(table.b(), xnn::kTransposeWeights)));
  }

  void attention(const xnn::Attention& table) {
    const Value queries = values_.real(table.queries());
    const Value scaled = queries * values_.real(table.scale());
    const Value scores = matmul(scaled, move_axis(values_.real(table.keys()), -1, -2));
    const Value weights = softmax(scores + values_.real(table.mask()), -1);
    values_.set_real(table.output(), matmul(weights, values_.real(table.values())));
  }

  XnnpackValues& values_;
  const xnn::Node& node_;
};

}  // namespace

Values lift_blob(ir::Builder& builder, Container& container, const XnnpackBlob& blob, const Values& inputs) {
  XnnpackValues values(builder, container, blob);
  for (size_t i = 0; i < inputs.size(); ++i) values.set_input(blob.inputs()[i]->id(), inputs[i]);
  const std::shared_ptr<const ir::Origin> call = builder.origin();
  for (size_t i = 0; i < count_of(blob.graph().nodes()); ++i) {
    const xnn::Node& node = table_at(blob.graph().nodes(), i, "node");
    const auto origin = std::make_shared<const ir::Origin>(
        ir::Origin{fmt::format("{}.{}", call->name, i), xnn::EnumNameAnyNode(node.node_type())});
    builder.set_origin(origin);
    try {
      NodeLifter(values, node).lift();
    } catch (const Error& error) {
      throw within(origin->describe(), error);
    }
  }
  builder.set_origin(call);
  Values outputs;
  for (const xnn::Tensor* output : blob.outputs()) outputs.push_back(values.stored(output->id()));
  return outputs;
}

}  // namespace ferrule::pte
