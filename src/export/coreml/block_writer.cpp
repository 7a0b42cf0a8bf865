#include "export/coreml/block_writer.h"

#include <algorithm>

#include "export/coreml/precision.h"
#include "export/coreml/table.h"

namespace ferrule::coreml {
namespace {

/// The arguments that operators have gained between iOS 15 and iOS 18.
edge::GivenKeywords later_arguments(std::string_view op) {
  if (op == "gather") return {{"batch_dims", 0}, {"validate_indices", false}};
  if (op == "gather_along_axis" || op == "scatter") return {{"validate_indices", false}};
  if (op == "reduce_argmax" || op == "reduce_argmin") return {{"output_dtype", "int32"}};
  if (op == "topk") return {{"sort", true}, {"return_indices", true}, {"output_indices_dtype", "int32"}};
  return {};
}

bool must_be_constant(std::string_view parameter) {
  return parameter.starts_with("weight") || parameter == "bias" || parameter == "gamma" ||
         parameter == "beta";
}

Element element_beside(Value x, Element real) { return is_float(x.dtype()) ? real : element_of(x.dtype()); }

}  // namespace

void BlockWriter::define(Value value, const Variable& variable) {
  values_[value.id()] = variable;
  for (int axis = 0; axis < value.rank(); ++axis) {
    const ir::Dimension* extent = value.extent(axis).as_dimension();
    if (extent != nullptr && find(&BlockWriter::dimensions_, extent->id) == nullptr)
      dimensions_[extent->id] = {variable, axis};
  }
}

void BlockWriter::write(const std::vector<ir::Node*>& nodes) {
  for (const ir::Node* node : nodes) {
    if (const std::string_view op = mil_operator(*node); !op.empty()) {
      write_call(*node, op);
    } else if (const auto* read = node->as<ir::ReadSize>()) {
      const Variable x = tensor(node->input(0), Element::kInt);
      sizes_[read->dimension.digest()] = x.shape.size() > 1 ? reshaped(x, {1}) : x;
    } else if (!node->regions.empty()) {
      write_regions(*node);
    }
  }
}

Variable BlockWriter::tensor(Value value, Element element) {
  if (value.constant() != nullptr)
    return converted(constant(value, element_beside(value, is_real(element) ? element : Element::kFloat)),
                     element);
  return converted(*find(&BlockWriter::values_, value.id()), element);
}

Variable BlockWriter::converted(const Variable& x, Element element) {
  if (x.element == element) return x;
  if (const Variable* made = find(&BlockWriter::casts_, {x.name, element})) return *made;
  return casts_[{x.name, element}] = emit("cast", {"", element, x.shape, x.reach},
                                          {{"x", {x}}, {"dtype", {text(spelling_of(element))}}});
}

Variable BlockWriter::reshaped(const Variable& x, const std::vector<int64_t>& shape) {
  return emit("reshape", {"", x.element, shape},
              {{"x", {x}}, {"shape", {integers(shape, {std::ssize(shape)})}}});
}

Variable BlockWriter::emit(std::string_view op, Variable result, const Arguments& arguments) {
  if (result.name.empty()) result.name = shared_.names.new_name(op);
  emit_many(op, {result}, arguments);
  return result;
}

void BlockWriter::emit_many(std::string_view op, const Variables& results, Arguments arguments,
                            const std::vector<std::string>& blocks) {
  std::span<const Value> no_inputs;
  for (const auto& [parameter, given] : shared_.has_states ? later_arguments(op) : edge::GivenKeywords())
    arguments.emplace_back(parameter, argument(parameter, given, Element::kFloat, no_inputs));
  operations_.add(op, results.empty() ? shared_.names.new_name(op) : results[0].name, arguments, results,
                  blocks);
  ++shared_.operators[std::string(op)];
}

Variable BlockWriter::new_variable(std::string_view stem, const ir::Type& type) {
  return {shared_.names.new_name(stem), element_of(type.dtype), held_shape(type.shape)};
}

Reach BlockWriter::reach(Value value) {
  if (!shared_.in_halves || !is_float(value.dtype())) return Reach::kHalf;
  if (value.constant() == nullptr) return find(&BlockWriter::values_, value.id())->reach;
  const auto [entry, is_new] = shared_.constant_reaches.try_emplace(value.id());
  if (is_new) entry->second = reach_of(*value.constant());
  return entry->second;
}

void BlockWriter::write_call(const ir::Node& node, std::string_view op) {
  if (op == kAlias && !node.inputs.empty()) {
    const Value x = node.input(0);
    Variable same =
        x.constant() != nullptr ? constant(x, element_of(x.dtype())) : *find(&BlockWriter::values_, x.id());
    same.reach = reach(x);
    values_[node.output().id()] = same;
    return;
  }
  std::vector<Reach> reaches;
  for (const Value input : node.inputs) reaches.push_back(reach(input));
  const Precision precision = shared_.in_halves ? precision_in_halves(node, reaches) : Precision();

  Arguments arguments;
  std::span<const Value> inputs = node.inputs;
  for (const auto& [parameter, given] : node.as<edge::AtenCall>()->keywords) {
    Variables variables = argument(parameter, given, precision.element, inputs);
    if (!variables.empty()) arguments.emplace_back(parameter, std::move(variables));
  }
  // A cast to float16 finds its work done where the operators are in float16.
  const bool makes_halves = op == "cast" && node.output().dtype() == DType::kFloat16;
  if (op == kAlias || (makes_halves && arguments[0].second[0].element == Element::kHalf)) {
    values_[node.output().id()] = arguments[0].second[0];
    return;
  }
  Variables results;
  for (const Value output : node.outputs) {
    Variable& result = results.emplace_back(new_variable(op, output.type()));
    result.element = makes_halves ? Element::kHalf : element_beside(output, precision.element);
    result.reach = makes_halves ? Reach::kHalf : precision.reach;
    values_[output.id()] = result;
  }
  emit_many(op, results, std::move(arguments));
}

Variables BlockWriter::argument(std::string_view parameter, const Given& given, Element real,
                                std::span<const Value>& inputs) {
  if (std::holds_alternative<Value>(given.value)) {
    const Value x = inputs.front();
    inputs = inputs.subspan(1);
    const Element element = element_beside(x, real);
    return {x.constant() != nullptr && must_be_constant(parameter) ? stored(x, *x.constant(), element)
                                                                   : tensor(x, element)};
  }
  if (const auto* truth = std::get_if<bool>(&given.value)) return {flag(*truth)};
  if (const auto* number = std::get_if<double>(&given.value)) return {real_number(*number, real)};
  if (const auto* word = std::get_if<std::string>(&given.value)) return {text(*word)};
  if (const auto* one = std::get_if<Size>(&given.value))
    return {one->is_constant() ? integers({one->constant()}, {}) : scalar(size(*one))};
  const auto* list = std::get_if<Given::List>(&given.value);
  if (list == nullptr) return {};

  Shape sizes;
  std::string flags;
  Variables tuple;
  for (const Given& element : *list) {
    if (const auto* one = std::get_if<Size>(&element.value)) {
      sizes.push_back(*one);
    } else if (const auto* truth = std::get_if<bool>(&element.value)) {
      flags.push_back(*truth ? 1 : 0);
    } else {
      tuple.push_back(argument(parameter, element, real, inputs).front());
    }
  }
  if (!flags.empty()) return {small_constant({"", Element::kBool, {std::ssize(flags)}}, flags)};
  return sizes.empty() ? tuple : Variables{size_vector(sizes)};
}

/// Floats enter and leave a region as float32, so that its results agree however they were computed.
void BlockWriter::write_regions(const ir::Node& node) {
  const bool is_loop = node.as<ir::Loop>() != nullptr;
  const std::string_view op = is_loop ? "while_loop" : "cond";
  Variables inputs;
  for (const Value input : node.inputs) inputs.push_back(tensor(input, element_of(input.dtype())));
  Variables outputs;
  for (const Value output : node.outputs) outputs.push_back(new_variable(op, output.type()));

  Variables parameters;
  std::vector<std::string> blocks;
  if (is_loop) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      parameters.push_back(new_variable("carried", node.outputs[i].type()));
      outputs[i].reach = parameters[i].reach =
          reach(node.inputs[i]) == Reach::kLarge ? Reach::kLarge : Reach::kHalf;
    }
    BlockWriter condition(shared_, this);
    const Variable goes_on = condition.scalar(parameters[0]);
    blocks.push_back(condition.finish(parameters, {goes_on}));
  }
  for (const ir::Block& region : node.regions)
    blocks.push_back(write_region(region, parameters, is_loop ? parameters[0] : inputs[0], outputs));
  emit_many(op, outputs,
            is_loop ? Arguments{{"loop_vars", inputs}} : Arguments{{"pred", {scalar(inputs[0])}}}, blocks);
  for (size_t i = 0; i < outputs.size(); ++i) define(node.outputs[i], outputs[i]);
}

