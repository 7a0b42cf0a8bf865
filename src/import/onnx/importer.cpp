#include "import/onnx/importer.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "custom/onnx_node.h"
#include "import/onnx/element_types.h"
#include "import/onnx/functions.h"
#include "import/onnx/operators.h"
#include "import/onnx/scope.h"
#include "ir/ops/control.h"
#include "ir/ops/elementwise.h"

namespace ferrule::onnx {
namespace {

void require_tensor(const ValueDef& output) {
  if (output.container.empty() &&
      (output.element_type == 0 || find_dtype(output.element_type) != DType::kNone))
    return;
  unsupported(
      "output {} has the type {}, which is not supported", in_quotes(output.name),
      output.container.empty() ? element_type_name(output.element_type) : std::string(output.container));
}

class OnnxModel final : public SourceModel {
 public:
  OnnxModel(const SourceFile& file, Warn warn)
      : model_(read_model(file.bytes)), tensors_(file), warn_(std::move(warn)) {
    inline_functions(model_);
  }

  std::vector<DeclaredInput> inputs() const override {
    std::unordered_set<std::string_view> initialized;
    for (const TensorDef& tensor : model_.graph.initializers) initialized.insert(tensor.name);
    std::vector<DeclaredInput> declared;
    for (const ValueDef& input : model_.graph.inputs) {
      const bool is_tensor = input.container.empty();
      declared.push_back({std::string(input.name), is_tensor ? find_dtype(input.element_type) : DType::kNone,
                          is_tensor ? element_type_name(input.element_type) : std::string(input.container),
                          input.shape, initialized.contains(input.name)});
    }
    return declared;
  }

  std::vector<std::string> outputs() const override {
    std::vector<std::string> names;
    for (const ValueDef& output : model_.graph.outputs) names.emplace_back(output.name);
    return names;
  }

  bool has_value(std::string_view name) const override {
    const GraphDef& graph = model_.graph;
    const auto produces = [&](const NodeDef& node) { return std::ranges::count(node.outputs, name) > 0; };
    return !name.empty() && (std::ranges::count(graph.inputs, name, &ValueDef::name) > 0 ||
                             std::ranges::count(graph.initializers, name, &TensorDef::name) > 0 ||
                             std::ranges::any_of(graph.nodes, produces));
  }

  void select(const std::vector<std::string>& values) override {
    selected_ = values;
    schedule_ = schedule_model(model_.graph, {selected_.begin(), selected_.end()});
    std::map<std::string, int> missing;
    count_unsupported(schedule_, missing);
    refuse_operators(missing);

    for (const ValueDef& output : model_.graph.outputs) {
      if (std::ranges::count(selected_, output.name) > 0) require_tensor(output);
    }
    if (const auto opset = model_.opsets.find("");
        opset != model_.opsets.end() && opset->second > kNewestOpset) {
      warn_(fmt::format("the model's opset is {}, and its operators are read as those of opset {}",
                        opset->second, kNewestOpset));
    }
  }

  Values build(ir::Builder& builder, const std::vector<BoundInput>& inputs,
               const Progress& progress) override {
    builder.graph().origin = model_.origin;
    builder.graph().metadata = model_.metadata;
    Context context{model_, tensors_, builder, progress};
    Scope scope(context, schedule_, nullptr);
    for (const BoundInput& input : inputs) {
      scope.bind(input.name, {input.value, input.set_by.empty() ? nullptr : &input});
    }
    Items results;
    try {
      results = scope.run(0, nullptr);
    } catch (const ir::BranchRanksDiffer& error) {
      unsupported("{}\n  a rank must be known when compiling: settle the condition with --shape or --const",
                  error.what());
    } catch (const Error& error) {
      const BoundInput* suspect = context.suspect;
      if (error.code() != FERRULE_INVALID_ARGUMENT || suspect == nullptr) throw;
      fail("{}\n  the input comes from {} with shape {}, set by {}", error.what(), in_quotes(suspect->name),
           to_string(suspect->value.shape()), suspect->set_by);
    }
    Values tensors;
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].tensor)
        unsupported("output {} is {}, which is not supported", in_quotes(selected_[i]), results[i].kind());
      tensors.push_back(results[i].tensor);
    }
    return tensors;
  }

  Value as_declared(std::string_view name, Value result) const override {
    const auto output = std::ranges::find(model_.graph.outputs, name, &ValueDef::name);
    if (output == model_.graph.outputs.end()) return result;
    const auto may_be_equal = [](const Extent& declared, const Size& computed) {
      const auto* size = std::get_if<int64_t>(&declared);
      return size == nullptr || !computed.is_constant() || *size == computed.constant();
    };
    if (output->shape && !std::ranges::equal(*output->shape, result.shape(), may_be_equal)) {
      warn_(fmt::format("output {} has the shape {}, which is not the one that the model declares",
                        in_quotes(name), to_string(result.shape())));
    }
    if (output->element_type == 0 || find_dtype(output->element_type) == result.dtype()) return result;
    const DType declared = to_dtype(output->element_type);
    warn_(fmt::format("output {} is computed as {}, and converted to the {} that the model declares",
                      in_quotes(name), name_of(result.dtype()), name_of(declared)));
    return cast(result, declared);
  }

 private:
  void count_unsupported(const Schedule& schedule, std::map<std::string, int>& missing) const {
    for (const NodeDef* node : schedule.nodes) {
      const Operator* known = find_operator(node->domain, node->op);
      if (known == nullptr && custom::is_registered(*node)) continue;
      if (known == nullptr) {
        ++missing[printable(node->domain) + (node->domain.empty() ? "" : ".") + printable(node->op)];
        continue;
      }
      const std::optional<int64_t> opset = model_.opset_of(*node);
      if (!opset) {
        invalid_file("{}: the file gives no opset for its domain, and may be cut off", describe(*node));
      }
      // An operator that is newer than its model's opset still has one meaning. An older form of it has
      // another.
      if (node->domain.empty() && *opset < std::min(known->first_opset, kOldestOpset)) {
        ++missing[fmt::format("{} of opset {}", known->name, *opset)];
      }
    }
    for (const auto& subgraph : schedule.subgraphs) count_unsupported(*subgraph.second, missing);
  }

  ModelDef model_;
  TensorReader tensors_;
  Warn warn_;
  std::vector<std::string> selected_;
  Schedule schedule_;
};

}  // namespace

std::unique_ptr<SourceModel> open_model(const SourceFile& file, Warn warn) {
  return std::make_unique<OnnxModel>(file, std::move(warn));
}

}  // namespace ferrule::onnx
