// The values of an XNNPACK graph, as values of the IR. Its nodes know nothing of types: the values say how
// they are quantised.
#pragma once

#include "import/common/shapes.h"
#include "import/pte/xnnpack_blob.h"
#include "ir/ops/quantize.h"

namespace ferrule::pte {

using namespace importing;

/// A real number is (integer - zero) * scale.
struct Scaling {
  /// float32.
  Value scale;
  /// Of the integers' type.
  Value zero;
  ir::Granularity granularity;
};

class XnnpackValues {
 public:
  XnnpackValues(ir::Builder& builder, Container& container, const XnnpackBlob& blob)
      : builder_(builder), container_(container), blob_(blob) {}

  const xnn::Tensor& tensor(uint32_t id) const { return *blob_.value(id).tensor; }
  /// Null unless it has one fixed scale.
  const xnn::PerTensor* per_tensor(uint32_t id) const;
  /// Whether the stored values of the one mean the same in the other.
  bool are_alike(uint32_t a, uint32_t b) const;

  /// In its own type, with a byte for each 4-bit integer.
  Value stored(uint32_t id);
  /// Nothing unless it is quantised with scales that the file holds.
  std::optional<Scaling> scaling(uint32_t id);
  /// As float32.
  Value real(uint32_t id);

  void set_input(uint32_t id, Value x);
  void set_stored(uint32_t id, Value x) { values_[id] = x; }
  void set_real(uint32_t id, Value x);
  /// From `x`, which has been divided by the value's one scale.
  void set_scaled(uint32_t id, Value x);

 private:
  Value constant(const xnn::Tensor& tensor);
  Value channel_scales(const xnn::PerChannel& channels);
  Value group_scales(const xnn::PerGroup& groups, const Shape& weights);

  ir::Builder& builder_;
  Container& container_;
  const XnnpackBlob& blob_;
  std::map<uint32_t, Value> values_;
};

/// From the IR's order for images to XNNPACK's, and back.
Value to_channels_last(Value x);
Value to_channels_first(Value x);
/// Whether to_channels_first() would only undo a transpose.
bool is_turned(Value x);

/// For an elementwise function. Where an operand is_turned(), it is applied to the images before the turn, so
/// that nothing stands between a convolution and what follows it.
Value unturned(const Values& operands, const std::function<Value(const Values&)>& function);

}  // namespace ferrule::pte
