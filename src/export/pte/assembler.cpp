#include "export/pte/assembler.h"

#include <algorithm>

#include "executorch/out_variants.h"
#include "export/pte/emitter.h"
#include "import/aten/operators.h"

namespace ferrule::pte_export {
namespace {

using aten::Argument;
using aten::Parameter;

const Argument::List& list_in(const Argument& argument) { return *argument.as<Argument::List>(); }

const aten::Graph& graph_in(const Argument& argument) {
  return **argument.as<std::shared_ptr<const aten::Graph>>();
}

SlotIds followed_by(SlotIds first, const SlotIds& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Assembler {
 public:
  explicit Assembler(const edge::Translation& translation)
      : translation_(translation), program_(translation.program), emit_(assembly_) {}

  Assembly assemble(const std::vector<std::string>& output_names) && {
    SlotIds inputs;
    for (size_t i = 0; i < program_.inputs.size(); ++i) inputs.push_back(add_input(i));
    check_input_shapes();
    const SlotIds results = run(program_.graph, inputs);

    SlotIds states;
    SlotIds next_states;
    std::map<std::string, SlotId> outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      const aten::OutputSpec& spec = program_.outputs[i];
      if (spec.kind == OutputKind::kBufferMutation) {
        states.push_back(states_.at(spec.target));
        next_states.push_back(results[i]);
      } else {
        outputs[spec.target + (spec.kind == OutputKind::kUserOutput ? "" : ".mutated")] = results[i];
      }
    }
    for (const std::string& name : output_names) add_output(name, outputs.at(name));
    emit_.assign(states, next_states);
    return std::move(assembly_);
  }

 private:
  SlotId add_input(size_t index) {
    const aten::InputSpec& spec = program_.inputs[index];
    if (spec.kind == InputKind::kBuffer) return states_[spec.target] = emit_.state(spec.target, *spec.value);
    if (spec.value) return emit_.constant(*spec.value);
    const SlotId slot = emit_.input(translation_.tensors.at(program_.graph.inputs[index]));
    assembly_.inputs.push_back({slot, spec.target, spec.shape});
    return slot;
  }

  /// The runtime takes any shape with few enough elements for a dynamic input, but the rewrites have relied
  /// on the declared one.
  void check_input_shapes() {
    std::map<std::string, SlotId> dimensions;
    for (const Port& input : assembly_.inputs) {
      for (size_t axis = 0; assembly_.tensor(input.slot).is_dynamic && axis < input.shape.size(); ++axis) {
        const SlotId extent = emit_.extent(input.slot, static_cast<int64_t>(axis));
        const auto require = [&](std::string_view relation, SlotId other) {
          emit_.require(emit_.compute(relation, {extent, other}));
        };
        const auto* name = std::get_if<std::string>(&input.shape[axis]);
        if (name == nullptr) {
          require("eq", emit_.integer(std::get<int64_t>(input.shape[axis])));
        } else if (!dimensions.emplace(*name, extent).second) {
          require("eq", dimensions[*name]);
        } else {
          const Bounds bounds = program_.bounds.at(*name);
          if (bounds.min > 0) require("ge", emit_.integer(bounds.min));
          require("le", emit_.integer(bounds.max));
        }
      }
    }
  }

  /// An output has a planned place, which stays as it is until the next call runs.
  void add_output(const std::string& name, SlotId slot) {
    const TensorSlot& tensor = assembly_.tensor(slot);
    const bool is_fit = tensor.buffer && !tensor.is_borrowed &&
                        !assembly_.buffers[*tensor.buffer].is_lasting &&
                        std::ranges::count(assembly_.outputs, slot, &Port::slot) == 0;
    assembly_.outputs.push_back({is_fit ? slot : emit_.copy(slot), name});
  }

  /// Inputs past those that are given are the values of the same names around the graph.
  SlotIds run(const aten::Graph& graph, const SlotIds& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) slots_[graph.inputs[i]] = inputs[i];
    for (const aten::Node& node : graph.nodes) {
      try {
        const SlotIds results = results_of(node);
        auto next = results.begin();
        for_each_reference(node.result, [&](const std::string& name) { slots_[name] = *next++; });
      } catch (const Error& error) {
        const auto origin = translation_.origins.find(node.name);
        throw origin != translation_.origins.end() ? within(origin->second->describe(), error) : error;
      }
    }
    return slots_of(graph.outputs);
  }

