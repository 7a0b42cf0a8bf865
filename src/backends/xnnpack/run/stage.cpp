#include "backends/xnnpack/run/stage.h"

#include <algorithm>
#include <cmath>

namespace ferrule::xnnpack {
namespace {

using blob::Kind;
using Dims = std::array<size_t, kMaxAxes>;

/// A node has up to three inputs and an output.
constexpr size_t kValuesPerNode = 4;

Dims to_dims(const Extents& extents) {
  Dims dims{};
  std::ranges::copy(extents.values, dims.begin());
  return dims;
}

/// Along one axis, in XNNPACK's types.
struct WindowAxis {
  uint32_t size, stride, dilation, before, after, adjustment;
};

/// Describes a stage to XNNPACK.
class Definition {
 public:
  Definition(const StageSetup& setup, int stage) : setup_(setup), stage_(stage) {}
  Definition(const Definition&) = delete;
  Definition& operator=(const Definition&) = delete;
  ~Definition() { xnn_delete_subgraph(graph_); }

  bool define(Status& status) {
    const auto [first, end] = setup_.subgraph.stages()[static_cast<size_t>(stage_)];
    if (!ids_.allocate(setup_.allocator, setup_.memory.size(), status) ||
        !externals_.allocate(setup_.allocator, kValuesPerNode * static_cast<size_t>(end - first), status))
      return false;
    std::ranges::fill(ids_, XNN_INVALID_VALUE_ID);
    result_ = xnn_create_subgraph(static_cast<uint32_t>(externals_.size()), 0, &graph_);
    for (int i = first; i < end && result_ == xnn_status_success; ++i) {
      const blob::Node& node = setup_.subgraph.node(i);
      if (setup_.subgraph.home(node.output()).owner != node.output()) continue;
      std::array<uint32_t, kValuesPerNode - 1> inputs{};
      std::transform(node.inputs()->begin(), node.inputs()->end(), inputs.begin(),
                     [this](int tensor) { return id_of(tensor); });
      const uint32_t output = id_of(node.output());
      if (result_ == xnn_status_success) result_ = define_node(node, inputs[0], inputs[1], inputs[2], output);
    }
    return succeeded(result_, "define a subgraph", status);
  }

  xnn_subgraph_t graph() const { return graph_; }
  std::span<const xnn_external_value> externals() const { return {externals_.data(), external_count_}; }

 private:
  uint32_t id_of(int tensor) {
    uint32_t& id = ids_[static_cast<size_t>(tensor)];
    if (id != XNN_INVALID_VALUE_ID || result_ != xnn_status_success) return id;
    const std::byte* constant = setup_.subgraph.constant(tensor);
    std::byte* memory = setup_.memory[static_cast<size_t>(tensor)];
    uint32_t external_id = XNN_INVALID_VALUE_ID;
    uint32_t flags = 0;
    if (constant == nullptr && memory != nullptr) {
      external_id = static_cast<uint32_t>(external_count_);
      externals_[external_count_++] = {external_id, memory};
      flags = setup_.subgraph.home(tensor).stage == stage_ ? XNN_VALUE_FLAG_EXTERNAL_OUTPUT
                                                           : XNN_VALUE_FLAG_EXTERNAL_INPUT;
    }
    const Extents& shape = setup_.shapes.of(tensor);
    result_ = xnn_define_tensor_value(graph_, xnn_datatype_fp32, shape.rank, to_dims(shape).data(), constant,
                                      external_id, flags, &id);
    return id;
  }

  WindowAxis window_axis(const blob::Node& node, uint32_t axis) const {
    const blob::Window& window = *node.windows()->Get(axis);
    const Padding padding = setup_.shapes.padding(node, axis);
    const auto narrow = [](int64_t number) { return static_cast<uint32_t>(std::max<int64_t>(number, 0)); };
    return {narrow(window.size()),  narrow(window.stride()), narrow(window.dilation()),
            narrow(padding.before), narrow(padding.after),   narrow(-padding.after)};
  }

