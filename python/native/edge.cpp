// A model in the edge dialect, with what torch must know of its values.
#include "export/aten/edge.h"

#include <algorithm>

#include "compile_arguments.h"
#include "export/aten/size_writer.h"
#include "ferrule/program_builder.hpp"
#include "ir/given_dimensions.h"
#include "ir/substitution.h"
#include "tools/size_search.h"

namespace ferrule::python {
namespace {

/// torch traces a program at one size for each dimension of its inputs. These pass the program's checks, if
/// any that are tried do.
class ExampleSearch {
 public:
  explicit ExampleSearch(const edge::Translation& translation) {
    const aten::Graph& graph = translation.program.graph;
    ir::GivenDimensions given;
    for (const std::string& input : graph.inputs) {
      const ir::Shape& shape = translation.tensors.at(input).shape;
      given.add(shape);
      for (const ir::Size& extent : shape) collect_dimensions(extent, dimensions_);
      if (!shape.empty() && shape.front().as_dimension() != nullptr && shape.size() > 1)
        leading_.push_back(shape.front().as_dimension()->id);
    }
    collect_conditions(translation, graph, given);
  }

  /// By dimension's id.
  std::map<int, int64_t> run() const {
    std::map<int, int64_t> examples;
    const auto take = [&](std::span<const int64_t> values) {
      for (size_t i = 0; i < values.size(); ++i) examples[dimensions_[i].id] = values[i];
      return true;
    };
    tools::search_sizes(open_sizes(2), false, take);
    // torch traces both branches, and takes a size of 1 to be fixed.
    for (const ir::Shape* conditions : {&all_conditions_, &conditions_}) {
      for (const int64_t least : {2, 1}) {
        bool is_found = false;
        tools::search_sizes(open_sizes(least), false, [&](std::span<const int64_t> values) {
          return is_found = pass(*conditions, values) && take(values);
        });
        if (is_found) return examples;
      }
    }
    return examples;
  }

 private:
  void collect_conditions(const edge::Translation& translation, const aten::Graph& graph,
                          const ir::GivenDimensions& given) {
    for (const aten::Node& node : graph.nodes) {
      for (const aten::Argument& argument : node.arguments) {
        if (const auto* inner = argument.as<std::shared_ptr<const aten::Graph>>())
          collect_conditions(translation, **inner, given);
      }
      if (node.target != "aten::_assert_scalar") continue;
      const ir::Size& condition = translation.numbers.at(node.arguments.front().as<aten::Reference>()->name);
      if (!given.determine(condition)) continue;
      all_conditions_.push_back(condition);
      if (&graph == &translation.program.graph) conditions_.push_back(condition);
    }
  }

  std::vector<tools::OpenSize> open_sizes(int64_t least) const {
    std::vector<tools::OpenSize> sizes;
    for (const ir::Dimension& dimension : dimensions_) {
      const ir::Range range = dimension.range;
      sizes.push_back({std::clamp(least, range.min, range.max), range.max == kInt64Max ? -1 : range.max,
                       std::ranges::count(leading_, dimension.id) > 0});
    }
    return sizes;
  }

  bool pass(const ir::Shape& conditions, std::span<const int64_t> values) const {
    ir::Substitution substitute;
    for (size_t i = 0; i < values.size(); ++i) substitute.set(dimensions_[i].id, values[i]);
    return std::ranges::none_of(conditions,
                                [&](const ir::Size& condition) { return substitute(condition) == 0; });
  }

  std::vector<ir::Dimension> dimensions_;
  std::vector<int> leading_;
  /// Those of the outermost graph, and of every graph.
  ir::Shape conditions_;
  ir::Shape all_conditions_;
};

/// Returns a program that computes shapes from dimensions, the bounds and the example of each of its inputs,
/// and for each of its outputs the name and the element type of the value that has that shape. A number
/// that is read from a tensor has no element type, and is the one entry of its shape.
nb::tuple describe_values(const edge::Translation& translation) {
  const std::map<int, int64_t> examples = ExampleSearch(translation).run();
  const auto formulas = std::make_shared<aten::Program>();
  aten::Graph& graph = formulas->graph;
  nb::list dimensions;
  edge::SizeWriter sizes(
      [&](std::string_view target, aten::Argument::List arguments, const ir::Size& /*size*/) {
        const std::string name = fmt::format("size{}", graph.nodes.size());
        graph.nodes.push_back({name, std::string(target), std::move(arguments), {}, {aten::Reference{name}}});
        return graph.nodes.back().result;
      },
      [&](const ir::Dimension& dimension) -> aten::Argument {
        const auto example = examples.find(dimension.id);
        dimensions.append(nb::make_tuple(dimension.range.min, dimension.range.max,
                                         example == examples.end() ? nb::none() : nb::cast(example->second)));
        return {aten::Reference{graph.inputs.emplace_back(fmt::format("dimension{}", dimension.id))}};
      });
  nb::list values;
  const auto describe = [&](const std::string& name, const ir::Shape& shape, nb::handle dtype) {
    aten::Argument::List extents;
    for (const ir::Size& extent : shape) extents.push_back(sizes.number(extent));
    graph.outputs.push_back({std::move(extents)});
    values.append(nb::make_tuple(to_python(name), dtype));
  };
  for (const auto& [name, type] : translation.tensors)
    describe(name, type.shape, to_python(name_of(type.dtype)));
  for (const auto& [name, size] : translation.numbers) {
    if (size.as_dimension() != nullptr) describe(name, {size}, nb::none());
  }
  return nb::make_tuple(AtenProgram(formulas), dimensions, values);
}

/// Returns the program, describe_values(), the source's node and operator by node, and the warnings.
nb::tuple translate(nb::handle model, nb::handle given_options, bool portable_only) {
  const Source source = source_of(model, given_options);
  CompileOptions options = options_of(given_options);
  std::vector<std::string> warnings;
  options.on_warning = [&](const std::string& warning) { warnings.push_back(warning); };
  edge::Translation translation =
      without_gil([&] { return edge::translate(source, options, {.portable_only = portable_only}); });
  const nb::tuple values = describe_values(translation);
  nb::dict origins;
  for (const auto& [name, origin] : translation.origins)
    origins[to_python(name)] = to_python(origin->describe());
  nb::list messages;
  for (const std::string& warning : warnings) messages.append(to_python(warning));
  const AtenProgram program(std::make_shared<const aten::Program>(std::move(translation.program)));
  return nb::make_tuple(program, values, origins, messages);
}

}  // namespace

void bind_edge(nb::module_& module) { module.def("translate_to_edge", &translate); }

}  // namespace ferrule::python
