#include "runtime/signature.h"

#include <algorithm>

#include "base/checked.h"

namespace ferrule {

bool Signature::init(const fb::Method& method, const Allocator& allocator, Status& status) {
  method_ = &method;
  return claims_.allocate(allocator, method.dimensions()->size(), status);
}

bool Signature::bind(const char* role, const fb::Port& port, const ferrule_tensor& given, Status& status) {
  const Quoted name{text(port.name())};
  if (given.dtype != static_cast<ferrule_dtype>(port.dtype())) {
    const char* type = ferrule_dtype_name(given.dtype);
    return status.fail(FERRULE_INVALID_ARGUMENT, role, " ", name, " must be ", DType{port.dtype()},
                       ", but is ", type != nullptr ? type : "of no known type");
  }
  if (given.rank > 0 && given.shape == nullptr)
    return status.fail(FERRULE_INVALID_ARGUMENT, role, " ", name, " has no shape");
  const std::span<const int64_t> shape(given.shape, given.rank);
  if (shape.size() != port.shape()->size()) return wrong_shape(role, port, shape, status);

  for (uint32_t axis = 0; axis < shape.size(); ++axis) {
    const int size = port.shape()->Get(axis);
    const fb::Size& formula = sizes_.formula(size);
    if (formula.op() == fb::SizeOp::Constant) {
      if (shape[axis] != formula.min()) return wrong_shape(role, port, shape, status);
      continue;
    }
    const fb::Dimension& dimension = *at(method_->dimensions(), formula.a());
    Claim& claim = claims_[static_cast<size_t>(formula.a())];
    if (claim.round == round_) {
      if (shape[axis] == sizes_[size]) continue;
      wrong_shape(role, port, shape, status);
      return status.add(": ", Quoted{text(claim.port->name())}, " has set ",
                        Printable{text(dimension.name())}, " to ", sizes_[size]);
    }
    if (shape[axis] < dimension.min() || shape[axis] > dimension.max()) {
      const bool is_low = shape[axis] < dimension.min();
      wrong_shape(role, port, shape, status);
      return status.add(": the ", is_low ? "lower" : "upper", " bound of ", Printable{text(dimension.name())},
                        " is ", is_low ? dimension.min() : dimension.max());
    }
    claim = {round_, &port};
    sizes_.bind(formula.a(), shape[axis]);
  }
  return true;
}

bool Signature::wrong_shape(const char* role, const fb::Port& port, std::span<const int64_t> shape,
                            Status& status) const {
  status.fail(FERRULE_INVALID_ARGUMENT, role, " ", Quoted{text(port.name())}, " has shape ", ShapeText{shape},
              ", but must have ");
  if (port.labels()->size() == 0) return status.add("no axes");
  const bool has_names =
      std::ranges::any_of(*port.shape(), [this](int size) { return sizes_.dimensions_of(size) != 0; });
  for (uint32_t axis = 0; axis < port.labels()->size(); ++axis) {
    if (axis > 0) status.add(has_names ? " x " : "x");
    status.add(Printable{text(port.labels()->Get(axis))});
  }
  return false;
}

void Signature::bind_initial(const fb::Port& port) {
  for (const int size : *port.shape()) {
    const fb::Size& formula = sizes_.formula(size);
    if (formula.op() != fb::SizeOp::Dimension || claims_[static_cast<size_t>(formula.a())].round == round_)
      continue;
    const fb::Dimension& dimension = *at(method_->dimensions(), formula.a());
    const int64_t initial = dimension.initial() >= 0 ? sizes_[dimension.initial()] : 1;
    claims_[static_cast<size_t>(formula.a())] = {round_, &port};
    sizes_.bind(formula.a(), std::max(dimension.min(), std::min(initial, dimension.max())));
  }
}

bool Signature::measure_shape(const fb::Port& port, int64_t* shape, int64_t& bytes, Status& status) {
  bytes = static_cast<int64_t>(size_of(DType{port.dtype()}));
  bool is_possible = true;
  for (uint32_t axis = 0; axis < port.shape()->size(); ++axis) {
    shape[axis] = sizes_[port.shape()->Get(axis)];
    is_possible = is_possible && shape[axis] >= 0 && shape[axis] <= kMaxElements;
    bytes = saturating_mul(bytes, shape[axis]);
  }
  if (!is_possible || bytes > kMaxElements) {
    return status.fail(FERRULE_INVALID_ARGUMENT, Quoted{text(port.name())},
                       " would have the impossible shape ", ShapeText{{shape, port.shape()->size()}});
  }
  return true;
}

bool Signature::measure(const fb::Port& port, int64_t* shape, int64_t& bytes, Status& status) {
  if (!measure_shape(port, shape, bytes, status)) return false;
  return port.buffer() < 0 || bytes == sizes_[at(method_->buffers(), port.buffer())->bytes()] ||
         damaged(status, "a port does not fill its buffer");
}

bool Signature::is_bounded() const {
  const auto has_bounds = [this](const fb::Port* port) {
    return std::ranges::all_of(*port->shape(),
                               [this](int size) { return sizes_.formula(size).max() != kInt64Max; });
  };
  return std::ranges::all_of(*method_->inputs(), has_bounds) &&
         std::ranges::all_of(*method_->states(),
                             [&](const fb::State* state) { return has_bounds(state->current()); });
}

}  // namespace ferrule
