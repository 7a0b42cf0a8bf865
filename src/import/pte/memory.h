// What a method's slots hold at one point, as values of the IR.
#pragma once

#include "import/pte/method.h"

namespace ferrule::pte {

/// A copy is a snapshot.
class Memory {
 public:
  Memory(ir::Builder& builder, Container& container, const Method& method);

  /// What another tensor left in the slot's cell is taken as a reshape of the same bytes.
  aten::Item read(SlotId id) const;
  /// A number is a tensor of rank 0 and of 64 bits, or a bool.
  Value value(SlotId id) const;
  /// The same, with any rows past the slot's row count.
  Value whole(SlotId id) const;

  void write(SlotId id, const aten::Item& item);
  /// The other way from whole(). It leaves the row count alone.
  void set_whole(SlotId id, Value value);
  /// In place, so that a tensor whose memory it borrows changes too.
  void change(SlotId id, Value value);
  /// Leaves the slot unwritten, in which case a stack reads as zeros.
  void clear(SlotId id);

 private:
  struct Content {
    aten::Item item;
    SlotId writer = kNoSlot;
  };

  Value read_tensor(SlotId id) const;
  void store(SlotId id, const aten::Item& item);

  ir::Builder* builder_;
  Container* container_;
  const Method* method_;
  std::shared_ptr<std::map<SlotId, Value>> constants_;
  /// No two overlap.
  std::map<Cell, Content> contents_;
};

/// A constant, or what a planned tensor starts as. Nothing if the file has no bytes for it.
std::optional<ir::Tensor> stored_tensor(Container& container, const Slot& slot);

/// With the slot's type, and unless that is dynamic, its shape.
Value conformed(Value x, const Slot& slot);

}  // namespace ferrule::pte
