#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace ferrule::onnx {

struct Sequence;

/// What a name in a graph stands for: a tensor, a sequence, or neither, which is an empty optional. An
/// optional that has an element is that element.
struct Item {
  Item() = default;
  Item(ir::Value value) : tensor(value) {}  // NOLINT(google-explicit-constructor)
  Item(Sequence value);                     // NOLINT(google-explicit-constructor)

  /// Each fails if it is something else, which `what` then names.
  ir::Value as_tensor(std::string_view what) const;
  const Sequence& as_sequence(std::string_view what) const;
  /// For a message: "a tensor" and so on.
  std::string_view kind() const;

  ir::Value tensor;
  std::shared_ptr<const Sequence> sequence;
};

using Items = std::vector<Item>;

}  // namespace ferrule::onnx
