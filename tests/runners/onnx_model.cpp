#include "runners/onnx_model.h"

#include <protozero/pbf_writer.hpp>
#include <random>

namespace ferrule::test {

// The numbers are those of the fields in onnx.proto.
using Message = protozero::pbf_writer;

std::string OnnxModel::input(const std::string& name, const std::vector<Extent>& shape, ferrule_dtype dtype) {
  Message graph(graph_);
  Message value(graph, 11);
  value.add_string(1, name);
  Message type(value, 2);
  Message tensor(type, 1);
  tensor.add_int32(1, dtype);
  Message dimensions(tensor, 2);
  for (const Extent& extent : shape) {
    Message dimension(dimensions, 1);
    if (const int64_t* size = std::get_if<int64_t>(&extent)) {
      dimension.add_int64(1, *size);
    } else {
      dimension.add_string(2, std::get<std::string>(extent));
    }
  }
  return name;
}

std::string OnnxModel::weights(const std::vector<int64_t>& shape, unsigned seed) {
  std::vector<float> values(element_count(view<float>(nullptr, shape)));
  std::mt19937 engine(seed);
  for (float& value : values) value = static_cast<float>(engine() >> 8) * 0x1p-24F - 0.5F;
  std::string name = new_name();
  Message graph(graph_);
  Message tensor(graph, 5);
  for (const int64_t extent : shape) tensor.add_int64(1, extent);
  tensor.add_int32(2, FERRULE_FLOAT32);
  tensor.add_string(8, name);
  tensor.add_bytes(9, reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  return name;
}

std::string OnnxModel::node(const std::string& op, const std::vector<std::string>& inputs,
                            const std::vector<Attribute>& attributes) {
  std::string name = new_name();
  add_node(op, inputs, name, attributes);
  return name;
}

void OnnxModel::add_node(const std::string& op, const std::vector<std::string>& inputs,
                         const std::string& output, const std::vector<Attribute>& attributes) {
  Message graph(graph_);
  Message node(graph, 1);
  for (const std::string& input : inputs) node.add_string(1, input);
  node.add_string(2, output);
  node.add_string(4, op);
  for (const Attribute& each : attributes) {
    const bool is_list = each.name == "axes" || each.name == "perm";
    Message attribute(node, 5);
    attribute.add_string(1, each.name);
    for (const int64_t value : each.values) attribute.add_int64(is_list ? 8 : 3, value);
    attribute.add_int32(20, is_list ? 7 : 2);
  }
}

void OnnxModel::output(const std::string& name, const std::string& value) {
  add_node("Identity", {value}, name, {});
  Message graph(graph_);
  Message(graph, 12).add_string(1, name);
}

Program OnnxModel::compile_all(const std::vector<OnnxModel>& models, const CompileOptions& options,
                               const ferrule_load_options* load_options) {
  std::vector<std::string> files(models.size());
  std::vector<Source> sources;
  for (size_t i = 0; i < models.size(); ++i) {
    Message model(files[i]);
    model.add_int64(1, 6);
    model.add_message(7, models[i].graph_);
    Message(model, 8).add_int64(2, 11);
    sources.push_back({{}, std::as_bytes(std::span(files[i])), models[i].method_});
  }
  return ferrule::compile(sources, options, load_options);
}

}  // namespace ferrule::test
