#include "import/pte/flow.h"

namespace ferrule::pte {
namespace {

Live joined_live(Live a, const Live& b) {
  a.insert(b.begin(), b.end());
  return a;
}

/// Goes backwards, from what is live after something to what is live before it.
class LivenessMarker {
 public:
  explicit LivenessMarker(const Method& method) : method_(method) {}

  void note_read(SlotId id, Live& live) const {
    if (id == kNoSlot) return;
    const Slot& slot = method_.slots[id];
    if (slot.is_variable()) live[slot.cell] = id;
    note_read(slot.row_count, live);
    if (!slot.items) return;
    for (const SlotId item : *slot.items) note_read(item, live);
  }

  Live before(Statements& statements, Live live, const Live& at_exit) {
    for (size_t i = statements.size(); i-- > 0;) {
      Statement& each = statements[i];
      if (each.kind == Statement::Kind::kStep) {
        pass_step(method_.instructions[each.begin], live);
        continue;
      }
      each.live_after = live;
      if (each.kind == Statement::Kind::kLoop) {
        live = before_loop(each);
        continue;
      }
      if (each.kind == Statement::Kind::kBranch) {
        each.carried = written_among(each, live);
        live = joined_live(before(each.body, live, {}), before(each.otherwise, live, {}));
      } else {
        live = joined_live(live, at_exit);
      }
      note_read(each.test.slot, live);
    }
    return live;
  }

 private:
  void pass_step(const Instruction& step, Live& live) const {
    for (const SlotId result : step.results) live.erase(method_.slots[result].cell);
    for (SlotId id : step.changed) {
      for (; id != kNoSlot; id = method_.slots[id].lender) note_read(id, live);
    }
    for (const SlotId argument : step.arguments) note_read(argument, live);
  }

  Live before_loop(Statement& loop) {
    Live tail = loop.lead ? Live() : loop.live_after;
    note_read(loop.test.slot, tail);
    // One more pass adds nothing to what the head needs, but tells the body of it.
    Live head = before(loop.body, tail, loop.live_after);
    before(loop.body, joined_live(head, tail), loop.live_after);
    loop.carried =
        written_among(loop, loop.lead ? joined_live(loop.body[*loop.lead].live_after, loop.live_after)
                                      : joined_live(head, loop.live_after));
    loop.live_before = head;
    for (const size_t copy : loop.stacks)
      head.erase(method_.slots[method_.instructions[copy].arguments[0]].cell);
    return head;
  }

  std::vector<SlotId> written_among(const Statement& statement, Live live) const {
    std::vector<SlotId> written;
    for (size_t i = statement.begin; i < statement.end; ++i) {
      for (const SlotId id : method_.slots_written(method_.instructions[i])) {
        if (const auto entry = live.extract(method_.slots[id].cell)) written.push_back(entry.mapped());
      }
    }
    return written;
  }

  const Method& method_;
};

}  // namespace

Live mark_live(const Method& method, Statements& statements, const std::vector<SlotId>& read_at_end) {
  LivenessMarker marker(method);
  Live live;
  for (const SlotId id : read_at_end) marker.note_read(id, live);
  live = marker.before(statements, live, {});
  // A stack whose loop may not run is zeros, and not what the last call left.
  std::erase_if(live, [&](const auto& entry) { return method.slots[entry.second].is_stack; });
  return live;
}

}  // namespace ferrule::pte
