// Builds the IR of a method's statements, with regions for its branches and loops.
#pragma once

#include <span>

#include "import/pte/flow.h"
#include "import/pte/memory.h"

namespace ferrule::pte {

class Machine {
 public:
  Machine(ir::Builder& builder, Container& container, const Method& method);

  Memory& memory() { return memory_; }
  /// An error names the instruction.
  void run(const Statement& statement);

 private:
  using Span = std::span<const Statement>;

  void run_all(Span statements);
  void step(size_t index);
  void branch(const Statement& branch);
  void loop(const Statement& loop);
  void start_loop(const Statement& loop);
  Values pass(const Statement& loop, Span rest, const Values& carried);

  void blame(size_t index);
  Value passes(const Test& test) const;
  Values values_of(const std::vector<SlotId>& slots) const;
  void set_values(const std::vector<SlotId>& slots, std::span<const Value> values);

  ir::Builder& builder_;
  Container& container_;
  const Method& method_;
  Memory memory_;
  /// The stacks whose loop is being tried, with the shapes of their rows.
  std::map<SlotId, Shape> rows_;
  /// How many more statements may be built.
  int64_t patience_;
};

}  // namespace ferrule::pte
