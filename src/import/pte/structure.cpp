#include <algorithm>
#include <set>

#include "import/pte/flow.h"
#include "ir/budget.h"

namespace ferrule::pte {
namespace {

/// A loop's body is visited several times, and so that of an inner loop very often.
constexpr int kDeepestLoop = 6;
constexpr int kMostExits = 16;

class StructureFinder {
 public:
  explicit StructureFinder(Method& method) : method_(method) {
    for (size_t i = 0; i < method.instructions.size(); ++i) {
      const Instruction& each = at(i);
      if (each.kind == Instruction::Kind::kJump && each.destination <= i)
        back_jumps_[each.destination].insert(i);
      if (each.kind == Instruction::Kind::kCopyRow) continue;
      for (const SlotId written : method.slots_written(each)) has_contents_.insert(written);
    }
  }

  /// `exit` is where a jump out of the loop lands, if these instructions are a loop's body.
  Statements parse(size_t begin, size_t end, std::optional<size_t> exit, int depth) {
    require_within(&ferrule_limits::nesting, static_cast<uint64_t>(depth), "branches nest {} deep");
    if (loop_depth_ > kDeepestLoop) unsupported("loops nest more than {} deep", kDeepestLoop);
    Statements statements;
    for (size_t i = begin; i < end; i = statements.back().end) {
      const std::set<size_t>& jumps = back_jumps_[i];
      if (const auto past = jumps.lower_bound(end); past != jumps.begin()) {
        statements.push_back(parse_loop(i, *std::prev(past), depth));
      } else if (at(i).kind == Instruction::Kind::kJump) {
        statements.push_back(parse_jump(i, end, exit, depth));
      } else {
        statements.push_back({Statement::Kind::kStep, i, i + 1});
      }
    }
    return statements;
  }

 private:
  const Instruction& at(size_t index) const { return method_.instructions[index]; }

  bool is_literal(SlotId id, double value) const {
    const auto* number = method_.slots[id].literal.as<aten::Number>();
    return number != nullptr && !method_.slots[id].is_written && number->known() == value;
  }

  bool always_jumps(size_t index) const {
    return at(index).kind == Instruction::Kind::kJump && is_literal(at(index).arguments[0], 0);
  }

  Statement parse_jump(size_t index, size_t end, std::optional<size_t> exit, int depth) {
    const size_t target = at(index).destination;
    const SlotId condition = at(index).arguments[0];
    if (target == exit) return {Statement::Kind::kExit, index, index + 1, {condition, true}};
    if (target <= index || target > end) {
      unsupported("instruction {} jumps out of a branch or into a loop, which is not supported", index);
    }
    Statement branch{Statement::Kind::kBranch, index, target, {condition, true}};
    const size_t last = target - 1;
    const size_t rejoin = last > index && always_jumps(last) ? at(last).destination : 0;
    if (last == index + 1 && always_jumps(last) && rejoin == exit)
      return {Statement::Kind::kExit, index, target, {condition, false}};
    if (rejoin > target && rejoin <= end) branch.end = rejoin;
    branch.body = parse(index + 1, branch.end > target ? last : target, std::nullopt, depth + 1);
    branch.otherwise = parse(target, branch.end, std::nullopt, depth + 1);
    return branch;
  }

  Statement parse_loop(size_t head, size_t jump, int depth) {
    Statement loop{Statement::Kind::kLoop, head, jump + 1, {at(jump).arguments[0], false}};
    ++loop_depth_;
    loop.body = parse(head, jump, loop.end, depth + 1);
    --loop_depth_;
    // Each exit nests the rest of a pass in a branch.
    if (std::ranges::count(loop.body, Statement::Kind::kExit, &Statement::kind) > kMostExits)
      unsupported("the loop at instruction {} has more than {} exits", head, kMostExits);
    const auto exit = std::ranges::find(loop.body, Statement::Kind::kExit, &Statement::kind);
    if (always_jumps(jump)) {
      if (exit == loop.body.end()) invalid_file("the loop at instruction {} never ends", head);
      if (loop.body.back().kind == Statement::Kind::kExit) {
        loop.test = loop.body.back().test;
        loop.body.pop_back();
      } else {
        loop.test = {};
        loop.lead = static_cast<size_t>(exit - loop.body.begin());
      }
    } else if (exit == loop.body.end()) {
      find_counter(loop);
    }
    find_stacks(loop);
    return loop;
  }

  size_t writes_within(const Statement& loop, SlotId id) const {
    size_t count = 0;
    for (size_t i = loop.begin; i < loop.end; ++i)
      count += static_cast<size_t>(std::ranges::count(at(i).results, id));
    return count;
  }

  /// As map and scan end: counter += 1, and then the test counter == count.
  void find_counter(Statement& loop) const {
    const auto is_binary = [&](const Statement& step, std::string_view target) {
      const Instruction& each = at(step.begin);
      return step.kind == Statement::Kind::kStep && each.target == target && each.arguments.size() == 2 &&
             each.results.size() == 1;
    };
    const size_t size = loop.body.size();
    if (size < 2 || !is_binary(loop.body[size - 2], "executorch_prim::add.Scalar") ||
        !is_binary(loop.body[size - 1], "executorch_prim::eq.Scalar"))
      return;
    const Instruction& add = at(loop.body[size - 2].begin);
    const Instruction& test = at(loop.body[size - 1].begin);
    const SlotId counter = add.results[0];
    if (add.arguments[0] != counter || !is_literal(add.arguments[1], 1) || test.arguments[0] != counter ||
        test.results[0] != loop.test.slot || writes_within(loop, counter) != 1 ||
        writes_within(loop, test.arguments[1]) != 0)
      return;
    loop.counter = counter;
    loop.count = test.arguments[1];
  }

  /// Inner loops have had their pick.
  void find_stacks(Statement& loop) {
    for (size_t i = loop.begin; i < loop.end; ++i) {
      if (at(i).kind != Instruction::Kind::kCopyRow || writes_within(loop, at(i).arguments[2]) == 0) continue;
      Slot& stack = method_.slots[at(i).arguments[0]];
      if (stack.is_input || stack.has_bytes() || stack.sizes.empty() || stack.is_stack ||
          has_contents_.contains(at(i).arguments[0]))
        continue;
      stack.is_stack = true;
      loop.stacks.push_back(i);
    }
  }

  Method& method_;
  /// By destination.
  std::map<size_t, std::set<size_t>> back_jumps_;
  std::set<SlotId> has_contents_;
  int loop_depth_ = 0;
};

}  // namespace

Statements find_structure(Method& method) {
  return StructureFinder(method).parse(0, method.instructions.size(), std::nullopt, 0);
}

}  // namespace ferrule::pte
