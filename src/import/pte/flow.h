// A method's jumps as nested branches and loops, and what passes through each.
#pragma once

#include "import/pte/method.h"

namespace ferrule::pte {

/// The cells whose contents will be read, each with a slot that reads it.
using Live = std::map<Cell, SlotId>;

/// Passes if the truth of a slot is `truth`. With no slot it always does.
struct Test {
  SlotId slot = kNoSlot;
  bool truth = true;
};

struct Statement {
  enum class Kind : uint8_t {
    /// The instruction `begin`.
    kStep,
    /// Runs `body` if the test passes, and else `otherwise`.
    kBranch,
    /// Runs `body`, and again if the test then passes.
    kLoop,
    /// In a loop's body itself: leaves the loop unless the test passes.
    kExit,
  };

  Kind kind = Kind::kStep;
  /// Its instructions.
  size_t begin = 0;
  size_t end = 0;
  Test test;
  std::vector<Statement> body;
  std::vector<Statement> otherwise;

  /// A loop with no test of its own is built as: the body's first `lead` statements, and then for as long as
  /// the exit after them is not taken, the rest and these again.
  std::optional<size_t> lead;
  /// For a loop that adds 1 to a slot until that equals another.
  SlotId counter = kNoSlot;
  SlotId count = kNoSlot;
  /// The et_copy_index instructions with which a loop fills its stacks.
  std::vector<size_t> stacks;

  /// What a branch gives, or a loop carries.
  std::vector<SlotId> carried;
  /// At the start of a loop's pass; and at the end of any statement but a step.
  Live live_before;
  Live live_after;
};

using Statements = std::vector<Statement>;

/// Refuses jumps that do not nest.
Statements find_structure(Method& method);

/// Fills in what each branch and loop carries, and returns what is live at the start.
Live mark_live(const Method& method, Statements& statements, const std::vector<SlotId>& read_at_end);

}  // namespace ferrule::pte