std::string BlockWriter::write_region(const ir::Block& block, const Variables& parameters,
                                      const Variable& condition, Variables& outputs) {
  BlockWriter inner(shared_, this);
  for (size_t i = 0; i < parameters.size(); ++i) inner.define(block.parameters[i], parameters[i]);
  inner.write(block.nodes);
  Variables results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    // Each result is the block's own, and is given once.
    const Variable x = inner.tensor(block.results[i], outputs[i].element);
    const Variable result{"", x.element, outputs[i].shape};
    if (held_shape(block.results[i].shape()) == result.shape) {
      results.push_back(inner.emit("identity", result, {{"x", {x}}}));
    } else {
      // MIL takes an operator's shapes from one block. A size that comes from the condition stays unknown to
      // it.
      const Variable zero = inner.arithmetic("minimum", inner.converted(condition, Element::kInt), size(0));
      const Variable extents = inner.size_vector(block.results[i].shape());
      const Variable shape =
          inner.emit("add", {"", Element::kInt, extents.shape}, {{"x", {extents}}, {"y", {zero}}});
      results.push_back(inner.emit("reshape", result, {{"x", {x}}, {"shape", {shape}}}));
    }
    if (inner.reach(block.results[i]) == Reach::kLarge) outputs[i].reach = Reach::kLarge;
  }
  return inner.finish(parameters, results);
}

}  // namespace ferrule::coreml
