#include "support/graphs.h"

#include <algorithm>
#include <random>

namespace ferrule::test {

Model::Model(std::string name) {
  graph.name = std::move(name);
  builder_.emplace(graph, evaluate_constants);
}

ir::Value Model::input(const std::string& name, ir::Shape shape, DType dtype) {
  return graph.add_input(name, {dtype, std::move(shape)});
}

void Model::state(ir::Value current, ir::Value next) {
  const auto place = std::ranges::find(graph.body.parameters, current.id(), &ir::Value::id);
  graph.states.push_back(
      {static_cast<size_t>(place - graph.body.parameters.begin()), graph.body.results.size()});
  output(next);
}

void Model::output(ir::Value value) {
  graph.add_output(fmt::format("y{}", graph.output_names.size()), value);
}

ir::Value Model::noise(const std::vector<int64_t>& shape, DType dtype) {
  return builder_->constant(test::noise(shape, seed_++, dtype));
}

ir::Graph& Model::finish() {
  builder_.reset();
  return graph;
}

Program Model::compile(const GraphOptions& options, const ferrule_load_options* load_options) {
  Draft draft;
  add_method(finish(), options, draft);
  return load_draft(std::move(draft), load_options);
}

ir::Tensor noise(const std::vector<int64_t>& shape, int seed, DType dtype) {
  std::mt19937 engine(static_cast<uint32_t>(seed));
  std::vector<double> values(static_cast<size_t>(ir::checked_count(shape)));
  for (double& value : values) value = static_cast<double>(engine() >> 8) * 0x1p-23 - 1;
  return ir::Tensor::from_reals(values, shape, dtype);
}

ir::Tensor floats(const std::vector<double>& values) {
  return ir::Tensor::from_reals(values, {std::ssize(values)});
}

ir::Tensor integers(const std::vector<int64_t>& values) {
  return ir::Tensor::from_integers(values, {std::ssize(values)});
}

ferrule_tensor view_of(const ir::Tensor& tensor) {
  return {tensor.data(), static_cast<ferrule_dtype>(tensor.dtype()), tensor.shape().size(),
          tensor.shape().data(), nullptr};
}

std::vector<double> values_of(const ferrule_tensor& tensor) {
  const std::span bytes(static_cast<const std::byte*>(tensor.data),
                        element_count(tensor) * ferrule_dtype_size(tensor.dtype));
  return ir::Tensor(static_cast<DType>(tensor.dtype), {tensor.shape, tensor.shape + tensor.rank}, bytes,
                    nullptr)
      .reals();
}

std::vector<double> call(Instance& instance, const std::vector<ir::Tensor>& inputs) {
  std::vector<ferrule_tensor> views(inputs.size());
  std::ranges::transform(inputs, views.begin(), view_of);
  instance.run(views);
  std::vector<double> all;
  for (size_t i = 0; i < instance.program().ports(FERRULE_OUTPUT, instance.method()).size(); ++i) {
    const std::vector<double> values = values_of(instance.output(i));
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

std::string error_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace ferrule::test
