// Each value must be, at the real positions, what it would be without the padding. An operator that works
// along the length keeps that only if what lies in the padding is neutral to it, so that is tracked too.
#include "batching/padding.h"

#include <algorithm>
#include <map>

#include "batching/filler.h"
#include "batching/links.h"
#include "batching/one_sequence.h"
#include "batching/refusal.h"
#include "batching/uniform.h"
#include "ir/ops/transforms.h"
#include "ir/queries.h"

namespace ferrule::batching {

using namespace ir;

namespace {

constexpr std::string_view kReadsPadding = "reads the padding";
constexpr std::string_view kCountsPadding = "depends on the padded length";

struct Contents {
  /// Where every position is real.
  Filler real;
  /// By axis: where the position on it is padding, and those on the others are real.
  std::map<int, Filler> padding;
};

class PaddingTracer {
 public:
  PaddingTracer(const Single& single, size_t mask, const Evaluator& evaluator)
      : length_(single.length), evaluator_(evaluator) {
    contents_[single.graph->body.parameters[mask].id()] = {Filler::exactly(1), {{1, Filler::exactly(0)}}};
  }

  void trace(const Node& node) {
    if (node.as<Check>() != nullptr && depends_on(node.op->sizes(), length_)) refuse(node, kCountsPadding);
    if (node.outputs.empty()) return;
    for (const Value output : node.outputs) {
      for (const Size& extent : output.shape()) {
        if (extent != length_ && depends_on(extent, length_)) refuse(node, kCountsPadding);
      }
    }
    if (depends_on(node.op->sizes(), length_) && !is_sized_harmlessly(node)) refuse(node, kCountsPadding);
    const AxisMap map = links_of(node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      for (int axis = 0; node.inputs[i] && axis < node.inputs[i].rank(); ++axis) {
        if (node.inputs[i].extent(axis) == length_ && kept_axis(map, i, axis) < 0 && !is_blind(node, i, axis))
          refuse(node, kReadsPadding);
      }
    }
    contents_[node.output().id()] = contents_of(node, map);
  }

 private:
  Filler real(Value x) const {
    if (const std::optional<double> filling = filling_of(x)) return Filler::exactly(*filling);
    const auto found = contents_.find(x.id());
    return found != contents_.end() ? found->second.real : Filler();
  }

  Filler padding(Value x, int axis) const {
    if (filling_of(x)) return real(x);
    const auto found = contents_.find(x.id());
    const bool is_known = found != contents_.end() && found->second.padding.contains(x.axis(axis));
    return is_known ? found->second.padding.at(x.axis(axis)) : Filler();
  }

  /// The padding, but a low value hides only beside real ones that are not low too.
  Filler contrast(Value x, int axis) const { return real(x).hides() ? Filler() : padding(x, axis); }

  /// Whether a longer sequence only adds positions at the end of its output.
  bool is_sized_harmlessly(const Node& node) const {
    if (const auto* slice = node.as<Slice>()) return !depends_on({slice->start, slice->step}, length_);
    return node.as<Reshape>() != nullptr || node.as<Broadcast>() != nullptr || node.as<Iota>() != nullptr;
  }

  /// Whether an operator that works along an axis of an input is unaffected by the padding there.
  bool is_blind(const Node& node, size_t input, int axis) const {
    const Filler filler = contrast(node.inputs[input], axis);
    if (const auto* slice = node.as<Slice>()) return slice->start == 0 && slice->count == 1;
    if (const auto* sum = node.as<Accumulate>()) return !sum->reverse;
    if (const auto* reduce = node.as<Reduce>())
      return is_neutral(filler, reduce->kind, node.output().dtype());
    if (node.as<Softmax>() != nullptr) return filler.hides();
    if (node.as<MatMul>() != nullptr)
      return padding(node.input(0), -1).is(0) || padding(node.input(1), -2).is(0);
    if (node.as<Attention>() != nullptr) {
      const Value mask = node.input(3);
      const bool is_over_keys = input == 3 || (input > 0 && axis == 2);
      return is_over_keys && mask && mask.rank() > 0 && mask.extent(-1) == length_ &&
             contrast(mask, -1).hides();
    }
    if (const auto* conv = node.as<Conv>(); conv != nullptr && !conv->transposed && input == 0 && axis >= 2) {
      const Window& window = conv->windows[static_cast<size_t>(axis - 2)];
      return window.stride == 1 && node.output().extent(axis) == length_ &&
             (window.pad_after == 0 || filler.is(0));
    }
    return false;
  }

  Contents contents_of(const Node& node, const AxisMap& map) const {
    if (const auto* softmax = node.as<Softmax>(); softmax != nullptr && !softmax->log)
      return node.output().extent(softmax->axis) == length_
                 ? Contents{{}, {{softmax->axis, Filler::exactly(0)}}}
                 : Contents();
    if (const auto* reduce = node.as<Reduce>()) {
      const bool picks = reduce->kind == ReduceKind::kMax || reduce->kind == ReduceKind::kMin;
      return {picks ? real(node.input(0)) : Filler()};
    }
    if (!is_elementwise(node) && (node.inputs.size() != 1 || !node.op->only_moves(0))) return {};

    // An axis of -1 stands for the real positions.
    const auto along = [&](int axis) {
      std::vector<Filler> operands;
      for (const Value input : node.inputs) operands.push_back(real(input));
      for (const AxisLink& link : map) {
        const auto input = static_cast<size_t>(link.input);
        if (link.output_axis == axis && node.inputs[input].extent(link.input_axis) != 1)
          operands[input] = padding(node.inputs[input], link.input_axis);
      }
      return is_elementwise(node) ? apply(node, operands, evaluator_) : operands[0];
    };
    Contents contents{along(-1)};
    for (int axis = 0; axis < node.output().rank(); ++axis) {
      if (node.output().extent(axis) == length_) contents.padding[axis] = along(axis);
    }
    return contents;
  }

  Size length_;
  const Evaluator& evaluator_;
  std::map<size_t, Contents> contents_;
};

}  // namespace

void prove_padding_ignored(const Single& single, size_t mask, const Evaluator& evaluator) {
  const Graph& graph = *single.graph;
  PaddingTracer tracer(single, mask, evaluator);
  for (const Node* node : graph.body.nodes) tracer.trace(*node);
  const auto require_plain = [&](const char* role, const Values& ports,
                                 const std::vector<std::string>& names) {
    for (size_t i = 0; i < ports.size(); ++i) {
      if (depends_on(ports[i].shape(), single.length) && token_axis(ports[i], single.length) != 1)
        unsupported("{} {} has the length on another axis than its second", role, in_quotes(names[i]));
    }
  };
  require_plain("input", graph.body.parameters, graph.input_names);
  require_plain("output", graph.body.results, graph.output_names);
  require_one_sequence(single, mask);
}

}  // namespace ferrule::batching
