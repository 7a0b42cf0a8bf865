// The field numbers are those of onnx.proto.
#include "import/onnx/model.h"

#include <algorithm>

#include "import/onnx/wire.h"
#include "import/source_file.h"
#include "ir/budget.h"
#include "ir/error.h"

namespace ferrule::onnx {
namespace {

void read_graph(std::string_view message, int depth, GraphDef& graph);

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

TensorDef read_tensor(std::string_view message) {
  constexpr uint32_t kName = 8;
  return {find_text(message, kName), message, false};
}

TensorDef read_sparse_tensor(std::string_view message) {
  constexpr uint32_t kValues = 1;
  return {read_tensor(find_text(message, kValues)).name, message, true};
}

AttributeDef read_attribute(std::string_view message, int depth) {
  using Kind = AttributeDef::Kind;
  AttributeDef attribute;
  Kind declared = Kind::kUnknown;
  for (Fields fields(message); fields.next();) {
    switch (fields.field()) {
      case delimited(1):
        attribute.name = fields.get_text();
        break;
      case fixed32(2):
        attribute.kind = Kind::kReal;
        attribute.real = fields.get_float();
        break;
      case varint(3):
        attribute.kind = Kind::kInteger;
        attribute.integer = fields.get_int64();
        break;
      case delimited(4):
        attribute.kind = Kind::kText;
        attribute.text = fields.get_text();
        break;
      case delimited(5):
        attribute.kind = Kind::kTensor;
        attribute.tensor = read_tensor(fields.get_text());
        break;
      case delimited(6):
        attribute.kind = Kind::kGraph;
        attribute.graph = std::make_shared<GraphDef>();
        read_graph(fields.get_text(), depth + 1, *attribute.graph);
        break;
      case fixed32(7):
        attribute.kind = Kind::kReals;
        attribute.reals.push_back(fields.get_float());
        break;
      case delimited(7):
        attribute.kind = Kind::kReals;
        for (const float value : fields.get_packed_float()) attribute.reals.push_back(value);
        break;
      case varint(8):
      case delimited(8):
        attribute.kind = Kind::kIntegers;
        fields.append_integers(attribute.integers);
        break;
      case delimited(9):
        attribute.kind = Kind::kTexts;
        attribute.texts.push_back(fields.get_text());
        break;
      case varint(20):
        declared = static_cast<Kind>(fields.get_int32());
        break;
      case delimited(21):
        attribute.reference = fields.get_text();
        break;
      case delimited(22):
        attribute.kind = Kind::kSparseTensor;
        attribute.tensor = read_sparse_tensor(fields.get_text());
        break;
      default:
        fields.skip();
    }
  }
  // Early files declare no kind, and a writer may leave out a zero or an empty list.
  if (declared != Kind::kUnknown) attribute.kind = declared;
  return attribute;
}

NodeDef read_node(std::string_view message, int depth) {
  NodeDef node;
  for (Fields fields(message); fields.next();) {
    switch (fields.field()) {
      case delimited(1):
        node.inputs.push_back(fields.get_text());
        break;
      case delimited(2):
        node.outputs.push_back(fields.get_text());
        break;
      case delimited(3):
        node.name = fields.get_text();
        break;
      case delimited(4):
        node.op = fields.get_text();
        break;
      case delimited(5):
        node.attributes.push_back(read_attribute(fields.get_text(), depth));
        break;
      case delimited(7):
        node.domain = plain_domain(fields.get_text());
        break;
      case delimited(8):
        node.overload = fields.get_text();
        break;
      default:
        fields.skip();
    }
  }
  for (const std::string_view output : node.outputs) {
    if (node.name.empty()) node.name = output;
  }
  return node;
}

Extent read_extent(std::string_view message) {
  constexpr uint32_t kValue = 1;
  constexpr uint32_t kName = 2;
  if (const int64_t size = find_integer(message, kValue, -1); size >= 0) return size;
  // Exporters write these for "unknown", and do not mean that all such extents are equal.
  constexpr std::string_view kPlaceholders[] = {"?", "*", "-1", "None"};
  const std::string_view name = find_text(message, kName);
  return std::string(std::ranges::count(kPlaceholders, name) > 0 ? "" : name);
}

void read_tensor_type(std::string_view message, ValueDef& value) {
  constexpr uint32_t kElementType = 1;
  constexpr uint32_t kShape = 2;
  constexpr uint32_t kExtent = 1;
  constexpr auto kMessage = protozero::pbf_wire_type::length_delimited;
  value.element_type = static_cast<int32_t>(find_integer(message, kElementType));
  for (Fields fields(message); fields.next(kShape, kMessage);) {
    std::vector<Extent>& shape = value.shape.emplace();
    for (Fields extents(fields.get_text()); extents.next(kExtent, kMessage);) {
      shape.push_back(read_extent(extents.get_text()));
    }
  }
}

ValueDef read_value(std::string_view message) {
  constexpr uint32_t kName = 1;
  constexpr uint32_t kType = 2;
  ValueDef value{find_text(message, kName)};
  for (Fields fields(find_text(message, kType)); fields.next();) {
    switch (fields.field()) {
      case delimited(1):
        read_tensor_type(fields.get_text(), value);
        continue;
      case delimited(4):
        value.container = "sequence";
        break;
      case delimited(5):
        value.container = "map";
        break;
      case delimited(8):
        value.container = "sparse tensor";
        break;
      case delimited(9):
        value.container = "optional";
        break;
      default:
        break;
    }
    fields.skip();
  }
  return value;
}

void read_graph(std::string_view message, int depth, GraphDef& graph) {
  require_shallow(depth);
  for (Fields fields(message); fields.next();) {
    switch (fields.field()) {
      case delimited(1):
        require_within(&ferrule_limits::nodes, graph.nodes.size() + 1, "a graph has at least {} nodes");
        throw_if_cancelled();
        graph.nodes.push_back(read_node(fields.get_text(), depth));
        break;
      case delimited(5):
        graph.initializers.push_back(read_tensor(fields.get_text()));
        break;
      case delimited(11):
        graph.inputs.push_back(read_value(fields.get_text()));
        break;
      case delimited(12):
        graph.outputs.push_back(read_value(fields.get_text()));
        break;
      case delimited(15):
        graph.initializers.push_back(read_sparse_tensor(fields.get_text()));
        break;
      default:
        fields.skip();
    }
  }
}

void read_opset(std::string_view message, Opsets& opsets) {
  constexpr uint32_t kDomain = 1;
  constexpr uint32_t kVersion = 2;
  opsets[plain_domain(find_text(message, kDomain))] = find_integer(message, kVersion);
}

FunctionDef read_function(std::string_view message) {
  FunctionDef function{plain_domain(find_text(message, 10)), find_text(message, 1), find_text(message, 13)};
  for (Fields fields(message); fields.next();) {
    switch (fields.field()) {
      case delimited(4):
        function.body.inputs.push_back({fields.get_text()});
        break;
      case delimited(5):
        function.body.outputs.push_back({fields.get_text()});
        break;
      case delimited(7):
        function.body.nodes.push_back(read_node(fields.get_text(), 0));
        break;
      case delimited(9):
        read_opset(fields.get_text(), function.opsets);
        break;
      case delimited(11):
        function.defaults.push_back(read_attribute(fields.get_text(), 0));
        break;
      default:
        fields.skip();
    }
  }
  return function;
}

std::vector<std::pair<std::string, std::string>> read_origin(std::string_view model) {
  const std::string_view graph = find_text(model, 7);
  return {{"producer_name", std::string(find_text(model, 2))},
          {"producer_version", std::string(find_text(model, 3))},
          {"graph_name", std::string(find_text(graph, 2))},
          {"domain", std::string(find_text(model, 4))},
          {"description", std::string(find_text(model, 6))},
          {"graph_description", std::string(find_text(graph, 10))},
          {"version", std::to_string(find_integer(model, 5))}};
}

/// Nothing unless it has a graph and an opset. A file that is cut between two fields lacks one of them.
std::optional<ModelDef> read_whole_model(std::string_view message) {
  ModelDef model;
  bool has_graph = false;
  for (Fields fields(message); fields.next();) {
    if (fields.field() == delimited(7)) {
      read_graph(fields.get_text(), 0, model.graph);
      has_graph = true;
    } else if (fields.field() == delimited(8)) {
      read_opset(fields.get_text(), model.opsets);
    } else if (fields.field() == delimited(25)) {
      model.functions.push_back(read_function(fields.get_text()));
    } else if (fields.field() == delimited(14)) {
      const std::string_view entry = fields.get_text();
      model.metadata.emplace_back(find_text(entry, 1), find_text(entry, 2));
    } else {
      fields.skip();
    }
  }
  if (!has_graph || model.opsets.empty()) return std::nullopt;
  // ONNX Runtime's tools use this domain without always declaring it, and it has only one version.
  model.opsets.try_emplace("com.microsoft", 1);
  model.origin = read_origin(message);
  return model;
}

[[noreturn]] void refuse(std::span<const std::byte> bytes, std::string_view symptom) {
  if (const char* foreign = describe_foreign_file(bytes)) invalid_file("{}", foreign);
  // Every writer begins with field 1, the format's version.
  if (bytes.front() != std::byte{varint(1)}) invalid_file("this is not an ONNX model");
  invalid_file("the file is cut off or damaged: its {} bytes {}", bytes.size(), symptom);
}

}  // namespace

void require_shallow(int depth) {
  require_within(&ferrule_limits::nesting, static_cast<uint64_t>(depth),
                 "graphs and functions are nested {} deep");
}

std::optional<int64_t> ModelDef::opset_of(const NodeDef& node) const {
  const auto found = opsets.find(node.domain);
  return node.opset || found == opsets.end() ? node.opset : found->second;
}

ModelDef read_model(std::span<const std::byte> bytes) {
  std::optional<ModelDef> model;
  try {
    model = read_whole_model({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  } catch (const protozero::exception&) {
    refuse(bytes, "hold a field that is unfinished or malformed");
  }
  if (!model) refuse(bytes, "lack a graph or its opset");
  return std::move(*model);
}

}  // namespace ferrule::onnx
