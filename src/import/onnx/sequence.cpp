#include "import/onnx/sequence.h"

#include <algorithm>

#include "import/onnx/ops/common.h"
#include "ir/ops/control.h"
#include "ir/ops/indexing.h"
#include "ir/ops/reduce.h"

namespace ferrule::onnx {
namespace {

Packing packing_of(DType dtype, const Shape& shape) { return {dtype, {shape.begin(), shape.end()}}; }

Shape with_axis_first(Shape shape, int axis) {
  std::rotate(shape.begin(), shape.begin() + axis, shape.begin() + axis + 1);
  return shape;
}

Size read_extent_from(Value x) { return to_sizes(x, kNotNegative)[0]; }

/// As one concatenation onto the oldest part, which a loop does in place.
Value end_to_end(Values parts) {
  if (const auto* earlier = parts[0].made_by<ir::Concat>(); earlier != nullptr && earlier->axis == 0) {
    const Values& before = parts[0].node()->inputs;
    parts.insert(parts.erase(parts.begin()), before.begin(), before.end());
  }
  return concat(parts, 0);
}

/// The table of elements that lie `distance` further on in their data.
Value shifted_table(Value table, const Size& distance) {
  if (distance == 0) return table;
  Shape row(static_cast<size_t>(table.extent(1).constant()));
  row[0] = distance;
  return table + sizes_tensor(table.builder(), row, {std::ssize(row)});
}

/// The parts are packed alike.
Sequence chained(const std::vector<Sequence>& parts) {
  Values data;
  Values tables;
  Size used = 0;
  for (const Sequence& part : parts) {
    data.push_back(part.data);
    if (part.table) tables.push_back(shifted_table(part.table, used));
    used = used + part.data.extent(0);
  }
  return {{}, parts[0].packing, end_to_end(data), tables.empty() ? Value() : end_to_end(tables)};
}

/// Elements [first, last) of a packed sequence.
Sequence stretch_of(const Sequence& sequence, const Size& first, const Size& last) {
  if (!sequence.table) return Sequence::stacked(slice(sequence.data, 0, first, last - first));
  const auto offset = [&](const Size& position) -> Size {
    if (position == 0) return 0;
    if (position == sequence.length()) return sequence.data.extent(0);
    return read_extent_from(slice(pad(pick(sequence.table, 1, 0), {1}, {0}), 0, position, 1));
  };
  const Size start = offset(first);
  return {{},
          sequence.packing,
          slice(sequence.data, 0, start, offset(last) - start),
          shifted_table(slice(sequence.table, 0, first, last - first), -start)};
}

/// The data of a ragged sequence, with another axis outermost in each element.
Value data_led_by(const Sequence& sequence, int lead) {
  if (lead == sequence.packing.lead) return sequence.data;
  ir::Builder& builder = sequence.data.builder();
  const Value count = size_scalar(builder, sequence.length());
  const Value zero = size_scalar(builder, 0);
  return ir::loop({zero < count, zero, slice(sequence.data, 0, 0, 0)}, [&](const Values& carried) -> Values {
    const Value element = in_a_row(move_axis(element_at(sequence, carried[1]), lead, 0));
    return {carried[1] + 1 < count, carried[1] + 1, ir::concat({carried[2], element}, 0)};
  })[2];
}

Sequence pack_list(ir::Builder& builder, const Values& elements, const Packing& packing) {
  std::vector<Sequence> parts;
  for (const Value element : elements)
    parts.push_back(pack(builder, Sequence::stacked(unsqueeze(element, {0})), packing));
  if (!parts.empty()) return chained(parts);
  Shape shape = {0};
  for (const std::optional<Size>& extent : packing.extents) shape.push_back(extent.value_or(0));
  return pack(builder, Sequence::stacked(full(builder, shape, 0, packing.dtype)), packing);
}

/// Fails if it is an empty list.
Sequence packed_to_fit(ir::Builder& builder, const Sequence& sequence) {
  const std::optional<Packing> packing = sequence.find_packing();
  if (!packing) fail("the sequence is empty");
  return pack(builder, sequence, *packing);
}

/// A position counted from the start, which is below `limit`.
Size place_in(const Sequence& sequence, Value position, const Size& limit) {
  ir::Builder& builder = position.builder();
  const Size given = to_sizes(position)[0];
  const Size length = sequence.length();
  constexpr std::string_view kMessage = "position {} is out of range for a sequence of {}";
  builder.require(less_equal(-length, given), kMessage, {given, length});
  builder.require(less(given, limit), kMessage, {given, length});
  return builder.is_nonnegative(given) ? given : select(less(given, 0), given + length, given);
}

/// Its elements, if both they and the position can be known now.
std::optional<Values> as_list(const Sequence& sequence, const Size& position) {
  const std::optional<int64_t> length = sequence.listable_length();
  if (!length || !position.is_constant()) return std::nullopt;
  if (sequence.is_listed()) return sequence.elements;
  Values elements;
  for (int64_t i = 0; i < *length; ++i)
    elements.push_back(element_at(sequence, size_scalar(sequence.data.builder(), i)));
  return elements;
}

/// The shape of a ragged sequence's elements, which must agree, but for the total along `summed`.
Shape agreed_shape(const Sequence& sequence, int summed) {
  Shape shape;
  for (const std::optional<Size>& known : sequence.packing.extents) {
    const auto axis = static_cast<int>(shape.size());
    if (known) {
      shape.push_back(*known);
      continue;
    }
    const Value column = pick(sequence.table, 1, axis + 1);
    const Size total = read_extent_from(reduce(ReduceKind::kSum, column, {0}));
    if (axis == summed) {
      shape.push_back(total);
      continue;
    }
    const Size most = read_extent_from(reduce(ReduceKind::kMax, pad(column, {1}, {0}), {0}));
    column.builder().require(equal(most * sequence.length(), total),
                             "the tensors to be joined differ along axis {}", {axis});
    shape.push_back(most);
  }
  return shape;
}

/// The elements of a packed sequence along a new first axis.
Value rows_of(const Sequence& sequence) {
  if (!sequence.table) return sequence.data;
  const int lead = sequence.packing.lead;
  const Shape stored = with_axis_first(agreed_shape(sequence, -1), lead);
  return move_axis(reshape(sequence.data, join({sequence.length()}, stored)), 1, lead + 1);
}

}  // namespace

void Packing::vary(size_t axis) {
  extents[axis].reset();
  if (lead < 0) lead = static_cast<int>(axis);
}

void Packing::widen(const Packing& other) {
  if (dtype != other.dtype)
    fail("a sequence cannot hold both {} and {}", name_of(dtype), name_of(other.dtype));
  if (extents.size() != other.extents.size()) {
    throw ir::BranchRanksDiffer(
        fmt::format("a sequence that is laid out at run time holds tensors of different ranks, {} and {}",
                    extents.size(), other.extents.size()));
  }
  if (lead < 0) lead = other.lead;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] != other.extents[axis]) vary(axis);
  }
}

