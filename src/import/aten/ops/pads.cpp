#include "import/aten/ops/places.h"

namespace ferrule::aten {
namespace {

/// `amounts` are in pairs, the last axis's first.
Value padded_by(Call& c, const Shape& amounts, PadKind kind) {
  const Value x = c.tensor("self");
  if (amounts.size() % 2 != 0 || amounts.size() > 2 * x.shape().size())
    fail("{} amounts of padding do not fit the shape {}", amounts.size(), to_string(x.shape()));
  Shape before(x.shape().size());
  Shape after = before;
  for (size_t i = 0; i < amounts.size(); ++i) {
    const size_t axis = before.size() - 1 - i / 2;
    (i % 2 == 0 ? before : after)[axis] = amounts[i];
    if (kind != PadKind::kReflect && kind != PadKind::kWrap) continue;
    c.builder().require_nonnegative(x.shape()[axis] - amounts[i] - (kind == PadKind::kReflect ? 1 : 0),
                                    "padding of {} is too much for an axis of size {}",
                                    {amounts[i], x.shape()[axis]});
  }
  const bool has_value = c.has("value") && c.number("value").known() != 0.0;
  if (has_value && kind != PadKind::kConstant) fail("only constant padding takes a value");
  if (kind == PadKind::kWrap) return crop_then_pad(x, before, after, kind);
  return pad_then_crop(x, before, after, kind,
                       has_value ? c.number("value").as_tensor(c.builder(), x.dtype()) : Value());
}

Item pad_by_mode(Call& c) {
  constexpr std::pair<std::string_view, PadKind> kModes[] = {{"constant", PadKind::kConstant},
                                                             {"reflect", PadKind::kReflect},
                                                             {"replicate", PadKind::kEdge},
                                                             {"circular", PadKind::kWrap}};
  const std::string mode = c.text("mode");
  for (const auto& [name, kind] : kModes) {
    if (mode == name) return padded_by(c, c.sizes("pad"), kind);
  }
  fail("there is no mode {}", in_quotes(mode));
}

/// With no `kAxes`, there may be any number.
template <PadKind kKind, size_t kAxes = 0>
Item pad_axes(Call& c) {
  return padded_by(c, c.sizes(c.name_at(1), 2 * kAxes), kKind);
}

constexpr Row kPadRows[] = {
    {"aten::pad(Tensor self, SymInt[] pad, str mode=\"constant\", float? value=None)", pad_by_mode},
    {"aten::constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0)", pad_axes<PadKind::kConstant>},
    {"aten::_pad_circular(Tensor self, SymInt[] pad)", pad_axes<PadKind::kWrap>},
    {"aten::reflection_pad1d(Tensor self, SymInt[2] padding)", pad_axes<PadKind::kReflect, 1>},
    {"aten::reflection_pad2d(Tensor self, SymInt[4] padding)", pad_axes<PadKind::kReflect, 2>},
    {"aten::reflection_pad3d(Tensor self, SymInt[6] padding)", pad_axes<PadKind::kReflect, 3>},
    {"aten::replication_pad1d(Tensor self, SymInt[2] padding)", pad_axes<PadKind::kEdge, 1>},
    {"aten::replication_pad2d(Tensor self, SymInt[4] padding)", pad_axes<PadKind::kEdge, 2>},
    {"aten::replication_pad3d(Tensor self, SymInt[6] padding)", pad_axes<PadKind::kEdge, 3>},
};

}  // namespace

extern constexpr Family kPadFamily{"Padding", kPadRows};

}  // namespace ferrule::aten
