#include <algorithm>

#include "import/pte/method.h"

namespace ferrule::pte {
namespace {

void read_tensor(const fb::Tensor& tensor, const fb::Method& method, Slot& slot) {
  slot.tensor = &tensor;
  slot.dtype = aten::dtype_of_scalar_type(tensor.scalar_type());
  slot.sizes = numbers_of(tensor.sizes());
  slot.bytes = byte_count(tensor);
  slot.order = numbers_of<int>(tensor.dim_order());
  slot.is_dynamic = tensor.dynamism() != fb::Dynamism::Static;
  if (tensor.dynamism() == fb::Dynamism::Unbounded)
    unsupported("a tensor's size has no bound: give each dynamic dimension a maximum, and export again");
  if (tensor.storage_offset() != 0 || tensor.layout() != 0)
    unsupported("sparse tensors and storage offsets are not supported");
  if (slot.order.size() != slot.sizes.size() ||
      !std::ranges::is_permutation(slot.order, ir::row_major(slot.sizes.size())))
    invalid_file("its dim order does not fit its {} axes", slot.sizes.size());

  const fb::Allocation* place = tensor.allocation();
  if (place == nullptr || slot.bytes == 0) return;
  slot.cell = {place->arena(), uint64_t{place->offset_high()} << 32 | place->offset_low()};
  const int64_t room = place->arena() == 0 ? 0 : number_at(method.arena_sizes(), place->arena(), "arena");
  if (std::cmp_greater(slot.bytes, room) || slot.cell.offset > static_cast<uint64_t>(room) - slot.bytes)
    invalid_file("it does not lie within its arena");
}

std::vector<SlotId> slot_list(const Integers& indices, size_t count, bool takes_none) {
  std::vector<SlotId> items;
  for (const int64_t index : indices)
    items.push_back(takes_none && index == -1 ? kNoSlot : checked_slot(index, count));
  return items;
}

void read_slot(const fb::Value& value, const fb::Method& method, Slot& slot) {
  using aten::Number;
  const size_t count = count_of(method.values());
  if (value.value() == nullptr && value.value_type() != fb::AnyValue::Null) invalid_file("it is missing");
  aten::Items list;
  switch (value.value_type()) {
    case fb::AnyValue::Null:
      break;
    case fb::AnyValue::Int:
      slot.literal = Number::of_integer(value.value_as_Int()->value());
      break;
    case fb::AnyValue::Bool:
      slot.literal = Number::of_bool(value.value_as_Bool()->value() ? 1 : 0);
      break;
    case fb::AnyValue::Double:
      slot.literal = Number::of_real(value.value_as_Double()->value());
      break;
    case fb::AnyValue::String:
      slot.literal = text_of(value.value_as_String()->value());
      break;
    case fb::AnyValue::Tensor:
      read_tensor(*value.value_as_Tensor(), method, slot);
      break;
    case fb::AnyValue::IntList:
      slot.items = slot_list(numbers_of(value.value_as_IntList()->items()), count, false);
      break;
    case fb::AnyValue::TensorList:
      slot.items = slot_list(numbers_of(value.value_as_TensorList()->items()), count, false);
      break;
    case fb::AnyValue::OptionalTensorList:
      slot.items = slot_list(numbers_of(value.value_as_OptionalTensorList()->items()), count, true);
      break;
    case fb::AnyValue::DoubleList:
      for (const double real : numbers_of<double>(value.value_as_DoubleList()->items()))
        list.emplace_back(Number::of_real(real));
      slot.literal = list;
      break;
    case fb::AnyValue::BoolList:
      for (const int64_t holds : numbers_of(value.value_as_BoolList()->items()))
        list.emplace_back(Number::of_bool(holds != 0 ? 1 : 0));
      slot.literal = list;
      break;
    default:
      unsupported("it is of a kind that ExecuTorch 1.4 does not have");
  }
}

}  // namespace

bool Slot::is_variable() const {
  return is_written || (tensor != nullptr && (is_input || cell.arena != 0 || (bytes > 0 && !has_bytes())));
}

SlotId checked_slot(int64_t index, size_t count) {
  if (index < 0 || std::cmp_greater_equal(index, count))
    invalid_file("there is no value {} among {}", index, count);
  return static_cast<SlotId>(index);
}

std::vector<Slot> read_slots(const fb::Method& method) {
  std::vector<Slot> slots(count_of(method.values()));
  for (SlotId id = 0; id < slots.size(); ++id) {
    slots[id].cell.offset = id;
    try {
      read_slot(table_at(method.values(), id, "value"), method, slots[id]);
    } catch (const Error& error) {
      throw within(fmt::format("value {}", id), error);
    }
  }
  for (const Slot& slot : slots) {
    const auto is_list = [&](SlotId id) { return id != kNoSlot && slots[id].items; };
    if (slot.items && std::ranges::any_of(*slot.items, is_list)) invalid_file("a list holds a list");
  }
  return slots;
}

}  // namespace ferrule::pte
