#include "import/pte/importer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "executorch/headers.h"
#include "executorch/names.h"
#include "import/common/formulas.h"
#include "import/pte/dimensions.h"
#include "import/pte/machine.h"
#include "import/pte/states.h"

namespace ferrule::pte {
namespace {

/// If the method needs anything that Ferrule lacks, fails with all that the file needs.
void require_supported(const Container& container, const fb::Method& method) {
  std::map<std::string, int> operators;
  std::map<std::string, int> delegates;
  count_missing(method, operators, delegates);
  if (operators.empty() && delegates.empty()) return;
  for (size_t i = 0; i < container.method_count(); ++i) {
    if (&container.method(i) != &method) count_missing(container.method(i), operators, delegates);
  }
  std::string advice;
  if (!operators.empty()) advice += "\n  register each operator, or export the model without it";
  if (!delegates.empty()) advice += "\n  export the model with no partitioner, or with XNNPACK's";
  for (const auto& [name, count] : delegates) operators["the delegate " + name] = count;
  try {
    refuse_operators(operators);
  } catch (const Error& error) {
    throw Error(error.what() + advice, error.code());
  }
}

bool gives_nothing(const fb::Method& method) {
  return instruction_count(method) == 0 && std::ranges::all_of(numbers_of(method.outputs()), [&](int64_t id) {
           return table_at(method.values(), static_cast<uint64_t>(id), "value").value_type() ==
                  fb::AnyValue::Null;
         });
}

const fb::Method& method_named(const Container& container, const std::string& name) {
  for (size_t i = 0; i < container.method_count(); ++i) {
    if (text_of(container.method(i).name()) == name) return container.method(i);
  }
  fail("it has no method {}", in_quotes(name));
}

class PteModel final : public SourceModel {
 public:
  PteModel(const SourceFile& file, const Source& source)
      : container_(file, source.weights), entry_(source.entry) {
    const fb::Method& found = method_named(container_, source.entry);
    require_supported(container_, found);
    if (container_.method_count() > 1) context_ = "method " + in_quotes(source.entry);
    in_context([&] {
      method_ = read_method(container_, found);
      statements_ = find_structure(method_);
      find_results(source.method.empty() ? source.entry : source.method, source.entry);
      find_signature();
    });
  }

  std::vector<DeclaredInput> inputs() const override { return signature_.inputs; }
  std::vector<std::string> outputs() const override { return outputs_; }
  std::map<std::string, Bounds> bounds() const override { return signature_.bounds; }
  bool means_its_names() const override { return true; }
  bool has_value(std::string_view name) const override { return results_.contains(std::string(name)); }
  void select(const std::vector<std::string>& values) override { selected_ = values; }
  Value as_declared(std::string_view /*name*/, Value result) const override { return result; }

  std::vector<DeclaredState> states() const override {
    std::vector<DeclaredState> declared;
    for (const State& state : states_) {
      if (!state.name.empty()) declared.push_back({state.name, mutated_name(state), state.initial});
    }
    return declared;
  }

  Values build(ir::Builder& builder, const std::vector<BoundInput>& inputs,
               const Progress& progress) override {
    Values values;
    for (const DeclaredInput& input : signature_.inputs)
      values.push_back(std::ranges::find(inputs, input.name, &BoundInput::name)->value);
    Values results;
    in_context([&] {
      const Memory memory = run(builder, values, [&](const Statement& next) {
        progress(static_cast<double>(next.begin) / static_cast<double>(method_.instructions.size()));
        return true;
      });
      for (const SlotId id : counters_) require_restored(builder, memory, id);
      for (const std::string& name : selected_) results.push_back(result_named(name, builder, memory));
    });
    return results;
  }

 private:
  static std::string mutated_name(const State& state) { return state.name + ".mutated"; }

  template <class Action>
  void in_context(const Action& action) const {
    try {
      action();
    } catch (const Error& error) {
      throw context_.empty() ? error : within(context_, error);
    }
  }

  std::string stored_name(const std::string& key, const std::string& otherwise) const {
    const std::string name = container_.text_named(key);
    return name.empty() ? otherwise : name;
  }

  void add_result(const std::string& name, SlotId id) {
    if (!results_.emplace(name, id).second)
      unsupported("two of its outputs and states are named {}", in_quotes(name));
  }

  void find_results(const std::string& method_name, const std::string& entry) {
    for (size_t i = 0; i < method_.outputs.size(); ++i) {
      const Slot& slot = method_.slots[method_.outputs[i]];
      if (slot.tensor == nullptr && !slot.items && slot.literal.is_none() && !slot.is_written) continue;
      outputs_.push_back(stored_name(output_name_key(entry_, i), fmt::format("output_{}", i)));
      add_result(outputs_.back(), method_.outputs[i]);
    }
    std::vector<SlotId> needed = method_.outputs;
    const Live live = mark_live(method_, statements_, needed);
    states_ = find_states(container_, method_, live, method_name);
    // Where the caller has named the file, that name goes before its methods', and so before these.
    const size_t own = method_name.ends_with("." + entry) ? method_name.size() - entry.size() : 0;
    for (State& state : states_) {
      if (state.name.starts_with(kUnnamedSharedState)) state.name.insert(0, method_name, 0, own);
    }
    for (const State& state : states_) {
      if (state.name.empty()) continue;
      add_result(mutated_name(state), state.slot);
      needed.push_back(state.slot);
    }
    for (const auto& [cell, id] : live) {
      if (method_.slots[id].tensor == nullptr && !method_.slots[id].is_input &&
          std::ranges::count(method_.slots, id, &Slot::row_count) == 0)
        needed.push_back(counters_.emplace_back(id));
    }
    mark_live(method_, statements_, needed);
  }

