#include <algorithm>

#include "import/onnx/ops/common.h"
#include "import/onnx/ops/control.h"
#include "import/onnx/regions.h"
#include "import/onnx/schedule.h"
#include "ir/ops/indexing.h"

namespace ferrule::onnx {
namespace {

/// Splits a body's results, from `first` on, into those that are carried and the rows.
Pass pass_of(const Items& results, size_t first, size_t carried_count) {
  const auto carried = results.begin() + static_cast<ptrdiff_t>(first);
  Pass pass{{}, {carried, carried + static_cast<ptrdiff_t>(carried_count)}};
  for (size_t i = first + carried_count; i < results.size(); ++i)
    pass.rows.push_back(results[i].as_tensor("a scan output"));
  return pass;
}

/// How many results the body has after the first `count`.
size_t count_rows(Node& n, size_t count) {
  const size_t given = n.subgraph("body").results.size();
  if (given < count) fail("its body has {} outputs, but needs at least {}", given, count);
  return given - count;
}

/// A body may declare its counter and its condition as lists of one.
Value as_body_declares(Node& n, size_t input, Value scalar) {
  const std::vector<ValueDef>& inputs = n.subgraph("body").graph->inputs;
  if (input >= inputs.size()) return scalar;
  const auto& shape = inputs[input].shape;
  return shape && shape->size() == 1 ? reshape(scalar, {1}) : scalar;
}

Items loop_op(Node& n) {
  LoopDef loop;
  if (const Value limit = n.optional_input(0)) {
    if (!is_integer(limit.dtype())) fail("the trip count must be an integer, not {}", name_of(limit.dtype()));
    loop.limit = cast(scalar_of(limit, "the trip count"), DType::kInt64);
  }
  if (const Value condition = n.optional_input(1)) loop.begins = condition_of(condition);
  loop.initial = n.items(2);
  const size_t carried_count = loop.initial.size();
  loop.row_count = count_rows(n, 1 + carried_count);

  // With a trip count and no condition, the body's condition ends nothing, and is carried like any value.
  const bool ignores_condition = loop.limit && !loop.begins;
  const Value yes = n.builder().scalar(1, DType::kBool);
  if (ignores_condition) loop.initial.emplace_back(yes);
  loop.body = [&](Value counter, Items arguments) {
    const Value condition = ignores_condition ? arguments.back().tensor : yes;
    arguments.resize(carried_count);
    arguments.insert(arguments.begin(), {as_body_declares(n, 0, counter), as_body_declares(n, 1, condition)});
    const Items results = n.run("body", arguments);
    Pass pass = pass_of(results, 1, carried_count);
    const Value goes_on = condition_of(results[0].as_tensor("the body's condition"));
    if (ignores_condition) {
      pass.carried.emplace_back(goes_on);
    } else {
      pass.goes_on = goes_on;
    }
    return pass;
  };
  Items outputs = repeat(n.builder(), loop);
  if (ignores_condition) outputs.erase(outputs.begin() + static_cast<ptrdiff_t>(carried_count));
  for (size_t i = carried_count; i < outputs.size(); ++i)
    outputs[i] = n.wants(i) ? stacked_along(*outputs[i].sequence, 0) : Value();
  return outputs;
}

/// One entry for each of `count` tensors, all 0 if the attribute is left out.
Integers one_for_each(Node& n, std::string_view name, size_t count) {
  Integers values = n.integers(name);
  if (values.empty()) values.resize(count);
  if (values.size() != count) fail("{} has {} entries for {} tensors", name, values.size(), count);
  return values;
}

Value in_direction(Value x, int64_t axis, int64_t direction) {
  if (direction != 0 && direction != 1) fail("a direction must be 0 or 1, not {}", direction);
  return direction == 0 ? x : slice(x, axis, x.extent(axis) - 1, x.extent(axis), -1);
}

/// The extent that the tensors have along an axis.
Size shared_extent(const Values& tensors, int64_t axis, std::string_view message) {
  Size extent = tensors[0].extent(axis);
  for (const Value x : tensors) extent = x.builder().require_equal(extent, x.extent(axis), message);
  return extent;
}

/// A Scan's states and then the tensors that it scans, with the body's results in the same order.
class Scanner {
 public:
  Scanner(Node& n, size_t first_input) : n_(n) {
    for (const Item& item : n.items(first_input)) inputs.push_back(item.as_tensor("each input"));
    const int64_t scanned = n.integer("num_scan_inputs");
    if (scanned < 1 || scanned > std::ssize(inputs))
      fail("num_scan_inputs is {}, but there are {} inputs", scanned, inputs.size());
    scanned_count = static_cast<size_t>(scanned);
    state_count = inputs.size() - scanned_count;
    row_count = count_rows(n, state_count);
  }

