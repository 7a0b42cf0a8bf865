#include "import/pte/method.h"

#include <algorithm>

#include "executorch/headers.h"
#include "executorch/out_variants.h"
#include "import/aten/operators.h"

namespace ferrule::pte {
namespace {

using Kind = Instruction::Kind;

/// Calls `visit(instruction, first, last)`, where these bound its chain among all the method's instructions.
template <class Visit>
void for_each_instruction(const fb::Method& method, const Visit& visit) {
  size_t first = 0;
  for (size_t chain = 0; chain < count_of(method.chains()); ++chain) {
    const auto* instructions = table_at(method.chains(), chain, "chain").instructions();
    const size_t count = count_of(instructions);
    for (size_t i = 0; i < count; ++i) visit(table_at(instructions, i, "instruction"), first, first + count);
    first += count;
  }
}

/// All that the operator's name settles.
Instruction kernel_named(const fb::Method& method, const fb::KernelCall& call) {
  const fb::Operator& op =
      table_at(method.operators(), static_cast<uint64_t>(call.operator_index()), "operator");
  const std::string name = text_of(op.name());
  const std::string overload = text_of(op.overload());
  const std::string functional = functional_overload(name, overload);
  Instruction kernel{Kind::kKernel, overload.empty() ? name : name + "." + overload,
                     functional.empty() || functional == "default" ? name : name + "." + functional,
                     functional != overload};
  if (name == "executorch_prim::et_view") kernel.kind = Kind::kView;
  if (name == "executorch_prim::et_copy_index") kernel.kind = Kind::kCopyRow;
  return kernel;
}

const fb::Delegate& delegate_of(const fb::Method& method, const fb::DelegateCall& call) {
  return table_at(method.delegates(), static_cast<uint64_t>(call.delegate_index()), "delegate");
}

class MethodReader {
 public:
  MethodReader(const Container& container, const fb::Method& source)
      : container_(container), source_(source) {}

  Method read() {
    method_.slots = read_slots(source_);
    method_.inputs = ids(source_.inputs());
    method_.outputs = ids(source_.outputs());
    for (const SlotId input : method_.inputs) slot(input).is_input = true;
    for_each_instruction(source_, [&](const fb::Instruction& instruction, size_t first, size_t last) {
      require_within(&ferrule_limits::nodes, method_.instructions.size() + 1,
                     "a method has at least {} instructions");
      throw_if_cancelled();
      try {
        method_.instructions.push_back(decode(instruction, first, last));
        note_writes(method_.instructions.back());
      } catch (const Error& error) {
        throw within(fmt::format("instruction {}", method_.instructions.size()), error);
      }
    });
    find_overwrites();
    add_row_counts();
    return std::move(method_);
  }

 private:
  Slot& slot(SlotId id) { return method_.slots[id]; }
  SlotId id(int64_t index) const { return checked_slot(index, method_.slots.size()); }

  std::vector<SlotId> ids(const flatbuffers::Vector<int32_t>* indices) const {
    std::vector<SlotId> checked;
    for (const int64_t index : numbers_of(indices)) checked.push_back(id(index));
    return checked;
  }

  void require_tensor(SlotId id) {
    if (slot(id).tensor == nullptr) invalid_file("value {} is not a tensor", id);
  }

  Instruction decode(const fb::Instruction& source, size_t first, size_t last) {
    if (const fb::KernelCall* call = source.instruction_as_KernelCall()) return decode_kernel(*call);
    if (const fb::DelegateCall* call = source.instruction_as_DelegateCall()) return decode_delegate(*call);
    Instruction instruction;
    if (const fb::Move* move = source.instruction_as_Move()) {
      instruction = {Kind::kMove, "move", {}, false, {id(move->source())}, {id(move->destination())}};
    } else if (const fb::JumpIfFalse* jump = source.instruction_as_JumpIfFalse()) {
      if (jump->destination() < 0 || std::cmp_greater(jump->destination(), last - first))
        invalid_file("it jumps to {}, of {} instructions", jump->destination(), last - first);
      instruction = {Kind::kJump, "jump", {}, false, {id(jump->condition())}};
      instruction.destination = first + static_cast<size_t>(jump->destination());
    } else if (source.instruction_as_Free() == nullptr) {
      invalid_file("it is missing, or of a kind that ExecuTorch 1.4 does not have");
    }
    return instruction;
  }

  Instruction decode_delegate(const fb::DelegateCall& call) {
    Instruction instruction{Kind::kDelegate, std::string(kXnnpackBackend)};
    instruction.blob = std::make_shared<XnnpackBlob>(container_.blob_of(delegate_of(source_, call)));
    const auto argument = [&](uint32_t position) {
      const SlotId found = id(number_at(call.arguments(), position, "argument"));
      require_tensor(found);
      return found;
    };
    for (const xnn::Tensor* input : instruction.blob->inputs())
      instruction.arguments.push_back(argument(input->argument()));
    for (const xnn::Tensor* output : instruction.blob->outputs())
      instruction.results.push_back(argument(output->argument()));
    return instruction;
  }