  SlotIds results_of(const aten::Node& node) {
    const std::string& target = node.target;
    const Argument::List& arguments = node.arguments;
    // Nothing is changed in place but by assign(), which copies what it must.
    if (target == "aten::clone") return {slot_of(arguments[0])};
    if (target == "aten::view_copy")
      return {
          emit_.view(slot_of(arguments[0]), type_of(node.result), [&] { return integers(arguments[1]); })};
    if (target == "higher_order::cond") return cond(node);
    if (target == "higher_order::while_loop") return while_loop(node);
    if (target == "higher_order::scan") return scan(node);
    if (target == "aten::_assert_scalar") {
      emit_.require(slot_of(arguments[0]));
      return {};
    }
    if (translation_.numbers.contains(node.name)) return {number(node)};
    SlotIds results = new_results(node);
    if (target == kCallBlob) {
      emit_.delegate(static_cast<size_t>(*arguments[0].as<int64_t>()),
                     followed_by(slots_of(list_in(arguments[1])), results));
    } else {
      kernel(node, results);
    }
    return results;
  }

  SlotId number(const aten::Node& node) {
    const SlotIds operands = slots_of(node.arguments);
    const std::string_view name = std::string_view(node.target).substr(node.target.rfind(':') + 1);
    if (name == "sym_size.int") return emit_.extent(operands[0], *node.arguments[1].as<int64_t>());
    // Older runtimes have neither sym_not nor sym_ite.
    if (name == "sym_not") return emit_.compute("eq", {operands[0], emit_.literal(false)});
    if (name != "sym_ite" && name != "_local_scalar_dense") return emit_.compute(name, operands);
    const SlotId result = emit_.variable();
    if (name == "sym_ite") {
      emit_.branch(
          operands[0], [&] { emit_.move(operands[1], result); }, [&] { emit_.move(operands[2], result); });
    } else {
      emit_.call(node.target, "", {operands[0], result});
    }
    return result;
  }

  void kernel(const aten::Node& node, const SlotIds& results) {
    const aten::Schema& schema = aten::find_operator(node.target).op->schema;
    SlotIds arguments;
    for (size_t i = 0; i < schema.parameters.size(); ++i) {
      const Parameter& parameter = schema.parameters[i];
      if (!pte::out_variant_takes(schema, parameter)) continue;
      const auto keyword =
          std::ranges::find(node.keywords, parameter.name, &std::pair<std::string, Argument>::first);
      arguments.push_back(passed(parameter, i < node.arguments.size()        ? node.arguments[i]
                                            : keyword != node.keywords.end() ? keyword->second
                                                                             : parameter.fallback.value()));
    }
    arguments = followed_by(std::move(arguments), results);
    arguments.push_back(results.size() == 1 ? results[0] : emit_.list(ListSlot::Kind::kTensors, results));
    const size_t dot = node.target.find('.');
    const std::string name = node.target.substr(0, dot);
    emit_.call(name, pte::out_overload(name, dot == std::string::npos ? "" : node.target.substr(dot + 1)),
               std::move(arguments));
  }

  SlotIds cond(const aten::Node& node) {
    SlotIds results = new_results(node);
    const auto side = [&](size_t index) { emit_.assign(results, run(graph_in(node.arguments[index]), {})); };
    emit_.branch(
        slot_of(node.arguments[0]), [&] { side(1); }, [&] { side(2); });
    return results;
  }

  SlotIds while_loop(const aten::Node& node) {
    SlotIds carried = new_results(node);
    emit_.assign(carried, slots_of(list_in(node.arguments[2])));
    emit_.repeat_while([&] { return run(graph_in(node.arguments[0]), carried).front(); },
                       [&] { emit_.assign(carried, run(graph_in(node.arguments[1]), carried)); });
    return carried;
  }

