// One method of a .pte file as plain data, before its memory is planned.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ferrule/compiler.hpp"
#include "ir/graph.h"

namespace ferrule::pte_export {

/// Indexes Assembly::slots, which become the file's values.
using SlotId = int32_t;
using SlotIds = std::vector<SlotId>;

/// Memory in the arena, which several tensors may share.
struct Buffer {
  int64_t bytes = 0;
  /// An input's or a state's, which nothing else may ever use.
  bool is_lasting = false;
  int64_t offset = 0;
};

struct TensorSlot {
  DType dtype = DType::kNone;
  /// If it is dynamic, the largest.
  std::vector<int64_t> sizes;
  bool is_dynamic = false;
  /// Where its elements lie, unless they are a constant's.
  std::optional<size_t> buffer;
  /// Indexes Assembly::data: a constant's elements, or with a buffer, a state's first.
  std::optional<size_t> data;
  /// It gets its address at run time, from et_view.
  bool is_borrowed = false;
  /// Only for a state.
  std::string name;
};

struct ListSlot {
  enum class Kind : uint8_t { kIntegers, kTensors, kOptionalTensors };

  Kind kind = Kind::kIntegers;
  SlotIds items;
};

using Literal = std::variant<std::monostate, bool, int64_t, double, std::string>;
using Slot = std::variant<Literal, TensorSlot, ListSlot>;

struct Instruction {
  enum class Kind : uint8_t { kKernel, kDelegate, kMove, kJumpIfFalse };

  Kind kind = Kind::kKernel;
  /// The index of the operator, of the blob, or of the instruction to jump to.
  size_t target = 0;
  SlotIds arguments;
};

struct Port {
  SlotId slot = 0;
  std::string name;
  /// Only for an input.
  std::vector<Extent> shape = {};
};

struct Assembly {
  std::vector<Slot> slots;
  std::vector<Buffer> buffers;
  std::vector<ir::Tensor> data;
  std::vector<Instruction> instructions;
  /// Names and overloads.
  std::vector<std::pair<std::string, std::string>> operators;
  /// XNNPACK's.
  std::vector<ir::Tensor> blobs;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  int64_t arena_bytes = 0;

  const Slot& slot(SlotId id) const { return slots[static_cast<size_t>(id)]; }
  const TensorSlot& tensor(SlotId id) const { return std::get<TensorSlot>(slot(id)); }
};

/// As c10::ScalarType numbers it.
int8_t scalar_type_of(DType dtype);

/// Gives each buffer its offset, and the arena its size.
void plan_arena(Assembly& assembly);

}  // namespace ferrule::pte_export
