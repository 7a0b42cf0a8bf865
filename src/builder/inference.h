#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/program_builder.hpp"
#include "import/aten/interpreter.h"

namespace ferrule::aten {

/// Finds the types of a program's values by building its IR, so that no operator's rule is written twice.
/// It is of no use after a failure, which may have left half of a node behind.
class Inference {
 public:
  /// An axis of a named tensor.
  struct Axis {
    std::string tensor;
    int64_t axis = 0;
  };

  Inference();

  void add_input(const std::string& name, const InputSpec& spec, const std::map<std::string, Bounds>& bounds);
  /// Fails if it changes a parameter or a constant.
  void run(const Node& node);

  /// The result of a node that changes nothing. It gets no name.
  Item try_out(const Node& node);

  Item evaluate(const Argument& argument) const { return interpreter_.evaluate(argument); }
  ProgramBuilder::Value::Type type_of(const Argument& argument) const;
  /// The first axis whose extent is spelt so.
  std::optional<Axis> find_extent(const std::string& spelling) const;
  ir::Builder& builder() { return builder_; }

 private:
  struct Fixed {
    std::string target;
    Tensor tensor;
    Value value;
  };

  void note_extents(const std::string& name);

  ir::Graph graph_;
  ir::Builder builder_;
  Interpreter interpreter_;
  std::map<std::string, Size> dimensions_;
  std::map<std::string, Axis> extents_;
  std::vector<Fixed> fixed_;
};

}  // namespace ferrule::aten
