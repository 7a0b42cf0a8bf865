// Adds slots and instructions to an assembly.
#pragma once

#include <functional>
#include <string_view>

#include "export/pte/assembly.h"

namespace ferrule::pte_export {

class Emitter {
 public:
  using Code = std::function<void()>;

  explicit Emitter(Assembly& assembly) : assembly_(assembly) {}

  /// Shared by all who ask, and so never written.
  SlotId literal(const Literal& value);
  SlotId integer(int64_t value) { return literal(value); }
  /// For a number that instructions write.
  SlotId variable(const Literal& first = int64_t{0}) { return add(first); }
  SlotId list(ListSlot::Kind kind, SlotIds items) { return add(ListSlot{kind, std::move(items)}); }

  /// With a buffer of its own.
  SlotId tensor(const ir::Type& type);
  /// For et_copy_index, which gives it as many rows as it has written.
  SlotId stack(const ir::Type& type);
  SlotId input(const ir::Type& type);
  SlotId state(const std::string& name, const ir::Tensor& initial);
  SlotId constant(const ir::Tensor& value);
  /// The elements of `source` in another shape, with no copy. `shape` gives the list of its extents.
  SlotId view(SlotId source, const ir::Type& type, const std::function<SlotId()>& shape);

  void call(std::string_view name, std::string_view overload, SlotIds arguments);
  /// An operator of executorch_prim. Returns its result.
  SlotId compute(std::string_view name, SlotIds operands);
  SlotId extent(SlotId tensor, int64_t axis);
  void delegate(size_t blob, SlotIds arguments);
  /// Of a number.
  void move(SlotId source, SlotId destination);

  /// A copy of a tensor, in a buffer of its own.
  SlotId copy(SlotId source);
  /// Copies tensors as if all at once: a source may lie in a destination.
  void assign(const SlotIds& destinations, SlotIds sources);

  /// A condition is a bool, or a tensor of one.
  void branch(SlotId condition, const Code& then_code, const Code& else_code);
  void repeat_while(const std::function<SlotId()>& condition, const Code& body);
  /// For a count that is not 0.
  void repeat(SlotId count, const std::function<void(SlotId position)>& body);
  /// Fails the call unless the condition holds.
  void require(SlotId condition);

 private:
  SlotId add(Slot slot);
  SlotId with_buffer(TensorSlot tensor, bool is_lasting);
  void copy_to(SlotId source, SlotId destination);
  /// Returns the jump, for land().
  size_t jump_unless(SlotId condition, size_t destination = 0);
  void land(size_t jump);

  Assembly& assembly_;
  std::map<Literal, SlotId> literals_;
  /// The arguments of a call that fails.
  SlotIds failure_;
};

}  // namespace ferrule::pte_export
