#include "stream/lead_in.h"

#include "ir/queries.h"
#include "passes/rewriter.h"
#include "stream/steady.h"

namespace ferrule::stream {

using namespace ir;

namespace {

/// With one entry for each batch of open size. Nothing if another extent is open.
std::optional<Shape> single_batch(Shape shape) {
  for (Size& extent : shape) {
    if (extent.as_dimension() != nullptr) extent = 1;
  }
  return constant_extents(shape) ? std::optional(shape) : std::nullopt;
}

/// Builds a graph with no inputs, whose results are the memories.
class LeadIn final : public Emitter {
 public:
  LeadIn(Builder& builder, const Stages& stages, const Schedule& schedule)
      : Emitter(builder, stages, schedule, {1, 0, 0}), schedule_(schedule) {}

  /// False if a memory cannot be known.
  bool build() {
    for (size_t stage = 0; stage < stages().size(); ++stage) {
      const Stage& own = stages()[stage];
      const int64_t steps = schedule_.steps(stage, 0);
      const bool has_first_state =
          own.recurrent != nullptr && !own.has_outer_state &&
          (own.recurrent->input(Recurrent::kFirstH) || own.recurrent->input(Recurrent::kFirstC));
      if (steps == 0 && !has_first_state) {
        if (own.has_plain_batches) supply(stage, full(builder(), shape_of(stage, 0), 0, own.type.dtype));
      } else if (own.operands.empty()) {
        supply(stage, full(builder(), shape_of(stage, steps), 0, own.type.dtype));
      } else if (is_known(own)) {
        emit(stage);
      } else if (own.recurrent != nullptr || schedule_.history(stage) > 0) {
        return false;
      }
    }
    return true;
  }

  const std::vector<MemoryKey>& keys() const { return keys_; }

 private:
  bool is_known(const Stage& stage) {
    return stage.has_plain_batches && std::ranges::all_of(stage.operands, [&](const Operand& each) {
             return each.stage != kNoStage ? static_cast<bool>(piece(static_cast<size_t>(each.stage)))
                                           : !each.value || operand(each.value);
           });
  }

  /// Absent unless it follows from constants.
  Value operand(Value value) override {
    if (copies_.contains(value.id())) return copies_[value.id()];
    const Value copied = ++depth_ <= kDeepestOperand ? copy(value) : Value();
    --depth_;
    return copies_[value.id()] = copied;
  }

  Value copy(Value value) {
    if (value.constant() != nullptr) return builder().constant(*value.constant());
    const Node* node = value.node();
    const std::optional<Shape> shape = single_batch(value.shape());
    if (node == nullptr || !shape || !node->regions.empty() || node->op->has_effect()) return {};
    Values inputs;
    for (const Value input : node->inputs) {
      inputs.push_back(input ? operand(input) : Value());
      if (input && !inputs.back()) return {};
    }
    if (node->as<Broadcast>() != nullptr) return broadcast(inputs[0], *shape);
    if (node->outputs.size() != 1 || !constant_extents(node->op->sizes())) return {};
    // Apart from a broadcast, only these are sure to treat a batch's entries alike.
    const auto* cut = node->as<Slice>();
    const bool keeps_batches = (cut != nullptr && node->input(0).extent(cut->axis).is_constant()) ||
                               node->as<Transpose>() != nullptr || is_elementwise(*node);
    for (const Value input : node->inputs) {
      if (input && !keeps_batches && !constant_extents(input.shape())) return {};
    }
    return builder().add(node->op, inputs).front();
  }

  Shape shape_of(size_t stage, const Size& positions) const override {
    return *single_batch(stages()[stage].shape_with(positions));
  }
  Value recall(const MemoryKey& /*key*/, const Type& type) override {
    return full(builder(), type.shape, 0, type.dtype);
  }
  void remember(const MemoryKey& key, Value next) override {
    keys_.push_back(key);
    builder().graph().add_output("", next);
  }

  const Schedule& schedule_;
  std::map<size_t, Value> copies_;
  std::vector<MemoryKey> keys_;
  int depth_ = 0;
};

bool is_all_zeros(const Tensor& dense) {
  const std::span bytes(dense.data(), static_cast<size_t>(dense.count()) * size_of(dense.dtype()));
  return std::ranges::all_of(bytes, [](std::byte each) { return each == std::byte{0}; });
}

}  // namespace

std::optional<Memories> run_lead_in(const Stages& stages, const Schedule& schedule,
                                    const Evaluator& evaluator) {
  Graph graph;
  std::vector<MemoryKey> keys;
  {
    Builder builder(graph);
    LeadIn lead_in(builder, stages, schedule);
    if (!lead_in.build()) return std::nullopt;
    keys = lead_in.keys();
  }
  Memories memories;
  if (keys.empty()) return memories;
  passes::remove_dead_nodes(graph);
  const std::vector<Tensor> results = evaluator(graph);
  for (size_t i = 0; i < keys.size(); ++i) {
    Tensor small = without_repeats(results[i]);
    if (!is_all_zeros(small)) memories.emplace(keys[i], std::move(small));
  }
  return memories;
}

}  // namespace ferrule::stream