  Instruction decode_kernel(const fb::KernelCall& call) {
    Instruction kernel = kernel_named(source_, call);
    std::vector<SlotId>& arguments = kernel.arguments = ids(call.arguments());
    if (arguments.empty() || (kernel.kind != Kind::kKernel && arguments.size() != 3))
      invalid_file("{} cannot take {} arguments", printable(kernel.name), arguments.size());
    if (kernel.kind != Kind::kKernel) require_tensor(arguments[0]);
    if (kernel.kind == Kind::kCopyRow) {
      kernel.changed = {arguments[0]};
      return kernel;
    }
    const SlotId returned = arguments.back();
    arguments.pop_back();
    kernel.results = slot(returned).items.value_or(std::vector{returned});
    if (std::ranges::count(kernel.results, kNoSlot) > 0) invalid_file("one of its results is None");
    if (kernel.kind == Kind::kView) {
      require_tensor(returned);
      // Lenders come first, so that following them ends.
      if (arguments[0] < returned) slot(returned).lender = arguments[0];
      return kernel;
    }
    if (kernel.is_out_variant) drop_outs(kernel);
    const aten::Variant variant = aten::find_operator(kernel.target);
    for (size_t i = 0; i < std::min(arguments.size(), variant.op->schema.parameters.size()); ++i) {
      if (variant.writes(i) && slot(arguments[i]).tensor != nullptr) kernel.changed.push_back(arguments[i]);
    }
    return kernel;
  }

  /// The results are also the last arguments, one by one or as a list.
  void drop_outs(Instruction& kernel) {
    std::vector<SlotId>& arguments = kernel.arguments;
    const std::vector<SlotId>& results = kernel.results;
    if (!arguments.empty() && slot(arguments.back()).items == results) {
      arguments.pop_back();
    } else if (arguments.size() >= results.size() &&
               std::equal(results.rbegin(), results.rend(), arguments.rbegin())) {
      arguments.resize(arguments.size() - results.size());
    }
  }

  void note_writes(const Instruction& instruction) {
    for (const SlotId written : method_.slots_written(instruction)) {
      Slot& target = slot(written);
      if (target.items) invalid_file("it writes to a list");
      if (target.has_bytes() && target.tensor->allocation() == nullptr && instruction.kind != Kind::kMove)
        unsupported("it changes a constant, which is not supported");
      target.is_written = true;
    }
  }

  /// Only its shape can matter of a tensor that is copied over. A dynamic one has that from what wrote it.
  void find_overwrites() {
    const auto is_copy = [](const Instruction& each) { return each.target == "aten::copy_"; };
    std::vector<bool> is_shaped(method_.slots.size());
    for (const Instruction& each : method_.instructions) {
      for (const SlotId result : each.results) is_shaped[result] = is_shaped[result] || !is_copy(each);
    }
    for (Instruction& each : method_.instructions) {
      if (!is_copy(each) || each.changed.size() != 1 || each.arguments.size() < 2) continue;
      const SlotId self = each.changed[0];
      if (slot(self).lender != kNoSlot || (slot(self).is_dynamic && (is_shaped[self] || slot(self).is_input)))
        continue;
      each.kind = Kind::kOverwrite;
      each.arguments = {each.arguments[1]};
      each.results.insert(each.results.begin(), self);
      each.changed.clear();
    }
  }

  void add_row_counts() {
    for (const Instruction& each : method_.instructions) {
      if (each.kind != Kind::kCopyRow) continue;
      Slot& rows = slot(each.arguments[0]);
      if (!rows.is_dynamic || rows.row_count != kNoSlot) continue;
      const SlotId added = rows.row_count = method_.slots.size();
      method_.slots.push_back({{0, added}, aten::Number::of_integer(-1), std::nullopt, true});
    }
  }

  const Container& container_;
  const fb::Method& source_;
  Method method_;
};

}  // namespace

std::vector<SlotId> Method::slots_written(const Instruction& instruction) const {
  std::vector<SlotId> written = instruction.results;
  for (SlotId id : instruction.changed) {
    for (; id != kNoSlot; id = slots[id].lender) written.push_back(id);
  }
  for (size_t i = written.size(); i-- > 0;) {
    if (const SlotId count = slots[written[i]].row_count; count != kNoSlot) written.push_back(count);
  }
  return written;
}

void count_missing(const fb::Method& method, std::map<std::string, int>& operators,
                   std::map<std::string, int>& delegates) {
  for_each_instruction(method, [&](const fb::Instruction& instruction, size_t /*first*/, size_t /*last*/) {
    if (const fb::KernelCall* call = instruction.instruction_as_KernelCall()) {
      const Instruction kernel = kernel_named(method, *call);
      if (kernel.kind == Kind::kKernel && !aten::find_operator(kernel.target))
        ++operators[printable(kernel.name)];
    }
    if (const fb::DelegateCall* call = instruction.instruction_as_DelegateCall()) {
      const std::string backend = text_of(delegate_of(method, *call).backend());
      if (backend != kXnnpackBackend) ++delegates[printable(backend)];
    }
  });
}

Method read_method(const Container& container, const fb::Method& method) {
  return MethodReader(container, method).read();
}

size_t instruction_count(const fb::Method& method) {
  size_t count = 0;
  for (size_t chain = 0; chain < count_of(method.chains()); ++chain)
    count += count_of(table_at(method.chains(), chain, "chain").instructions());
  return count;
}

}  // namespace ferrule::pte
