// One method of a .pte file, with every index checked.
#pragma once

#include <compare>
#include <map>
#include <memory>
#include <optional>

#include "import/aten/item.h"
#include "import/pte/container.h"
#include "import/pte/xnnpack_blob.h"

namespace ferrule::pte {

using namespace importing;

/// Indexes Method::slots.
using SlotId = size_t;
inline constexpr SlotId kNoSlot = SIZE_MAX;

/// Where a slot's contents are. Tensors that are planned at one place have one cell. Any other slot has its
/// own, in arena 0.
struct Cell {
  uint32_t arena = 0;
  uint64_t offset = 0;

  friend auto operator<=>(const Cell&, const Cell&) = default;
};

/// One of the file's values, which instructions read and write.
struct Slot {
  Cell cell;
  /// For what is neither a tensor nor a list of slots: what it starts as.
  aten::Item literal;
  /// For a list of slots. kNoSlot is None.
  std::optional<std::vector<SlotId>> items;
  bool is_written = false;
  bool is_input = false;

  /// Null unless it is a tensor, which the rest describes.
  const fb::Tensor* tensor = nullptr;
  DType dtype = DType::kNone;
  /// If it is dynamic, the largest.
  Integers sizes;
  ir::Order order;
  uint64_t bytes = 0;
  bool is_dynamic = false;
  /// The slot whose memory et_view gives it.
  SlotId lender = kNoSlot;
  /// A loop fills it row by row, and nothing else writes it. find_structure() sets this.
  bool is_stack = false;
  /// et_copy_index ends a dynamic tensor at the row that it writes, but later rows stay in memory. This slot,
  /// which is not the file's, then holds how many rows count. It is -1 while all do.
  SlotId row_count = kNoSlot;

  bool has_bytes() const { return tensor != nullptr && (tensor->data_index() > 0 || is_external(*tensor)); }
  /// Whether it may hold different things at different times.
  bool is_variable() const;
};

struct Instruction {
  enum class Kind : uint8_t {
    kNothing,
    kKernel,
    kDelegate,
    kMove,
    /// et_view: a tensor and a shape.
    kView,
    /// et_copy_index: the tensor that is changed, a row for it, and the row's index.
    kCopyRow,
    /// A copy_ that needs nothing of the tensor that it replaces, which is its first result.
    kOverwrite,
    /// To `destination`, unless its argument holds.
    kJump,
  };

  Kind kind = Kind::kNothing;
  /// As the file spells it.
  std::string name;
  /// A kernel's operator in the ATen table.
  std::string target;
  bool is_out_variant = false;
  std::vector<SlotId> arguments;
  std::vector<SlotId> results;
  /// Those of the arguments that it changes in place.
  std::vector<SlotId> changed;
  size_t destination = 0;
  std::shared_ptr<const XnnpackBlob> blob;
};

struct Method {
  std::vector<Slot> slots;
  std::vector<SlotId> inputs;
  std::vector<SlotId> outputs;
  std::vector<Instruction> instructions;

  /// With those whose memory a changed tensor borrows, and their row counts.
  std::vector<SlotId> slots_written(const Instruction& instruction) const;
};

/// Adds the operators and delegates that Ferrule lacks, each with its number of uses.
void count_missing(const fb::Method& method, std::map<std::string, int>& operators,
                   std::map<std::string, int>& delegates);

/// For a method that has none missing.
Method read_method(const Container& container, const fb::Method& method);

/// Its instructions, from all its chains.
size_t instruction_count(const fb::Method& method);

std::vector<Slot> read_slots(const fb::Method& method);
/// Fails on an index that is not one of so many slots.
SlotId checked_slot(int64_t index, size_t count);

}  // namespace ferrule::pte
