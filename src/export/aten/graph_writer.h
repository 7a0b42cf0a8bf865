// Writes the blocks of a lowered graph as graphs of PyTorch's operators.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "export/aten/edge.h"
#include "export/aten/size_writer.h"
#include "ir/ops/sizes.h"

namespace ferrule::edge {

struct AtenCall;
struct Given;

/// With formulas in the place of its values.
std::string message_of(const ir::Check& check);

/// What the graphs of one program share.
struct Ledger {
  Translation translation;
  /// In the order of their first use. They are inputs of the outermost graph.
  std::vector<std::pair<std::string, ir::Tensor>> constants;
  std::map<size_t, std::string> constant_names;
  /// For each name that is taken, the number that a namesake tries next. A module's code has its own "self".
  std::map<std::string, int> names{{"self", 1}};

  /// An identifier like `stem` that is new.
  std::string new_name(std::string_view stem);
};

class GraphWriter {
 public:
  GraphWriter(Ledger& ledger, GraphWriter* outer);
  GraphWriter(const GraphWriter&) = delete;
  GraphWriter& operator=(const GraphWriter&) = delete;

  /// Returns the name that it got.
  std::string add_input(ir::Value value, std::string_view stem);
  /// Its inputs are those that were added. It may also name constants, and what the graphs around it have.
  aten::Graph write(const std::vector<ir::Node*>& nodes, const ir::Values& results);

 private:
  /// An axis whose extent is a dimension, and the number once it is read.
  struct Binding {
    aten::Argument tensor;
    int64_t axis = 0;
    aten::Argument number;
  };

  void write_node(const ir::Node& node);
  void write_call(const ir::Node& node, const AtenCall& call);
  void write_regions(const ir::Node& node);
  void write_assertion(const ir::Size& condition, const std::string& message);
  aten::Graph write_region(const ir::Block& block);
  aten::Graph loop_condition(const ir::Block& body);

  aten::Argument argument(const Given& given, const ir::Node& node, size_t& next_input);
  aten::Argument tensor(ir::Value value);
  aten::Argument constant(ir::Value value);
  aten::Argument dimension(const ir::Dimension& dimension);
  bool knows(int dimension) const;

  aten::Argument define(ir::Value value, const std::string& name);
  aten::Node& append(std::string_view target, aten::Argument::List arguments);
  aten::Argument append_tensor(std::string_view target, aten::Argument::List arguments, const ir::Type& type);
  aten::Argument append_number(std::string_view target, aten::Argument::List arguments, const ir::Size& size);
  void name_tuple(aten::Node& written, const ir::Values& outputs);

  Ledger& ledger_;
  GraphWriter* outer_;
  aten::Graph graph_;
  SizeWriter sizes_;
  std::map<size_t, aten::Argument> values_;
  std::map<int, Binding> dimensions_;
  std::set<Digest> asserted_;
  std::shared_ptr<const ir::Origin> origin_;
};

}  // namespace ferrule::edge
