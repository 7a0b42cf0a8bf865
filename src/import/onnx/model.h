// An ONNX file's structure. Every string and tensor in it is a view of the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ferrule/compiler.hpp"

namespace ferrule::onnx {

/// Graphs are read, ordered and built by recursion.
void require_shallow(int depth);

struct GraphDef;

/// Versions, by domain.
using Opsets = std::map<std::string_view, int64_t>;

/// A TensorProto or SparseTensorProto, which is decoded only if something needs it.
struct TensorDef {
  std::string_view name;
  std::string_view message;
  bool sparse = false;
};

struct AttributeDef {
  /// The numbers of AttributeProto.AttributeType.
  enum class Kind : int32_t {
    kUnknown = 0,
    kReal = 1,
    kInteger = 2,
    kText = 3,
    kTensor = 4,
    kGraph = 5,
    kReals = 6,
    kIntegers = 7,
    kTexts = 8,
    kSparseTensor = 11,
  };

  std::string_view name;
  Kind kind = Kind::kUnknown;
  float real = 0;
  int64_t integer = 0;
  std::string_view text;
  TensorDef tensor;
  std::shared_ptr<GraphDef> graph;
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string_view> texts;
  /// In a function: the attribute of the call that gives its value.
  std::string_view reference;
};

struct NodeDef {
  /// Its first output's, if the file gives none.
  std::string_view name;
  std::string_view op;
  /// Empty for the default domain, however the file spells it.
  std::string_view domain;
  /// An empty name is an operand that was left out.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeDef> attributes;
  /// Chooses among functions of one name.
  std::string_view overload;
  /// Its domain's version, if it came from a function that gives one.
  std::optional<int64_t> opset;
};

struct ValueDef {
  std::string_view name;
  /// "sequence", "map" and so on; empty for a tensor.
  std::string_view container;
  /// A TensorProto.DataType.
  int32_t element_type = 0;
  std::optional<std::vector<Extent>> shape;
};

struct GraphDef {
  std::vector<NodeDef> nodes;
  std::vector<TensorDef> initializers;
  std::vector<ValueDef> inputs;
  std::vector<ValueDef> outputs;
};

struct FunctionDef {
  std::string_view domain;
  std::string_view name;
  std::string_view overload;
  GraphDef body;
  std::vector<AttributeDef> defaults;
  Opsets opsets;
};

struct ModelDef {
  /// The version of a node's domain. Nothing if the file gives none.
  std::optional<int64_t> opset_of(const NodeDef& node) const;

  GraphDef graph;
  Opsets opsets;
  std::vector<FunctionDef> functions;
  /// The strings that are not the file's, which inlining made.
  std::vector<std::unique_ptr<std::string>> made_names;
  /// As in ir::Graph.
  std::vector<std::pair<std::string, std::string>> origin;
  std::vector<std::pair<std::string, std::string>> metadata;
};

/// Fails with what the bytes are instead, if they are not a whole ONNX model.
ModelDef read_model(std::span<const std::byte> bytes);

}  // namespace ferrule::onnx