  xnn_status define_windowed(const blob::Node& node, uint32_t x, uint32_t weights, uint32_t bias,
                             uint32_t y) const {
    const WindowAxis h = window_axis(node, 0);
    const WindowAxis w = window_axis(node, 1);
    const auto groups = static_cast<uint32_t>(node.groups());
    const size_t inputs = to_dims(setup_.shapes.of(node.inputs()->Get(0)))[3] / groups;
    const size_t outputs = to_dims(setup_.shapes.of(node.output()))[3] / groups;
    switch (node.kind()) {
      case Kind::Conv:
        return xnn_define_convolution_2d(graph_, h.before, w.after, h.after, w.before, h.size, w.size,
                                         h.stride, w.stride, h.dilation, w.dilation, groups, inputs, outputs,
                                         -INFINITY, INFINITY, x, weights, bias, y, 0);
      case Kind::Deconv:
        return xnn_define_deconvolution_2d(graph_, h.before, w.after, h.after, w.before, h.adjustment,
                                           w.adjustment, h.size, w.size, h.stride, w.stride, h.dilation,
                                           w.dilation, groups, inputs, outputs, -INFINITY, INFINITY, x,
                                           weights, bias, y, 0);
      case Kind::MaxPool:
        return xnn_define_max_pooling_2d(graph_, h.before, w.after, h.after, w.before, h.size, w.size,
                                         h.stride, w.stride, h.dilation, w.dilation, -INFINITY, INFINITY, x,
                                         y, 0);
      default:
        if (h.dilation != 1 || w.dilation != 1) return xnn_status_invalid_parameter;
        return xnn_define_average_pooling_2d(graph_, h.before, w.after, h.after, w.before, h.size, w.size,
                                             h.stride, w.stride, -INFINITY, INFINITY, x, y, 0);
    }
  }

  xnn_status define_pad(const blob::Node& node, uint32_t x, uint32_t y) const {
    const Dims before = to_dims(setup_.shapes.evaluate(*node.sizes()));
    const Dims from = to_dims(setup_.shapes.of(node.inputs()->Get(0)));
    Dims after = to_dims(setup_.shapes.of(node.output()));
    for (size_t i = 0; i < after.size(); ++i) after[i] -= from[i] + before[i];
    return xnn_define_static_constant_pad(graph_, before.data(), after.data(), node.alpha(), x, y, 0);
  }

  xnn_status define_node(const blob::Node& node, uint32_t a, uint32_t b, uint32_t c, uint32_t y) const {
    const Extents& shape = setup_.shapes.of(node.output());
    const Dims dims = to_dims(shape);
    switch (node.kind()) {
      case Kind::Add:
        return xnn_define_add2(graph_, -INFINITY, INFINITY, a, b, y, 0);
      case Kind::Sub:
        return xnn_define_subtract(graph_, -INFINITY, INFINITY, a, b, y, 0);
      case Kind::Mul:
        return xnn_define_multiply2(graph_, -INFINITY, INFINITY, a, b, y, 0);
      case Kind::Div:
        return xnn_define_divide(graph_, -INFINITY, INFINITY, a, b, y, 0);
      case Kind::Min:
        return xnn_define_minimum2(graph_, a, b, y, 0);
      case Kind::Max:
        return xnn_define_maximum2(graph_, a, b, y, 0);
      case Kind::Abs:
        return xnn_define_abs(graph_, a, y, 0);
      case Kind::Neg:
        return xnn_define_negate(graph_, a, y, 0);
      case Kind::Floor:
        return xnn_define_floor(graph_, a, y, 0);
      case Kind::Ceil:
        return xnn_define_ceiling(graph_, a, y, 0);
      case Kind::Round:
        return xnn_define_bankers_rounding(graph_, a, y, 0);
      case Kind::Sqrt:
        return xnn_define_square_root(graph_, a, y, 0);
      case Kind::Sigmoid:
        return xnn_define_sigmoid(graph_, a, y, 0);
      case Kind::HardSwish:
        return xnn_define_hardswish(graph_, a, y, 0);
      case Kind::Clamp:
        return xnn_define_clamp(graph_, node.alpha(), node.beta(), a, y, 0);
      case Kind::LeakyRelu:
        return xnn_define_leaky_relu(graph_, node.alpha(), a, y, 0);
      case Kind::Elu:
        return xnn_define_elu(graph_, node.alpha(), a, y, 0);
      case Kind::Softmax:
        return xnn_define_softmax(graph_, a, y, 0);
      case Kind::PRelu:
        return xnn_define_prelu(graph_, a, b, y, 0);
      case Kind::GlobalAverage:
        return xnn_define_global_average_pooling_2d(graph_, -INFINITY, INFINITY, a, y, 0);
      case Kind::ResizeHalfPixel:
        return xnn_define_static_resize_bilinear_2d(graph_, dims[1], dims[2], a, y, 0);
      case Kind::ResizeAlignCorners:
        return xnn_define_static_resize_bilinear_2d(graph_, dims[1], dims[2], a, y, XNN_FLAG_ALIGN_CORNERS);
      case Kind::ResizeAsymmetric:
        return xnn_define_static_resize_bilinear_2d(graph_, dims[1], dims[2], a, y,
                                                    XNN_FLAG_TENSORFLOW_LEGACY_MODE);
      case Kind::Pad:
        return define_pad(node, a, y);
      case Kind::Reshape:
        return xnn_define_static_reshape(graph_, shape.rank, dims.data(), a, y, 0);
      default:
        return define_windowed(node, a, b, c, y);
    }
  }

