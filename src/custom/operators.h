// Users' operators, as the rest of the compiler meets them.
#pragma once

#include "ferrule/custom.hpp"
#include "import/aten/item.h"
#include "import/aten/schema.h"

namespace ferrule::custom {

/// What a node of a user's operator was given.
struct Use {
  /// The node's inputs are those that are present.
  std::vector<bool> is_present;
  /// In the schema's order.
  std::vector<std::pair<std::string, Attribute>> attributes;
};

/// Null unless a user has registered it.
std::shared_ptr<const aten::Schema> registered_schema(const std::string& target);

/// An operator's results, whether it gave one or a list.
inline aten::Items results_in(const aten::Item& result) {
  return result.as<aten::Items>() != nullptr ? *result.as<aten::Items>() : aten::Items(1, result);
}

/// As format/calls.h describes it.
std::vector<std::byte> kernel_blob(const Use& use, size_t output_count);

}  // namespace ferrule::custom
