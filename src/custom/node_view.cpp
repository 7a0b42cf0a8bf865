#include "custom/node_view.h"

#include <algorithm>

#include "custom/operators.h"
#include "ir/ops.h"
#include "partition/delegated.h"

namespace ferrule::custom {
namespace {

using Numbers = std::vector<int64_t>;

NodeView view_of_function(const ir::Function& function) {
  const std::string spelling = function.to_string();
  NodeView view{spelling.substr(0, spelling.find('('))};
  if (function.kind >= UnaryKind::kClamp && function.kind <= UnaryKind::kHardSwish)
    view.attributes = {{"alpha", double{function.alpha}}, {"beta", double{function.beta}}};
  return view;
}

NodeView view_of_conv(const ir::Conv& conv) {
  Numbers strides;
  Numbers dilations;
  Numbers before;
  Numbers after;
  for (const ir::Window& window : conv.windows) {
    if (conv.transposed || window.count || !window.pad_before.is_constant() ||
        !window.pad_after.is_constant())
      return {};
    strides.push_back(window.stride);
    dilations.push_back(window.dilation);
    before.push_back(window.pad_before.constant());
    after.push_back(window.pad_after.constant());
  }
  return {"conv",
          {{"strides", strides},
           {"dilations", dilations},
           {"pads_before", before},
           {"pads_after", after},
           {"groups", conv.groups}}};
}

}  // namespace

NodeView view_of(const ir::Node& node) {
  if (const auto* op = node.as<Delegated>(); op != nullptr && op->use != nullptr)
    return {op->backend, {op->use->attributes.begin(), op->use->attributes.end()}};
  if (const auto* op = node.as<ir::Unary>()) return view_of_function(op->function);
  if (node.as<ir::Binary>() != nullptr || node.as<ir::Compare>() != nullptr) return {node.op->attributes()};
  if (node.as<ir::Select>() != nullptr) return {"where"};
  if (node.as<ir::Cast>() != nullptr) return {"cast"};
  if (node.as<ir::MatMul>() != nullptr) return {"matmul"};
  if (node.as<ir::Reshape>() != nullptr) return {"reshape"};
  if (node.as<ir::Broadcast>() != nullptr) return {"broadcast"};
  if (const auto* op = node.as<ir::Conv>()) return view_of_conv(*op);
  if (const auto* op = node.as<ir::Concat>()) return {"concat", {{"axis", int64_t{op->axis}}}};
  if (const auto* op = node.as<ir::Transpose>())
    return {"transpose", {{"order", Numbers(op->order.begin(), op->order.end())}}};
  if (const auto* op = node.as<ir::Slice>();
      op != nullptr && op->start.is_constant() && op->step.is_constant())
    return {"slice",
            {{"axis", int64_t{op->axis}}, {"start", op->start.constant()}, {"step", op->step.constant()}}};
  if (const auto* op = node.as<ir::Softmax>())
    return {op->log ? "log_softmax" : "softmax", {{"axis", int64_t{op->axis}}}};
  if (const auto* op = node.as<ir::Norm>())
    return {op->rms ? "rms_norm" : "layer_norm", {{"epsilon", double{op->epsilon}}}};
  if (const auto* op = node.as<ir::Reduce>()) {
    const std::string spelling = op->attributes();
    return {"reduce_" + spelling.substr(0, spelling.find(' ')),
            {{"axes", Numbers(op->reduced.begin(), op->reduced.end())}}};
  }
  return {};
}

ir::Values shown_inputs(const ir::Node& node) {
  ir::Values inputs = node.inputs;
  if (node.as<ir::Conv>() != nullptr || node.as<ir::Norm>() != nullptr) inputs.resize(3);
  if (const auto* op = node.as<Delegated>(); op != nullptr && op->use != nullptr) {
    for (size_t i = 0; i < op->use->is_present.size(); ++i) {
      if (!op->use->is_present[i]) inputs.insert(inputs.begin() + static_cast<ptrdiff_t>(i), ir::Value());
    }
  }
  return inputs;
}

}  // namespace ferrule::custom
