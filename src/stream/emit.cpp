#include "stream/emit.h"

namespace ferrule::stream {

using namespace ir;

namespace {

Value unmerged(Value piece, const Layout& layout, const Size& positions) {
  if (!layout.is_merged()) return piece;
  Shape shape = piece.shape();
  shape.insert(shape.erase(shape.begin() + layout.axis), {layout.outer, positions, layout.inner});
  return reshape(piece, shape);
}

int unmerged_axis(const Layout& layout) { return layout.axis + (layout.is_merged() ? 1 : 0); }

Value choose(const Size& condition, Value a, Value b) {
  if (condition.is_constant()) return condition != 0 ? a : b;
  return where(size_scalar(a.builder(), condition, DType::kBool), a, b);
}

}  // namespace

Emitter::Emitter(Builder& builder, const Stages& stages, const Schedule& schedule, Stretch stretch)
    : builder_(builder),
      stages_(stages),
      schedule_(schedule),
      stretch_(std::move(stretch)),
      pieces_(stages.size()),
      buffers_(stages.size()) {}

const Emitter::Progress& Emitter::progress(size_t stage) {
  if (!progress_.contains(stage)) {
    const Size done = select(stretch_.is_first, 0, schedule_.steps(stage, stretch_.from));
    Size added = schedule_.steps(stage, stretch_.to) - done;
    // It never is negative, but the memory plan and the checks go by what a formula's range shows.
    if (added.range().min < 0) added = Size(Atom{AtomKind::kMax, {added, 0}, {}, {0, added.range().max}});
    progress_[stage] = {done, added};
  }
  return progress_[stage];
}

void Emitter::supply(size_t stage, Value piece) {
  const Stage& own = stages_[stage];
  const Size positions = progress(stage).added * own.reach.repeat;
  pieces_[stage] = assume_shape(piece, shape_of(stage, positions));
  const int64_t history = schedule_.history(stage);
  buffers_[stage] = unmerged(pieces_[stage], own.layout, positions);
  if (history == 0) return;

  // In this form the backend appends to the state, and does not copy it.
  const int axis = unmerged_axis(own.layout);
  Type type = buffers_[stage].type();
  type.shape[static_cast<size_t>(axis)] = history;
  const MemoryKey key{stage, Memory::kHistory};
  buffers_[stage] = concat({recall(key, type), buffers_[stage]}, axis);
  remember(key, slice(buffers_[stage], axis, positions, history));
}

Value Emitter::read(size_t reader, size_t source) {
  const Reach& reach = stages_[reader].reach;
  const Stage& from = stages_[source];
  const Progress own = progress(reader);
  const Progress theirs = progress(source);
  const Size arrived = theirs.added * from.reach.repeat;
  const int64_t history = schedule_.history(source);

  Size first = own.done * reach.stride + reach.shift;
  Size count = own.added * reach.stride;
  if (reach.shift < 0) {
    // The padding is all made by the call that makes the stage's first position.
    if (own.done.range().min < -reach.shift)
      count = count - min(own.done + own.added, -reach.shift) + min(own.done, -reach.shift);
    first = max(first, 0);
  }
  Size start = first - (theirs.done * from.reach.repeat - history);
  // What is to be read next may not have arrived, and nothing is read then.
  if (reach.shift > 0 || reach.span < reach.stride) start = min(start, history + arrived);
  if (reach.span != reach.stride) count = history + arrived - start;
  if (start == history && count == arrived) return pieces_[source];

  const Value part = slice(buffers_[source], unmerged_axis(from.layout), start, count);
  return from.layout.is_merged() ? reshape(part, shape_of(source, count)) : part;
}

Values Emitter::emit(size_t stage) {
  const Stage& own = stages_[stage];
  builder_.set_origin(own.origin);
  Values operands;
  for (const Operand& each : own.operands) {
    if (each.stage != kNoStage) {
      operands.push_back(read(stage, static_cast<size_t>(each.stage)));
    } else {
      operands.push_back(each.value ? operand(each.value) : Value());
    }
  }
  const Shape shape = shape_of(stage, progress(stage).added * own.reach.repeat);
  Values outputs = own.recurrent != nullptr ? recur(stage, operands) : Values{own.apply(operands, shape)};
  supply(stage, outputs.front());
  return outputs;
}

Values Emitter::recur(size_t stage, Values operands) {
  const Stage& own = stages_[stage];
  const Shape shape = shape_of(stage, 1);
  const Type type{own.type.dtype, {shape.begin() + 1, shape.end()}};
  const size_t states = own.recurrent->outputs.size() - 1;
  const auto key = [&](size_t state) {
    return MemoryKey{stage, state == 0 ? Memory::kHidden : Memory::kCell};
  };
  for (size_t state = 0; state < states; ++state) {
    Value& first = operands[Recurrent::kFirstH + state];
    if (first) first = assume_shape(first, type.shape);
    if (own.has_outer_state) continue;
    const Value kept = recall(key(state), type);
    first = first ? choose(stretch_.is_first, first, kept) : kept;
  }
  Values outputs = builder_.add(own.recurrent->op, operands);
  for (size_t state = 0; state < states; ++state) {
    // With no steps, the operator gives zeros.
    Value& last = outputs[state + 1];
    last = choose(less(0, progress(stage).added), last, operands[Recurrent::kFirstH + state]);
    if (!own.has_outer_state) remember(key(state), last);
  }
  return outputs;
}

}  // namespace ferrule::stream
