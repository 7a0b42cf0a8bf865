#include "import/pte/machine.h"

#include <algorithm>

#include "import/pte/steps.h"
#include "ir/ops/control.h"
#include "ir/ops/reduce.h"

namespace ferrule::pte {
namespace {

constexpr int64_t kMostBuildsOfAStep = 1000;

/// Whether it depends on no dimension that was made after `marker`.
bool is_older(const Size& size, const Size& marker) {
  std::vector<ir::Dimension> dimensions;
  collect_dimensions(size, dimensions);
  return std::ranges::all_of(dimensions,
                             [&](const auto& each) { return each.id < marker.as_dimension()->id; });
}

}  // namespace

Machine::Machine(ir::Builder& builder, Container& container, const Method& method)
    : builder_(builder),
      container_(container),
      method_(method),
      memory_(builder, container, method),
      patience_(kMostBuildsOfAStep * std::ssize(method.instructions)) {}

void Machine::run(const Statement& statement) {
  if (--patience_ < 0) unsupported("its loops nest too deeply");
  if (statement.kind == Statement::Kind::kStep) step(statement.begin);
  if (statement.kind == Statement::Kind::kBranch) branch(statement);
  if (statement.kind == Statement::Kind::kLoop) loop(statement);
}

void Machine::run_all(Span statements) {
  for (const Statement& statement : statements) run(statement);
}

void Machine::blame(size_t index) {
  builder_.set_origin(std::make_shared<const ir::Origin>(
      ir::Origin{fmt::format("instruction_{}", index), method_.instructions[index].name}));
}

void Machine::step(size_t index) {
  const Instruction& step = method_.instructions[index];
  blame(index);
  const auto origin = builder_.origin();
  try {
    if (step.kind == Instruction::Kind::kCopyRow && rows_.contains(step.arguments[0])) {
      rows_[step.arguments[0]] = memory_.value(step.arguments[1]).shape();
    } else {
      build_step(builder_, container_, method_, step, memory_);
    }
  } catch (const Error& error) {
    throw within(origin->describe(), error);
  }
}

Value Machine::passes(const Test& test) const {
  Value holds = memory_.value(test.slot);
  if (holds.dtype() != DType::kBool)
    invalid_file("a jump's condition must be bool, not {}", name_of(holds.dtype()));
  if (product(holds.shape()) != 1)
    holds = equals(reduce(ReduceKind::kSum, cast(~holds, DType::kInt64), axis_range(0, holds.rank())), 0);
  return reshape(test.truth ? holds : ~holds, {});
}

Values Machine::values_of(const std::vector<SlotId>& slots) const {
  Values values;
  for (const SlotId id : slots) values.push_back(memory_.whole(id));
  return values;
}

void Machine::set_values(const std::vector<SlotId>& slots, std::span<const Value> values) {
  for (size_t i = 0; i < slots.size(); ++i) memory_.set_whole(slots[i], values[i]);
}

void Machine::branch(const Statement& branch) {
  blame(branch.begin);
  const Value condition = passes(branch.test);
  const Memory before = memory_;
  const auto side = [&](Span statements) {
    memory_ = before;
    run_all(statements);
    return values_of(branch.carried);
  };
  const Values results = ir::conditional(
      condition, [&] { return side(branch.body); }, [&] { return side(branch.otherwise); });
  memory_ = before;
  set_values(branch.carried, results);
}

void Machine::loop(const Statement& loop) {
  start_loop(loop);
  const Span body = loop.body;
  if (loop.lead) run_all(body.first(*loop.lead));
  blame(loop.end - 1);
  if (loop.counter != kNoSlot) {
    const Size passes = integer_in(memory_, loop.count) - integer_in(memory_, loop.counter);
    builder_.require(less(0, passes), "a loop that tests at its end cannot make {} passes", {passes});
  }
  Values initial = values_of(loop.carried);
  initial.insert(initial.begin(),
                 loop.lead ? passes(body[*loop.lead].test) : builder_.scalar(1, DType::kBool));
  const Memory before = memory_;
  const Values results = ir::loop(initial, [&](const Values& carried) {
    memory_ = before;
    set_values(loop.carried, std::span(carried).subspan(1));
    return pass(loop, loop.lead ? body.subspan(*loop.lead + 1) : body, carried);
  });
  memory_ = before;
  for (size_t i = 0; i < loop.carried.size(); ++i) {
    const SlotId id = loop.carried[i];
    if (id == loop.counter) {
      memory_.write(id, memory_.read(loop.count));
    } else if (loop.live_after.contains(method_.slots[id].cell)) {
      memory_.set_whole(id, results[i + 1]);
    }
  }
  // A stack that gets a row in each counted pass was made with just so many.
  for (const size_t copy : loop.stacks) {
    const std::vector<SlotId>& arguments = method_.instructions[copy].arguments;
    const auto is_copy = [&](const Statement& each) {
      return each.kind == Statement::Kind::kStep && each.begin == copy;
    };
    const SlotId count = method_.slots[arguments[0]].row_count;
    if (count != kNoSlot && arguments[2] == loop.counter && std::ranges::any_of(loop.body, is_copy))
      memory_.clear(count);
  }
}

/// Builds what is left of one pass. Returns whether there is another, and what it starts from.
Values Machine::pass(const Statement& loop, Span rest, const Values& carried) {
  const auto exit = std::ranges::find(rest, Statement::Kind::kExit, &Statement::kind);
  run_all({rest.begin(), exit});
  if (exit == rest.end()) {
    if (loop.lead) run_all(Span(loop.body).first(*loop.lead));
    Values next = values_of(loop.carried);
    next.insert(next.begin(), passes(loop.lead ? loop.body[*loop.lead].test : loop.test));
    return next;
  }
  const Memory here = memory_;
  const auto leave = [&] {
    Values last = carried;
    last[0] = builder_.scalar(0, DType::kBool);
    for (size_t i = 0; i < loop.carried.size(); ++i) {
      if (loop.live_after.contains(method_.slots[loop.carried[i]].cell))
        last[i + 1] = here.whole(loop.carried[i]);
    }
    return last;
  };
  return ir::conditional(
      passes(exit->test),
      [&] {
        return pass(loop, {exit + 1, rest.end()}, carried);
      },
      leave);
}

/// Gives a first value to each stack, and to whatever else the loop writes before it is read. Their types
/// come from a trial of one pass, in a region that is dropped.
void Machine::start_loop(const Statement& loop) {
  std::vector<SlotId> started;
  std::vector<SlotId> unstarted;
  std::map<Cell, SlotId> stacks;
  for (const size_t copy : loop.stacks) {
    const SlotId id = method_.instructions[copy].arguments[0];
    if (!stacks.emplace(method_.slots[id].cell, id).second)
      invalid_file("instruction {} stacks rows in memory that its loop fills with others too", copy);
    memory_.clear(id);
  }
  for (const SlotId id : loop.carried) {
    const Cell& cell = method_.slots[id].cell;
    if (stacks.contains(cell)) continue;
    if (const auto reader = loop.live_before.find(cell); reader != loop.live_before.end()) {
      started.push_back(reader->second);
    } else if (!loop.lead) {
      unstarted.push_back(id);
    }
  }
  if (stacks.empty() && unstarted.empty()) return;

  const Memory before = memory_;
  const Size marker = builder_.graph().new_dimension("");
  Values unknowns;
  for (const Value x : values_of(started)) unknowns.push_back(builder_.graph().new_value(x.type(), nullptr));
  for (const auto& entry : stacks) {
    const Integers& sizes = method_.slots[entry.second].sizes;
    rows_[entry.second] = Shape(sizes.begin() + 1, sizes.end());
  }
  const Values tried = builder_
                           .region(unknowns,
                                   [&] {
                                     set_values(started, unknowns);
                                     run_all(loop.body);
                                     return values_of(unstarted);
                                   })
                           .results;
  memory_ = before;

  for (size_t i = 0; i < unstarted.size(); ++i) {
    Shape shape = tried[i].shape();
    for (Size& extent : shape) extent = is_older(extent, marker) ? extent : 0;
    memory_.set_whole(unstarted[i], full(builder_, shape, 0, tried[i].dtype()));
  }
  for (const size_t copy : loop.stacks) {
    const std::vector<SlotId>& arguments = method_.instructions[copy].arguments;
    const Slot& stack = method_.slots[arguments[0]];
    const Shape row = rows_.extract(arguments[0]).mapped();
    if (!std::ranges::all_of(row, [&](const Size& extent) { return is_older(extent, marker); }))
      unsupported("instruction {} stacks rows whose size is settled only inside the loop", copy);
    const bool is_counted = stack.is_dynamic && arguments[2] == loop.counter;
    const Size count = is_counted ? integer_in(memory_, loop.count) : stack.sizes[0];
    memory_.write(arguments[0], full(builder_, join({count}, row), 0, stack.dtype));
  }
}

}  // namespace ferrule::pte
