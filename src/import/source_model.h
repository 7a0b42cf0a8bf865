// What an importer offers, whatever its format. signature.h applies a user's options to it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/compiler.hpp"
#include "ir/builder.h"

namespace ferrule {

using Warn = std::function<void(const std::string&)>;

/// Is told the share of the nodes that are built, from 0 to 1.
using Progress = std::function<void(double)>;

struct DeclaredInput {
  std::string name;
  /// kNone for a type that Ferrule lacks, which `foreign_type` then names.
  DType dtype = DType::kNone;
  std::string foreign_type;
  /// Nothing if even the rank is unknown. An extent that is neither fixed nor named has an empty name.
  std::optional<std::vector<Extent>> shape;
  /// The model holds a value for it, so it is no input of the method, but `constants` may replace it.
  bool has_default = false;
};

struct BoundInput {
  std::string name;
  ir::Value value;
  /// The flag that settled its shape or its value, if one did.
  std::string_view set_by;
};

/// An input and an output that the model itself ties together.
struct DeclaredState {
  std::string input;
  std::string output;
  /// As in ir::StatePair.
  std::optional<ir::Tensor> initial;
};

class SourceModel {
 public:
  virtual ~SourceModel() = default;

  virtual std::vector<DeclaredInput> inputs() const = 0;
  virtual std::vector<std::string> outputs() const = 0;
  /// Their inputs are among inputs(), and their outputs are values but not among outputs().
  virtual std::vector<DeclaredState> states() const { return {}; }
  /// By dimension. An option takes the place of one.
  virtual std::map<std::string, Bounds> bounds() const { return {}; }
  /// Whether axes of one name are sure to be equal.
  virtual bool means_its_names() const { return false; }
  /// Inner values count too.
  virtual bool has_value(std::string_view name) const = 0;

  /// Chooses what build() returns. Fails if that needs something unsupported.
  virtual void select(const std::vector<std::string>& values) = 0;
  /// May be called again, for another graph. Also gives the builder's graph its origin and metadata.
  virtual ir::Values build(ir::Builder& builder, const std::vector<BoundInput>& inputs,
                           const Progress& progress) = 0;
  /// Converts a result of build() to the type that the model declares for it, and warns of any difference.
  virtual ir::Value as_declared(std::string_view name, ir::Value result) const = 0;
};

/// Fails with all of them, if there are any. Each printable name has its number of nodes.
void refuse_operators(const std::map<std::string, int>& missing);

}  // namespace ferrule
