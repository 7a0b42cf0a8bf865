#include "export/pte/emitter.h"

#include <algorithm>

#include "export/pte/bounds.h"

namespace ferrule::pte_export {
namespace {

TensorSlot slot_of_type(const ir::Type& type) {
  return {type.dtype, largest_shape(type), !constant_extents(type.shape)};
}

}  // namespace

SlotId Emitter::add(Slot slot) {
  assembly_.slots.push_back(std::move(slot));
  return static_cast<SlotId>(assembly_.slots.size() - 1);
}

SlotId Emitter::literal(const Literal& value) {
  // NaN has no order, and the two zeros compare equal.
  if (std::holds_alternative<double>(value)) return add(value);
  const auto found = literals_.find(value);
  return found != literals_.end() ? found->second : literals_[value] = add(value);
}

SlotId Emitter::with_buffer(TensorSlot tensor, bool is_lasting) {
  tensor.buffer = assembly_.buffers.size();
  assembly_.buffers.push_back(
      {ir::checked_count(tensor.sizes) * static_cast<int64_t>(size_of(tensor.dtype)), is_lasting});
  return add(std::move(tensor));
}

SlotId Emitter::tensor(const ir::Type& type) { return with_buffer(slot_of_type(type), false); }

SlotId Emitter::stack(const ir::Type& type) {
  return with_buffer({type.dtype, largest_shape(type), true}, false);
}

// A caller may pass the last outputs back, which are then copied one by one, so none may lie in an input.
SlotId Emitter::input(const ir::Type& type) { return with_buffer(slot_of_type(type), true); }

SlotId Emitter::state(const std::string& name, const ir::Tensor& initial) {
  TensorSlot slot = slot_of_type({initial.dtype(), ir::to_shape(initial.shape())});
  if (initial.count() > 0) {
    slot.name = name;
    slot.data = assembly_.data.size();
    assembly_.data.push_back(initial);
  }
  return with_buffer(std::move(slot), true);
}

SlotId Emitter::constant(const ir::Tensor& value) {
  TensorSlot slot = slot_of_type({value.dtype(), ir::to_shape(value.shape())});
  if (value.count() == 0) return with_buffer(std::move(slot), false);
  slot.data = assembly_.data.size();
  assembly_.data.push_back(value);
  return add(std::move(slot));
}

SlotId Emitter::view(SlotId source, const ir::Type& type, const std::function<SlotId()>& shape) {
  const TensorSlot& lender = assembly_.tensor(source);
  TensorSlot slot = slot_of_type(type);
  slot.buffer = lender.buffer;
  slot.is_borrowed = slot.is_dynamic || lender.is_dynamic || lender.is_borrowed;
  if (!slot.is_borrowed) {
    if (!lender.buffer) slot.data = lender.data;
    return add(std::move(slot));
  }
  const SlotId borrower = add(std::move(slot));
  call("executorch_prim::et_view", "default", {source, shape(), borrower});
  return borrower;
}

void Emitter::call(std::string_view name, std::string_view overload, SlotIds arguments) {
  auto& operators = assembly_.operators;
  const std::pair<std::string, std::string> wanted(name, overload);
  const auto index = static_cast<size_t>(std::ranges::find(operators, wanted) - operators.begin());
  if (index == operators.size()) operators.push_back(wanted);
  assembly_.instructions.push_back({Instruction::Kind::kKernel, index, std::move(arguments)});
}

SlotId Emitter::compute(std::string_view name, SlotIds operands) {
  const SlotId result = operands.emplace_back(variable());
  call(fmt::format("executorch_prim::{}", name), "Scalar", std::move(operands));
  return result;
}

SlotId Emitter::extent(SlotId tensor, int64_t axis) {
  const SlotId result = variable();
  call("aten::sym_size", "int", {tensor, integer(axis), result});
  return result;
}

void Emitter::delegate(size_t blob, SlotIds arguments) {
  assembly_.instructions.push_back({Instruction::Kind::kDelegate, blob, std::move(arguments)});
}

void Emitter::move(SlotId source, SlotId destination) {
  assembly_.instructions.push_back({Instruction::Kind::kMove, 0, {source, destination}});
}

// Unlike copy_, clone gives its destination the source's shape, and takes every element type.
void Emitter::copy_to(SlotId source, SlotId destination) {
  call("aten::clone", "out", {source, literal({}), destination, destination});
}

SlotId Emitter::copy(SlotId source) {
  const TensorSlot& original = assembly_.tensor(source);
  const SlotId destination = with_buffer({original.dtype, original.sizes, original.is_dynamic}, false);
  copy_to(source, destination);
  return destination;
}

void Emitter::assign(const SlotIds& destinations, SlotIds sources) {
  for (size_t i = 0; i < sources.size(); ++i) {
    const auto holds_source = [&](SlotId destination) {
      return assembly_.tensor(destination).buffer == assembly_.tensor(sources[i]).buffer;
    };
    if (sources[i] != destinations[i] && std::ranges::any_of(destinations, holds_source))
      sources[i] = copy(sources[i]);
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i] != destinations[i]) copy_to(sources[i], destinations[i]);
  }
}

size_t Emitter::jump_unless(SlotId condition, size_t destination) {
  assembly_.instructions.push_back({Instruction::Kind::kJumpIfFalse, destination, {condition}});
  return assembly_.instructions.size() - 1;
}

void Emitter::land(size_t jump) { assembly_.instructions[jump].target = assembly_.instructions.size(); }

void Emitter::branch(SlotId condition, const Code& then_code, const Code& else_code) {
  const size_t to_else = jump_unless(condition);
  then_code();
  const size_t to_end = jump_unless(literal(false));
  land(to_else);
  else_code();
  land(to_end);
}

void Emitter::repeat_while(const std::function<SlotId()>& condition, const Code& body) {
  const size_t head = assembly_.instructions.size();
  const size_t to_end = jump_unless(condition());
  body();
  jump_unless(literal(false), head);
  land(to_end);
}

void Emitter::repeat(SlotId count, const std::function<void(SlotId position)>& body) {
  const SlotId position = variable();
  move(integer(0), position);
  const size_t head = assembly_.instructions.size();
  body(position);
  call("executorch_prim::add", "Scalar", {position, integer(1), position});
  jump_unless(compute("eq", {position, count}), head);
}

// The runtime has no assertion. A view of one element as two fails with an error, in every build.
void Emitter::require(SlotId condition) {
  if (failure_.empty()) {
    TensorSlot pair{DType::kInt64, {2}};
    pair.is_borrowed = true;
    failure_ = {constant(ir::Tensor::from_integers({0}, {1})), list(ListSlot::Kind::kIntegers, {integer(2)}),
                add(std::move(pair))};
  }
  branch(
      condition, [] {}, [&] { call("executorch_prim::et_view", "default", failure_); });
}

}  // namespace ferrule::pte_export
