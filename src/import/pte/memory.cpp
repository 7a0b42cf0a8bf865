#include "import/pte/memory.h"

#include "import/common/formulas.h"

namespace ferrule::pte {
namespace {

/// The bytes of `x`, which lies in memory as `writer` says, as the tensor `reader`.
Value reinterpreted(Value x, const Slot& writer, const Slot& reader) {
  if (writer.dtype != reader.dtype) {
    unsupported("memory that holds {} is read as {}, which is not supported", name_of(writer.dtype),
                name_of(reader.dtype));
  }
  x = transpose(x, writer.order);
  if (reader.bytes < writer.bytes && !writer.is_dynamic)
    x = slice(reshape(x, {product(x.shape())}), 0, 0, ir::checked_count(reader.sizes));
  return transpose(reshape(x, ir::to_shape(ir::permuted(reader.sizes, reader.order))),
                   ir::inverse(reader.order));
}

}  // namespace

std::optional<ir::Tensor> stored_tensor(Container& container, const Slot& slot) {
  if (!slot.has_bytes() || slot.bytes == 0) return std::nullopt;
  return container.bytes_of(*slot.tensor)
      .as_tensor(slot.dtype, ir::permuted(slot.sizes, slot.order))
      .transposed(ir::inverse(slot.order));
}

Value conformed(Value x, const Slot& slot) {
  x = cast(x, slot.dtype);
  const Shape shape = ir::to_shape(slot.sizes);
  if (x.shape().size() != shape.size()) return reshape(x, shape);
  return slot.is_dynamic || x.shape() == shape ? x : require_shape(x, shape, "a result");
}

Memory::Memory(ir::Builder& builder, Container& container, const Method& method)
    : builder_(&builder),
      container_(&container),
      method_(&method),
      constants_(std::make_shared<std::map<SlotId, Value>>()) {}

aten::Item Memory::read(SlotId id) const {
  if (id == kNoSlot) return {};
  const Slot& slot = method_->slots[id];
  if (slot.row_count != kNoSlot && !slot.sizes.empty()) {
    const Value rows = read_tensor(id);
    const Size count = read(slot.row_count).as<aten::Number>()->size;
    return slice(rows, 0, 0, select(less(count, 0), rows.extent(0), builder_->min(count, rows.extent(0))));
  }
  if (slot.tensor != nullptr) return read_tensor(id);
  if (!slot.items) {
    const auto found = contents_.find(slot.cell);
    return found != contents_.end() ? found->second.item : slot.literal;
  }
  aten::Items items;
  for (const SlotId item : *slot.items) items.push_back(read(item));
  return items;
}

Value Memory::read_tensor(SlotId id) const {
  const Slot& slot = method_->slots[id];
  if (const auto found = contents_.find(slot.cell); found != contents_.end()) {
    const Slot& writer = method_->slots[found->second.writer];
    const Value x = conformed(found->second.item.to_value(*builder_), writer);
    if (&writer == &slot) return x;
    if (!slot.is_stack) return reinterpreted(x, writer, slot);
  }
  if (slot.is_stack || slot.bytes == 0) return full(*builder_, ir::to_shape(slot.sizes), 0, slot.dtype);
  if (!slot.has_bytes() || slot.cell.arena != 0)
    unsupported("value {} is read from memory that nothing wrote, or that a tensor overlaps in part", id);
  Value& constant = (*constants_)[id];
  if (!constant) constant = builder_->constant(*stored_tensor(*container_, slot));
  return constant;
}

Value Memory::value(SlotId id) const { return read(id).to_exact_value(*builder_); }

Value Memory::whole(SlotId id) const {
  return method_->slots[id].tensor != nullptr ? read_tensor(id) : value(id);
}

void Memory::write(SlotId id, const aten::Item& item) {
  store(id, item);
  if (const SlotId count = method_->slots[id].row_count; count != kNoSlot) clear(count);
}

void Memory::store(SlotId id, const aten::Item& item) {
  const Slot& slot = method_->slots[id];
  if (slot.tensor == nullptr && item.as<aten::Number>() == nullptr && !item.is_none())
    unsupported("value {} is not a tensor, and cannot take {}", id, item.describe());
  clear(id);
  const auto* tensor = item.as<aten::Tensor>();
  contents_[slot.cell] = {tensor != nullptr ? aten::Item(tensor->read()) : item, id};
}

void Memory::set_whole(SlotId id, Value value) {
  store(id, method_->slots[id].tensor != nullptr ? aten::Item(value) : aten::Item(aten::Number::read(value)));
}

void Memory::change(SlotId id, Value value) {
  write(id, value);
  for (SlotId lender = method_->slots[id].lender; lender != kNoSlot; lender = method_->slots[lender].lender)
    write(lender, reshape(value, read_tensor(lender).shape()));
}

void Memory::clear(SlotId id) {
  const Slot& slot = method_->slots[id];
  contents_.erase(slot.cell);
  if (slot.cell.arena == 0) return;
  auto first = contents_.lower_bound(slot.cell);
  if (first != contents_.begin()) {
    const auto& [cell, content] = *std::prev(first);
    if (cell.arena == slot.cell.arena &&
        cell.offset + method_->slots[content.writer].bytes > slot.cell.offset)
      --first;
  }
  contents_.erase(first, contents_.lower_bound({slot.cell.arena, slot.cell.offset + slot.bytes}));
}

}  // namespace ferrule::pte