Sequence Sequence::stacked(Value rows) {
  return {{}, packing_of(rows.dtype(), extents(rows, 1, rows.rank())), rows};
}

Sequence Sequence::split(Value x, int axis, Value lengths, Value ends) {
  ir::Builder& builder = x.builder();
  Shape across = x.shape();
  across[static_cast<size_t>(axis)] = 1;
  Values columns = {ends * size_scalar(builder, product(across))};
  for (int i = 0; i < x.rank(); ++i)
    columns.push_back(i == axis ? lengths : size_scalar(builder, x.extent(i)));
  for (Value& column : columns) column = unsqueeze(broadcast(column, lengths.shape()), {1});
  Packing packing = packing_of(x.dtype(), x.shape());
  packing.vary(static_cast<size_t>(axis));
  return {{}, packing, in_a_row(move_axis(x, axis, 0)), concat(columns, 1)};
}

Size Sequence::length() const {
  return is_listed() ? Size(std::ssize(elements)) : (table ? table : data).extent(0);
}

std::optional<int64_t> Sequence::listable_length() const {
  const Size count = length();
  if (is_listed() || (count.is_constant() && count.constant() <= kMostSpelledOut)) return count.constant();
  return std::nullopt;
}

std::optional<Packing> Sequence::find_packing() const {
  if (!is_listed()) return packing;
  if (elements.empty()) return std::nullopt;
  Packing common = packing_of(elements[0].dtype(), elements[0].shape());
  for (const Value element : elements) common.widen(packing_of(element.dtype(), element.shape()));
  return common;
}