  Values scanned_among(const Values& operands) const {
    return {operands.begin() + static_cast<ptrdiff_t>(state_count), operands.end()};
  }
  Size length_of(const Values& operands, int64_t axis) const {
    return shared_extent(scanned_among(operands), axis, "the scanned inputs have the lengths {} and {}");
  }

  /// Along the first axis of each tensor.
  Values scan(const Values& operands) const {
    LoopDef loop{size_scalar(n_.builder(), length_of(operands, 0)),
                 {},
                 {operands.begin(), operands.begin() + static_cast<ptrdiff_t>(state_count)},
                 row_count};
    loop.body = [&](Value counter, Items arguments) {
      for (const Value x : scanned_among(operands)) arguments.emplace_back(gather(x, counter, 0));
      return pass_of(n_.run("body", arguments), 0, state_count);
    };
    Values results;
    for (const Item& item : repeat(n_.builder(), loop))
      results.push_back(results.size() < state_count ? item.as_tensor("a state")
                                                     : stacked_along(*item.sequence, 0));
    return results;
  }

  Values inputs;
  size_t state_count = 0;
  size_t scanned_count = 0;
  size_t row_count = 0;

 private:
  Node& n_;
};

/// Opset 8's form: every tensor has a batch, and each member of it may have a length of its own.
Values batched_scan(Node& n) {
  const Value lengths = n.optional_input(0);
  const Scanner scanner(n, 1);
  const Integers directions = one_for_each(n, "directions", scanner.scanned_count);
  const Size batch = shared_extent(scanner.inputs, 0, "the inputs have batches of {} and {}");
  const Size longest = scanner.length_of(scanner.inputs, 1);
  if (lengths) {
    require_rank(lengths, 1, "the lengths");
    n.builder().require_equal(lengths.extent(0), batch, "there are {} lengths for a batch of {}");
  }

  LoopDef loop{size_scalar(n.builder(), batch), {}, {}, scanner.state_count + scanner.row_count};
  loop.body = [&](Value member, const Items& /*carried*/) {
    const Size length =
        lengths ? sizes_in(gather(lengths, member, 0), "the lengths", kNotNegative)[0] : longest;
    n.builder().require_nonnegative(longest - length, "a length is {}, but the inputs have {} steps",
                                    {length, longest});
    Values operands;
    for (const Value x : scanner.inputs) operands.push_back(gather(x, member, 0));
    for (size_t i = 0; i < directions.size(); ++i) {
      Value& x = operands[scanner.state_count + i];
      x = in_direction(slice(x, 0, 0, length), 0, directions[i]);
    }
    Values results = scanner.scan(operands);
    for (Value& rows : std::span(results).subspan(scanner.state_count)) {
      Shape after(rows.shape().size());
      after[0] = longest - rows.extent(0);
      rows = pad(rows, Shape(after.size()), after);
    }
    return Pass{{}, {}, results};
  };
  Values outputs;
  for (const Item& item : repeat(n.builder(), loop)) outputs.push_back(stacked_along(*item.sequence, 0));
  return outputs;
}

Values scan_op(Node& n) {
  if (n.opset() < 9) return batched_scan(n);
  const Scanner scanner(n, 0);
  const Integers input_axes = one_for_each(n, "scan_input_axes", scanner.scanned_count);
  const Integers input_directions = one_for_each(n, "scan_input_directions", scanner.scanned_count);
  const Integers output_axes = one_for_each(n, "scan_output_axes", scanner.row_count);
  const Integers output_directions = one_for_each(n, "scan_output_directions", scanner.row_count);

  Values operands = scanner.inputs;
  for (size_t i = 0; i < scanner.scanned_count; ++i) {
    Value& x = operands[scanner.state_count + i];
    x = in_direction(move_axis(x, input_axes[i], 0), 0, input_directions[i]);
  }
  Values outputs = scanner.scan(operands);
  for (size_t i = 0; i < scanner.row_count; ++i) {
    Value& rows = outputs[scanner.state_count + i];
    rows = move_axis(in_direction(rows, 0, output_directions[i]), 0, output_axes[i]);
  }
  return outputs;
}

constexpr Operator kLoopsRows[] = {
    {"Loop", 1, loop_op},
    {"Scan", 8, scan_op},
};

}  // namespace

extern constexpr Family kLoopsFamily{"Loops", kLoopsRows};

}  // namespace ferrule::onnx