  const StageSetup& setup_;
  int stage_;
  xnn_subgraph_t graph_ = nullptr;
  /// The first failure, after which nothing more is defined.
  xnn_status result_ = xnn_status_success;
  /// By tensor.
  Array<uint32_t> ids_;
  Array<xnn_external_value> externals_;
  size_t external_count_ = 0;
};

}  // namespace

bool Stage::build(const StageSetup& setup, int index, Status& status) {
  const blob::Node& first =
      setup.subgraph.node(setup.subgraph.stages()[static_cast<size_t>(index)].first_node);
  if (first.kind() == Kind::Transpose) {
    plan_transpose(setup, first);
    return true;
  }
  const AllocatorScope scope(setup.allocator);
  if (make_runtime(setup, index, status) && scope.has_sufficed(status)) return true;
  clear();
  return false;
}

bool Stage::make_runtime(const StageSetup& setup, int index, Status& status) {
  Definition definition(setup, index);
  if (!definition.define(status)) return false;
  // The stage has only reshapes that need no copy.
  if (definition.externals().empty()) return true;
  xnn_runtime_t runtime = nullptr;
  // Workers that went on spinning would take the cores from the CPU's steps.
  const uint32_t flags = setup.threads != nullptr ? XNN_FLAG_YIELD_WORKERS : 0;
  xnn_status result = xnn_create_runtime_v2(definition.graph(), setup.threads, flags, &runtime);
  // With no memory for the inner values, Debian 12's XNNPACK gives no runtime, but reports success.
  if (result == xnn_status_success && runtime == nullptr) result = xnn_status_out_of_memory;
  if (!succeeded(result, "make a runtime", status)) return false;
  runtime_.reset(runtime);
  return succeeded(xnn_setup_runtime(runtime, definition.externals().size(), definition.externals().data()),
                   "set up a runtime", status);
}

void Stage::plan_transpose(const StageSetup& setup, const blob::Node& node) {
  const Extents shape = setup.shapes.evaluate(*node.sizes());
  std::array<int64_t, kMaxAxes> from_strides{};
  std::array<int64_t, kMaxAxes> to_strides{};
  int64_t from_stride = 1;
  int64_t to_stride = 1;
  for (size_t i = shape.rank; i-- > 0;) {
    const size_t axis = node.order()->Get(static_cast<uint32_t>(i));
    from_strides[i] = std::exchange(from_stride, from_stride * shape[i]);
    to_strides[axis] = std::exchange(to_stride, to_stride * shape[axis]);
  }
  cpu::Isa best = cpu::Isa::kBaseline;
  cpu::available_isa(0, best);
  transpose_.assign(shape.span(), to_strides.data(), from_strides.data(), DType::kFloat32, best, 1);
  from_ = setup.memory[static_cast<size_t>(node.inputs()->Get(0))];
  to_ = setup.memory[static_cast<size_t>(node.output())];
}

bool Stage::run(Status& status) const {
  if (to_ != nullptr) transpose_.run(to_, from_, nullptr);
  return runtime_ == nullptr || succeeded(xnn_invoke_runtime(runtime_.get()), "run", status);
}

}  // namespace ferrule::xnnpack
