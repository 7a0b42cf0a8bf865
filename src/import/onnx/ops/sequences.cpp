#include <algorithm>

#include "import/onnx/ops/common.h"
#include "import/onnx/regions.h"
#include "import/onnx/schedule.h"
#include "ir/ops/reduce.h"
#include "ir/ops/transforms.h"

namespace ferrule::onnx {
namespace {

Sequence sequence_input(Node& n) { return n.item(0).as_sequence("input 0"); }

Value position_input(Node& n, size_t input) {
  const Value position = n.optional_input(input);
  if (!position) return {};
  if (!is_integer(position.dtype()))
    fail("the position must be an integer, not {}", name_of(position.dtype()));
  return cast(scalar_of(position, "the position"), DType::kInt64);
}

Items sequence_empty(Node& n) {
  // The first element says what they all are.
  n.ignore({"dtype"});
  return {Sequence()};
}

Items sequence_construct(Node& n) {
  ir::require_same_dtype(n.inputs());
  return {Sequence{n.inputs()}};
}

Items sequence_insert(Node& n) { return {with_element(sequence_input(n), n.input(1), position_input(n, 2))}; }

Items sequence_erase(Node& n) {
  const Value position = position_input(n, 1);
  return {without_element(sequence_input(n), position ? position : size_scalar(n.builder(), -1))};
}

Value sequence_at(Node& n) {
  n.input(1);
  return element_at(sequence_input(n), position_input(n, 1));
}

Value sequence_length(Node& n) { return size_scalar(n.builder(), sequence_input(n).length()); }

Value concat_from_sequence(Node& n) {
  const int64_t axis = n.integer("axis");
  return n.flag("new_axis") ? stacked_along(sequence_input(n), axis) : concatenated(sequence_input(n), axis);
}

/// Parts of one length, but for a shorter last one.
Sequence split_in_chunks(Value x, int axis, const Size& chunk) {
  ir::Builder& builder = x.builder();
  const Size& extent = x.extent(axis);
  builder.require(less(0, chunk), "the parts cannot have the length {}", {chunk});
  if (const std::optional<Size> count = divide_exactly(extent, chunk)) {
    const Shape shape = join(join(extents(x, 0, axis), {*count, chunk}), extents(x, axis + 1, x.rank()));
    return Sequence::stacked(move_axis(reshape(x, shape), axis, 0));
  }
  const Size count = ceil_div(extent, chunk);
  if (count.is_constant() && count.constant() <= kMostSpelledOut) {
    Values parts;
    for (int64_t i = 0; i < count.constant(); ++i)
      parts.push_back(slice(x, axis, i * chunk, min(chunk, extent - i * chunk)));
    return {parts};
  }
  const Value starts = iota(builder, count) * size_scalar(builder, chunk);
  const Value lengths = minimum(size_scalar(builder, extent) - starts, size_scalar(builder, chunk));
  return Sequence::split(x, axis, lengths, starts + lengths);
}

Sequence split_by_lengths(Value x, int axis, Value lengths) {
  ir::Builder& builder = x.builder();
  constexpr std::string_view kWrongTotal = "the lengths add up to {}, but the axis has {} elements";
  if (lengths.extent(0).is_constant()) {
    Values parts;
    Size start = 0;
    for (const Size& length : sizes_in(lengths, "the lengths", kNotNegative)) {
      builder.require(less_equal(start + length, x.extent(axis)),
                      "the lengths reach {}, but the axis has {} elements", {start + length, x.extent(axis)});
      parts.push_back(slice(x, axis, start, length));
      start = start + length;
    }
    builder.require_equal(start, x.extent(axis), kWrongTotal);
    return {parts};
  }
  // Equal lengths give parts whose shape is known, however many there are.
  const Value repeated = lengths.made_by<ir::Broadcast>() != nullptr ? lengths.node()->input(0) : lengths;
  if (repeated.constant() != nullptr && product(repeated.shape()) == 1 &&
      repeated.constant()->integers()[0] > 0) {
    const int64_t length = repeated.constant()->integers()[0];
    builder.require_equal(lengths.extent(0) * length, x.extent(axis), kWrongTotal);
    return split_in_chunks(x, axis, length);
  }
  const auto sum = [](Value values) { return to_sizes(reduce(ReduceKind::kSum, values, {0}))[0]; };
  builder.require(equal(sum(cast(lengths < 0, DType::kInt64)), 0), "a length is negative");
  builder.require_equal(sum(lengths), x.extent(axis), kWrongTotal);
  return Sequence::split(x, axis, lengths, ir::accumulate(ReduceKind::kSum, lengths, 0));
}

Items split_to_sequence(Node& n) {
  const Value x = n.input(0);
  const int axis = x.axis(n.integer("axis", 0));
  const bool keeps_axis = n.flag("keepdims", true);
  const Value split = n.optional_input(1);
  // The specification ignores keepdims beside any length. But PyTorch writes unbind with a length of 1, and
  // means the axis to go, as it does in ONNX Runtime.
  if (!split || (split.rank() == 0 && uniform_value(split) == 1.0)) {
    return {keeps_axis ? split_in_chunks(x, axis, 1) : Sequence::stacked(move_axis(x, axis, 0))};
  }
  require_integers(split, "the lengths");
  if (split.rank() == 0) return {split_in_chunks(x, axis, sizes_in(split, "the length", kNotNegative)[0])};
  require_rank(split, 1, "the lengths");
  return {split_by_lengths(x, axis, cast(split, DType::kInt64))};
}

Items sequence_map(Node& n) {
  const Sequence first = sequence_input(n);
  const Items inputs = n.items(0);
  for (const Item& input : inputs) {
    if (input.sequence)
      n.builder().require_equal(first.length(), input.sequence->length(),
                                "the sequences have the lengths {} and {}");
  }
  const auto map_one = [&](Value position) {
    Items arguments = inputs;
    for (Item& argument : arguments) {
      if (argument.sequence) argument = element_at(*argument.sequence, position);
    }
    Values results;
    for (const Item& result : n.run("body", arguments)) results.push_back(result.as_tensor("each result"));
    return results;
  };

  const size_t output_count = n.subgraph("body").results.size();
  const std::optional<int64_t> length = first.listable_length();
  if (!length) {
    return repeat(n.builder(), {size_scalar(n.builder(), first.length()),
                                {},
                                {},
                                output_count,
                                [&](Value counter, const Items& /*carried*/) {
                                  return Pass{{}, {}, map_one(counter)};
                                }});
  }
  std::vector<Sequence> outputs(output_count);
  for (int64_t i = 0; i < *length; ++i) {
    const Values results = map_one(size_scalar(n.builder(), i));
    for (size_t output = 0; output < output_count; ++output)
      outputs[output].elements.push_back(results[output]);
  }
  return {outputs.begin(), outputs.end()};
}

/// An input that may be left out, as the optional that it amounts to.
Item optional_item(Node& n) {
  const Items inputs = n.items(0, /*may_be_left_out=*/true);
  if (inputs.size() > 1) fail("it has {} inputs, but takes at most 1", inputs.size());
  return inputs.empty() ? Item() : inputs[0];
}

bool has_element(const Item& optional) { return optional.tensor || optional.sequence; }

Items optional_op(Node& n) {
  n.ignore({"type"});
  return {optional_item(n)};
}

Value optional_has_element(Node& n) {
  return n.builder().scalar(has_element(optional_item(n)) ? 1 : 0, DType::kBool);
}

Items optional_get_element(Node& n) {
  if (!has_element(n.item(0))) fail("the optional is empty");
  return {n.item(0)};
}

constexpr Operator kSequencesRows[] = {
    {"ConcatFromSequence", 11, concat_from_sequence},
    {"Optional", 15, optional_op},
    {"OptionalGetElement", 15, optional_get_element},
    {"OptionalHasElement", 15, optional_has_element},
    {"SequenceAt", 11, sequence_at},
    {"SequenceConstruct", 11, sequence_construct},
    {"SequenceEmpty", 11, sequence_empty},
    {"SequenceErase", 11, sequence_erase},
    {"SequenceInsert", 11, sequence_insert},
    {"SequenceLength", 11, sequence_length},
    {"SequenceMap", 17, sequence_map},
    {"SplitToSequence", 11, split_to_sequence},
};

}  // namespace

extern constexpr Family kSequencesFamily{"Sequences and optionals", kSequencesRows};

}  // namespace ferrule::onnx