Sequence pack(ir::Builder& builder, const Sequence& sequence, const Packing& packing) {
  if (sequence.is_listed()) return pack_list(builder, sequence.elements, packing);
  if (!packing.is_ragged()) return sequence;
  if (sequence.table) return {{}, packing, data_led_by(sequence, packing.lead), sequence.table};

  const Value rows = sequence.data;
  const Shape shape = extents(rows, 1, rows.rank());
  const Size& count = rows.extent(0);
  const Value data = in_a_row(move_axis(rows, packing.lead + 1, 1));
  const Value first = sizes_tensor(builder, join({product(shape)}, shape), {1, rows.rank()});
  if (count == 1) return {{}, packing, data, first};
  const Value ends = (positions(builder, count, 0, 2) + 1) * slice(first, 1, 0, 1);
  const Value shapes = broadcast(slice(first, 1, 1, rows.rank() - 1), {count, rows.rank() - 1});
  return {{}, packing, data, ir::concat({ends, shapes}, 1)};
}

Value element_at(const Sequence& sequence, Value position) {
  if (sequence.is_listed()) {
    if (position.constant() == nullptr)
      return element_at(packed_to_fit(position.builder(), sequence), position);
    return sequence.elements[static_cast<size_t>(place_in(sequence, position, sequence.length()).constant())];
  }
  if (!sequence.table) return gather(sequence.data, position, 0);

  const Value row = gather(sequence.table, position, 0);
  Shape shape;
  for (const std::optional<Size>& known : sequence.packing.extents)
    shape.push_back(known ? *known : read_extent_from(slice(row, 0, std::ssize(shape) + 1, 1)));
  const Size end = read_extent_from(slice(row, 0, 0, 1));
  const Value numbers = slice(sequence.data, 0, end - product(shape), product(shape));
  return move_axis(reshape(numbers, with_axis_first(shape, sequence.packing.lead)), 0, sequence.packing.lead);
}

Sequence with_element(const Sequence& sequence, Value element, Value position) {
  ir::Builder& builder = element.builder();
  const Size length = sequence.length();
  const Size place = position ? place_in(sequence, position, length + 1) : length;
  if (std::optional<Values> elements = as_list(sequence, length == 0 ? length : place)) {
    if (!elements->empty()) ir::require_same_dtype({elements->front(), element});
    elements->insert(elements->begin() + (length == 0 ? 0 : place.constant()), element);
    return {std::move(*elements)};
  }
  Packing packing = packed_to_fit(builder, sequence).packing;
  packing.widen(packing_of(element.dtype(), element.shape()));
  const Sequence whole = pack(builder, sequence, packing);
  const Sequence single = pack_list(builder, {element}, packing);
  if (place == length) return chained({whole, single});
  return chained({stretch_of(whole, 0, place), single, stretch_of(whole, place, length)});
}

Sequence without_element(const Sequence& sequence, Value position) {
  const Size place = place_in(sequence, position, sequence.length());
  if (std::optional<Values> elements = as_list(sequence, place)) {
    elements->erase(elements->begin() + place.constant());
    return {std::move(*elements)};
  }
  const Sequence whole = packed_to_fit(position.builder(), sequence);
  return chained({stretch_of(whole, 0, place), stretch_of(whole, place + 1, whole.length())});
}

Value concatenated(const Sequence& sequence, int64_t axis) {
  if (sequence.is_listed()) {
    if (sequence.elements.empty()) fail("the sequence is empty");
    return concat(sequence.elements, axis);
  }
  const int64_t rank = std::ssize(sequence.packing.extents);
  if (axis < -rank || axis >= rank) fail("there is no axis {} in tensors of rank {}", axis, rank);
  const auto along = static_cast<int>(axis < 0 ? axis + rank : axis);
  if (!sequence.packing.extents[static_cast<size_t>(along)]) {
    const Shape stored = with_axis_first(agreed_shape(sequence, along), along);
    return move_axis(reshape(data_led_by(sequence, along), stored), 0, along);
  }
  const Value rows = rows_of(sequence);
  Shape shape = extents(rows, 1, rows.rank());
  shape[static_cast<size_t>(along)] = rows.extent(0) * rows.extent(along + 1);
  return reshape(move_axis(rows, 0, along), shape);
}

Value stacked_along(const Sequence& sequence, int64_t axis) {
  if (!sequence.is_listed()) return move_axis(rows_of(sequence), 0, axis);
  Values parts;
  for (const Value element : sequence.elements) parts.push_back(unsqueeze(element, {axis}));
  return concatenated({parts}, axis);
}

}  // namespace ferrule::onnx