  /// An input that is no tensor can only be what it was in the export, and so is left out.
  void find_signature() {
    std::vector<BoundedInput> inputs;
    const auto add = [&](const std::string& name, SlotId id, std::optional<size_t> position) {
      if (std::ranges::count(inputs, name, &BoundedInput::name) > 0)
        unsupported("two of its inputs and states are named {}", in_quotes(name));
      const Slot& slot = method_.slots[id];
      inputs.push_back({name, slot.dtype, slot.sizes, position && slot.is_dynamic, {}});
      for (size_t axis = 0; axis < slot.sizes.size(); ++axis) {
        const std::string plain = fmt::format("{}_{}", name, axis);
        inputs.back().axis_names.push_back(
            position ? stored_name(dimension_name_key(entry_, *position, axis), plain) : plain);
      }
      fed_.push_back(id);
    };
    for (size_t i = 0; i < method_.inputs.size(); ++i) {
      const Slot& slot = method_.slots[method_.inputs[i]];
      if (slot.items) unsupported("input {} is a list, which is not supported", i);
      if (slot.tensor != nullptr)
        add(stored_name(input_name_key(entry_, i), fmt::format("input_{}", i)), method_.inputs[i], i);
    }
    for (const State& state : states_) {
      if (!state.name.empty()) add(state.name, state.slot, std::nullopt);
    }
    signature_ =
        infer_signature(inputs, [&](ir::Builder& builder, const Values& values, const auto& goes_on) {
          run(builder, values, [&](const Statement& /*next*/) { return goes_on(); });
        });
  }

  Memory run(ir::Builder& builder, const Values& inputs,
             const std::function<bool(const Statement&)>& goes_on) {
    Machine machine(builder, container_, method_);
    for (const State& state : states_) {
      const Slot& slot = method_.slots[state.slot];
      if (!state.name.empty()) continue;
      machine.memory().write(state.slot, state.initial
                                             ? builder.constant(*state.initial)
                                             : full(builder, ir::to_shape(slot.sizes), 0, slot.dtype));
    }
    for (size_t i = 0; i < fed_.size(); ++i) machine.memory().write(fed_[i], inputs[i]);
    for (size_t i = 0; i < statements_.size() && goes_on(statements_[i]); ++i) machine.run(statements_[i]);
    return machine.memory();
  }

  /// The runtime keeps numbers from call to call, but exporters set each counter back, and none is state
  /// here.
  void require_restored(ir::Builder& builder, const Memory& memory, SlotId id) {
    const Value first = Memory(builder, container_, method_).value(id);
    require_everywhere(
        equals(cast(memory.value(id), first.dtype()), first),
        fmt::format("value {} is a number that lasts from call to call, which is not supported", id));
  }

  Value result_named(const std::string& name, ir::Builder& builder, const Memory& memory) const {
    try {
      const SlotId id = results_.at(name);
      if (const auto* text = method_.slots[id].literal.as<std::string>()) {
        const auto bytes = std::as_bytes(std::span(*text));
        return builder.constant({DType::kUInt8, {std::ssize(bytes)}, {bytes.begin(), bytes.end()}});
      }
      const bool is_state = std::ranges::count(outputs_, name) == 0;
      return is_state ? require_shape(memory.value(id), ir::to_shape(method_.slots[id].sizes), "a state")
                      : memory.value(id);
    } catch (const Error& error) {
      throw within("output " + in_quotes(name), error);
    }
  }

  Container container_;
  /// The method's name in the file.
  std::string entry_;
  /// For messages, where the file has several methods.
  std::string context_;
  Method method_;
  Statements statements_;
  std::vector<State> states_;
  /// Numbers that are read before they are written.
  std::vector<SlotId> counters_;
  Signature signature_;
  /// One for each of the signature's inputs.
  std::vector<SlotId> fed_;
  std::vector<std::string> outputs_;
  std::map<std::string, SlotId> results_;
  std::vector<std::string> selected_;
};

}  // namespace

bool is_program(std::span<const std::byte> bytes) {
  const auto is_digit = [&](size_t i) {
    return std::isdigit(static_cast<int>(bytes[kIdentifierOffset + i])) != 0;
  };
  return bytes.size() >= kHeaderOffset && Bytes{bytes}.has_text(kIdentifierOffset, "ET") && is_digit(2) &&
         is_digit(3);
}

std::vector<std::string> method_names(const SourceFile& file) {
  const Container container(file, {});
  std::multimap<int, std::string> ranked;
  std::set<std::string> taken;
  for (size_t i = 0; i < container.method_count(); ++i) {
    const fb::Method& method = container.method(i);
    const std::string name = text_of(method.name());
    if (name.empty() || !taken.insert(name).second) invalid_file("method {} has no name of its own", i);
    if (gives_nothing(method)) continue;
    ranked.emplace(name == "forward" ? 0 : instruction_count(method) > 0 ? 1 : 2, name);
  }
  if (ranked.empty()) invalid_file("the ExecuTorch program has no method that gives anything");
  std::vector<std::string> names;
  for (const auto& entry : ranked) names.push_back(entry.second);
  return names;
}

std::unique_ptr<SourceModel> open_model(const SourceFile& file, const Source& source, Warn /*warn*/) {
  return std::make_unique<PteModel>(file, source);
}

}  // namespace ferrule::pte
