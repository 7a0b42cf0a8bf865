// XNNPACK trusts the shapes that it is given, so every node's are checked here first.
#pragma once

#include <array>
#include <span>

#include "backends/xnnpack/run/subgraph.h"
#include "runtime/size_table.h"

namespace ferrule::xnnpack {

struct Extents {
  std::array<int64_t, kMaxAxes> values{};
  size_t rank = 0;

  int64_t operator[](size_t axis) const { return values[axis]; }
  std::span<const int64_t> span() const { return {values.data(), rank}; }
  /// Saturates.
  int64_t count() const;
  friend bool operator==(const Extents&, const Extents&) = default;
};

/// Along one axis of a windowed node. Only a transposed convolution has a negative `after`.
struct Padding {
  int64_t before = 0;
  int64_t after = 0;
};

enum class Verdict {
  kFits,
  /// The sizes are valid, but XNNPACK would refuse them or give a wrong result.
  kNeedsCpu,
  kDamaged,
};

/// A subgraph's shapes, for one set of inputs.
class Shapes {
 public:
  [[nodiscard]] bool init(const Subgraph& subgraph, const Allocator& allocator, Status& status);

  /// Whether the inputs have the shapes that were bound last.
  bool are_bound_to(std::span<const ferrule_tensor> inputs) const;
  Verdict bind(std::span<const ferrule_tensor> inputs);

  const Extents& of(int tensor) const { return tensors_[static_cast<size_t>(tensor)]; }
  Extents evaluate(const flatbuffers::Vector<int32_t>& sizes);
  /// `axis` is 0 for the height, and 1 for the width.
  Padding padding(const blob::Node& node, uint32_t axis);

 private:
  const Extents& operand(const blob::Node& node, uint32_t index) const {
    return of(node.inputs()->Get(index));
  }
  Verdict judge(const blob::Node& node);
  bool has_sound_shapes(const blob::Node& node);
  bool suits_window(const blob::Node& node, uint32_t axis);

  const Subgraph* subgraph_ = nullptr;
  SizeTable sizes_;
  Array<Extents> tensors_;
};

}  // namespace ferrule::xnnpack
