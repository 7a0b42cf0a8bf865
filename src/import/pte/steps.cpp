#include "import/pte/steps.h"

#include <algorithm>

#include "executorch/out_variants.h"
#include "import/aten/operators.h"
#include "import/common/formulas.h"
#include "import/pte/xnnpack_nodes.h"

namespace ferrule::pte {
namespace {

class StepBuilder {
 public:
  StepBuilder(ir::Builder& builder, const Method& method, const Instruction& step, Memory& memory)
      : builder_(builder), slots_(method.slots), step_(step), memory_(memory) {}

  void kernel() {
    const aten::Variant variant = aten::find_operator(step_.target);
    const aten::Schema& schema = variant.op->schema;
    aten::Keywords keywords;
    std::vector<std::pair<SlotId, aten::Tensor>> changed;
    size_t next = 0;
    for (const aten::Parameter& parameter : schema.parameters) {
      if (step_.is_out_variant && !out_variant_takes(schema, parameter)) {
        if (parameter.name == "dtype" && !step_.results.empty() && slots_[step_.results[0]].tensor != nullptr)
          keywords.emplace_back(parameter.name, slots_[step_.results[0]].dtype);
      } else if (next < step_.arguments.size()) {
        const SlotId id = step_.arguments[next++];
        const aten::Item& item = keywords.emplace_back(parameter.name, memory_.read(id)).second;
        if (std::ranges::count(step_.changed, id) > 0 && variant.writes(next - 1))
          changed.emplace_back(id, *item.as<aten::Tensor>());
      }
    }
    if (next < step_.arguments.size())
      fail("it takes {} arguments, but got {}", next, step_.arguments.size());
    const aten::Item result = aten::call_operator(builder_, step_.target, {}, keywords);
    for (const auto& [id, tensor] : changed) memory_.change(id, tensor.read());
    deliver(result.as<aten::Items>() != nullptr ? *result.as<aten::Items>() : aten::Items(1, result));
  }

  /// A blob sees tensors as they lie in memory.
  void delegate(Container& container) {
    Values inputs;
    for (const SlotId id : step_.arguments) inputs.push_back(transpose(memory_.value(id), slots_[id].order));
    const Values outputs = lift_blob(builder_, container, *step_.blob, inputs);
    aten::Items results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ir::Order& order = slots_[step_.results[i]].order;
      results.emplace_back(std::ranges::is_sorted(order) ? outputs[i]
                                                         : transpose(outputs[i], ir::inverse(order)));
    }
    deliver(results);
  }

  void move() { deliver(aten::Items(1, memory_.read(step_.arguments[0]))); }

  void view() {
    const aten::Items arguments{memory_.read(step_.arguments[0]), memory_.read(step_.arguments[1])};
    deliver(aten::Items(1, aten::call_operator(builder_, "aten::view_copy", arguments)));
  }

  void overwrite() {
    const Slot& self = slots_[step_.results[0]];
    const Value source = cast(memory_.value(step_.arguments[0]), self.dtype);
    Shape shape = ir::to_shape(self.sizes);
    for (int axis = 1; self.is_dynamic && axis <= std::min<int64_t>(source.rank(), std::ssize(shape));
         ++axis) {
      if (source.extent(-axis) != 1 || source.rank() == std::ssize(shape))
        shape.end()[-axis] = source.extent(-axis);
    }
    deliver(aten::Items(step_.results.size(), broadcast(source, shape)));
  }

  void copy_row() {
    const Slot& slot = slots_[step_.arguments[0]];
    Value rows = memory_.whole(step_.arguments[0]);
    const Value row = memory_.value(step_.arguments[1]);
    const Size index = integer_in(memory_, step_.arguments[2]);
    require_rank(rows, row.rank() + 1, "the tensor that takes the row");
    // The runtime adds rows as they are needed. A tensor that was given a size from the inputs has them all.
    const Size& count = rows.extent(0);
    if (slot.is_dynamic && !slot.is_stack && count != slot.sizes[0] &&
        (count.is_constant() || count.range().max == kInt64Max)) {
      const Value more =
          full(builder_, join({builder_.max(index + 1 - count, 0)}, row.shape()), 0, slot.dtype);
      rows = count == 0 ? more : ir::concat({rows, more}, 0);
    }
    builder_.require_nonnegative(index, "there is no row {}", {index});
    memory_.change(step_.arguments[0],
                   scatter(rows, require_shape(row, extents(rows, 1, rows.rank()), "the row"),
                           {size_scalar(builder_, index)}));
    if (slot.row_count != kNoSlot) memory_.write(slot.row_count, aten::Number::of_integer(index + 1));
  }

 private:
  /// Later results, such as a norm's statistics, are fitted to their slots only if they are read.
  void deliver(const aten::Items& results) {
    if (results.size() != step_.results.size())
      fail("the file expects {} results, but there are {}", step_.results.size(), results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const Slot& slot = slots_[step_.results[i]];
      const bool is_fitted = i == 0 && slot.tensor != nullptr;
      memory_.write(step_.results[i],
                    is_fitted ? conformed(results[i].to_value(builder_), slot) : results[i]);
    }
  }

  ir::Builder& builder_;
  const std::vector<Slot>& slots_;
  const Instruction& step_;
  Memory& memory_;
};

}  // namespace

void build_step(ir::Builder& builder, Container& container, const Method& method, const Instruction& step,
                Memory& memory) {
  StepBuilder build(builder, method, step, memory);
  switch (step.kind) {
    case Instruction::Kind::kKernel:
      return build.kernel();
    case Instruction::Kind::kDelegate:
      return build.delegate(container);
    case Instruction::Kind::kMove:
      return build.move();
    case Instruction::Kind::kView:
      return build.view();
    case Instruction::Kind::kCopyRow:
      return build.copy_row();
    case Instruction::Kind::kOverwrite:
      return build.overwrite();
    case Instruction::Kind::kNothing:
    case Instruction::Kind::kJump:
      return;
  }
}

Size integer_in(const Memory& memory, SlotId id) {
  const aten::Item item = memory.read(id);
  const auto* number = item.as<aten::Number>();
  if (number == nullptr || number->kind != aten::Number::Kind::kInteger)
    fail("value {} must be an integer, not {}", id, item.describe());
  return number->size;
}

}  // namespace ferrule::pte
