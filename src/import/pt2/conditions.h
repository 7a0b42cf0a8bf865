// What an exported program assumes of its inputs' sizes. Its graph is right only where that holds, so it
// becomes bounds on dimensions, and checks at the head of the graph.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "import/aten/program.h"
#include "import/pt2/expression.h"
#include "import/pt2/fields.h"

namespace ferrule::pt2 {

class Conditions {
 public:
  /// Adds to the program's bounds and nodes.
  Conditions(aten::Program& program, const Json& range_constraints);

  /// `input` is what users call it, and `value` what the graph does. Returns the shape.
  std::vector<Extent> add_tensor(const std::string& input, const std::string& value, const Json& sizes);
  void add_integer(const std::string& input, const std::string& value, const Json& size);

  /// Strict export's guards know an input only by its position among all the arguments' leaves.
  void add_position(size_t position, const std::string& value);

  /// After the last input: checks that sizes such as 2*n+1 are that.
  void check_relations();
  /// For a line of guards_code. False if it is not understood.
  bool check_guard(const std::string& code);

 private:
  /// An input's axis, or an input that is an integer.
  struct Place {
    std::string description;
    std::string value;
    std::optional<int64_t> axis;
    Expression formula;
  };

  std::optional<Extent> add_place(Place place, const Json& size);
  Bounds bounds_of(const std::string& symbol) const;
  aten::Argument size_at(const Place& place);
  std::optional<aten::Argument> compute(const Expression& expression);
  std::optional<aten::Argument> compute_part(const Expression& part);
  const std::string* input_at(const Expression& path) const;
  aten::Argument emit(std::string target, std::vector<aten::Argument> arguments);
  void require(aten::Argument condition, std::string message);

  aten::Program& program_;
  const Json& ranges_;
  std::vector<Place> places_;
  /// The graph's names for inputs, by the users'.
  std::map<std::string, std::string> values_;
  std::map<std::string, aten::Argument> symbols_;
};

}  // namespace ferrule::pt2