  SlotIds scan(const aten::Node& node) {
    const aten::Graph& body = graph_in(node.arguments[0]);
    const SlotIds first = slots_of(list_in(node.arguments[1]));
    const SlotIds sequences = slots_of(list_in(node.arguments[2]));
    const SlotId length = emit_.extent(sequences.front(), 0);
    SlotIds results;
    for (const Argument& result : list_in(node.result)) {
      const ir::Type& type = type_of(result);
      results.push_back(results.size() < first.size() ? emit_.tensor(type)
                                                      : new_stack(type, length, first.front()));
    }
    const SlotIds carried(results.begin(), results.begin() + std::ssize(first));
    emit_.assign(carried, first);
    emit_.repeat(length, [&](SlotId position) {
      SlotIds inputs = carried;
      for (const SlotId sequence : sequences) {
        const SlotId row =
            inputs.emplace_back(emit_.tensor(translation_.tensors.at(body.inputs[inputs.size()])));
        emit_.call("aten::select_copy", "int_out", {sequence, emit_.integer(0), position, row, row});
      }
      SlotIds next = run(body, inputs);
      for (size_t i = carried.size(); i < results.size(); ++i)
        emit_.call("executorch_prim::et_copy_index", "tensor", {results[i], next[i], position});
      next.resize(carried.size());
      emit_.assign(carried, next);
    });
    return results;
  }

  /// In older runtimes et_copy_index never shrinks a tensor. The only scans are recurrent layers, whose rows
  /// have the shape of what they carry.
  SlotId new_stack(const ir::Type& type, SlotId length, SlotId row) {
    const SlotId stack = emit_.stack(type);
    if (constant_extents(type.shape)) return stack;
    SlotIds shape{length};
    for (int64_t axis = 0; axis < std::ssize(assembly_.tensor(row).sizes); ++axis)
      shape.push_back(emit_.extent(row, axis));
    emit_.call("aten::empty", "out",
               {emit_.list(ListSlot::Kind::kIntegers, shape), emit_.literal({}), stack, stack});
    return stack;
  }

  const ir::Type& type_of(const Argument& tensor) const {
    return translation_.tensors.at(tensor.as<aten::Reference>()->name);
  }

  SlotIds new_results(const aten::Node& node) {
    SlotIds results;
    for_each_reference(node.result, [&](const std::string& name) {
      results.push_back(emit_.tensor(translation_.tensors.at(name)));
    });
    return results;
  }

  SlotId passed(const Parameter& parameter, const Argument& argument) {
    if (const auto* list = argument.as<Argument::List>()) {
      if (parameter.type != Parameter::Type::kTensor) return integers(argument);
      return emit_.list(
          parameter.has_optional_elements ? ListSlot::Kind::kOptionalTensors : ListSlot::Kind::kTensors,
          slots_of(*list));
    }
    if (const auto* whole = argument.as<int64_t>();
        whole != nullptr && parameter.type == Parameter::Type::kReal)
      return emit_.literal(static_cast<double>(*whole));
    return slot_of(argument);
  }

  SlotId integers(const Argument& list) {
    return emit_.list(ListSlot::Kind::kIntegers, slots_of(list_in(list)));
  }

  SlotIds slots_of(const Argument::List& arguments) {
    SlotIds slots;
    for (const Argument& argument : arguments) slots.push_back(slot_of(argument));
    return slots;
  }

  SlotId slot_of(const Argument& argument) {
    return std::visit(
        [&]<class T>(const T& held) -> SlotId {
          if constexpr (std::is_same_v<T, aten::Reference>) {
            return slots_.at(held.name);
          } else if constexpr (std::is_same_v<T, DType>) {
            return emit_.integer(scalar_type_of(held));
          } else if constexpr (std::is_constructible_v<Literal, T>) {
            return emit_.literal(held);
          } else {
            unsupported("internal error: a list or a graph is not expected here");
          }
        },
        argument.value);
  }

  const edge::Translation& translation_;
  const aten::Program& program_;
  Assembly assembly_;
  Emitter emit_;
  /// By the names in the program's graphs.
  std::map<std::string, SlotId> slots_;
  /// By their own names.
  std::map<std::string, SlotId> states_;
};

}  // namespace

Assembly assemble(const edge::Translation& translation, const std::vector<std::string>& output_names) {
  return Assembler(translation).assemble(output_names);
}

}  // namespace ferrule::pte_export
