// An operator's signature, in the syntax in which torch prints it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/aten/program.h"

namespace ferrule::aten {

struct Parameter {
  enum class Type : uint8_t {
    kTensor,
    kInteger,
    kReal,
    kBool,
    kScalar,
    kString,
    kDtype,
    /// A layout, a device, a memory format or a generator, none of which changes a value.
    kPlacement,
    kAny,
  };

  std::string name;
  Type type = Type::kAny;
  bool is_list = false;
  bool is_optional = false;
  bool has_optional_elements = false;
  bool is_keyword_only = false;
  /// The result shares its memory; and the operator changes it.
  bool is_aliased = false;
  bool is_written = false;
  std::optional<Argument> fallback;
};

struct Schema {
  /// As aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor. What follows the arrow is
  /// not read. Fails on any other syntax.
  static Schema parse(std::string_view text);

  std::string target;
  std::vector<Parameter> parameters;
};

/// aten::add.Tensor or aten::relu, also from torch.ops.aten.add.Tensor, aten.relu.default and the like.
std::string canonical_target(std::string_view spelling);

}  // namespace ferrule::aten
