#include <algorithm>

#include "compile/packing.h"
#include "export/pte/assembly.h"

namespace ferrule::pte_export {
namespace {

/// A cache line, and more than XNNPACK reads past the end of a tensor.
constexpr int64_t kBufferAlignment = 64;

class Lifetimes {
 public:
  explicit Lifetimes(const Assembly& assembly) : assembly_(assembly) {
    const int end = static_cast<int>(assembly.instructions.size());
    for (const Buffer& buffer : assembly.buffers) {
      const int64_t bytes = round_up(buffer.bytes, kBufferAlignment);
      tenancies_.push_back(buffer.is_lasting ? Tenancy{0, end, bytes} : Tenancy{end, 0, bytes});
    }
    int time = 0;
    for (const Instruction& instruction : assembly.instructions) {
      for (const SlotId argument : instruction.arguments) use(argument, time);
      ++time;
    }
    for (const Port& output : assembly.outputs) use(output.slot, end);
    time = 0;
    for (const Instruction& instruction : assembly.instructions) {
      const int target = static_cast<int>(instruction.target);
      if (instruction.kind == Instruction::Kind::kJumpIfFalse && target <= time) span_loop(target, time);
      ++time;
    }
  }

  const std::vector<Tenancy>& tenancies() const { return tenancies_; }

 private:
  void use(SlotId id, int time) {
    if (const auto* list = std::get_if<ListSlot>(&assembly_.slot(id))) {
      for (const SlotId item : list->items) use(item, time);
    }
    const auto* tensor = std::get_if<TensorSlot>(&assembly_.slot(id));
    if (tensor == nullptr || !tensor->buffer) return;
    Tenancy& tenancy = tenancies_[*tensor->buffer];
    tenancy.first = std::min(tenancy.first, time);
    tenancy.last = std::max(tenancy.last, time);
  }

  /// What is used both inside a loop and outside it must last through every pass.
  void span_loop(int head, int tail) {
    for (Tenancy& tenancy : tenancies_) {
      const bool is_apart = tenancy.last < head || tenancy.first > tail;
      if (is_apart || (tenancy.first >= head && tenancy.last <= tail)) continue;
      tenancy.first = std::min(tenancy.first, head);
      tenancy.last = std::max(tenancy.last, tail);
    }
  }

  const Assembly& assembly_;
  std::vector<Tenancy> tenancies_;
};

}  // namespace

void plan_arena(Assembly& assembly) {
  const std::vector<int64_t> offsets = pack_greedily(Lifetimes(assembly).tenancies());
  int64_t top = 0;
  for (size_t i = 0; i < offsets.size(); ++i) {
    assembly.buffers[i].offset = offsets[i];
    top = std::max(top, offsets[i] + assembly.buffers[i].bytes);
  }
  assembly.arena_bytes = top + kBufferAlignment;
}

}  // namespace ferrule::pte_export
