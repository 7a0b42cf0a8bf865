#include "runners/method.h"

#include <algorithm>

#include "runners/arrays.h"
#include "runners/errors.h"

namespace ferrule::runners {
namespace {

constexpr uint64_t kMostInputBytes = std::min<uint64_t>(uint64_t{1} << 36, SIZE_MAX / 4);

ExtentRange range_along(std::span<const ferrule_port> ports, int ferrule_port::*kind) {
  ExtentRange range;
  for (size_t i = 0; i < ports.size(); ++i) {
    const int axis = ports[i].*kind;
    if (axis < 0) continue;
    if (range.input < 0) range.input = static_cast<int>(i);
    range.min = std::max(range.min, ports[i].min_shape[axis]);
    if (ports[i].max_shape[axis] >= 0) range.max = std::min(range.max, ports[i].max_shape[axis]);
  }
  return range.max >= std::max<int64_t>(range.min, 1) ? range : ExtentRange{};
}

bool has_fixed_shape(const ferrule_port& port) {
  return std::all_of(port.shape, port.shape + port.rank, [](int64_t extent) { return extent >= 0; });
}

/// It is read as [rows, length], and a further axis could be empty.
bool is_mask(const ferrule_port& port) { return port.rank == 2 && port.length_axis == 1; }

[[noreturn]] void refuse_input(const ferrule_port& port, const std::string& fault) {
  throw Error("input " + in_quotes(port.name) + " " + fault);
}

[[noreturn]] void refuse_shape(const ferrule_port& port, const ferrule_tensor& tensor,
                               const std::string& fault) {
  std::string text = tensor.rank == 0 ? "()" : "";
  for (const int64_t extent : shape_of(tensor)) text += (text.empty() ? "" : "x") + std::to_string(extent);
  refuse_input(port, "has shape " + text + ", " + fault);
}

void check_extent(const ferrule_port& port, const ferrule_tensor& tensor, int axis, Leeway leeway) {
  const bool is_free = leeway.any_rows && axis == port.batch_axis;
  const bool is_filled = leeway.shorter && axis == port.length_axis;
  const int64_t min = is_free ? 0 : is_filled ? 1 : port.min_shape[axis];
  const int64_t max = is_free || port.max_shape[axis] < 0 ? INT64_MAX : port.max_shape[axis];
  const int64_t extent = tensor.shape[axis];
  if (extent >= min && extent <= max) return;
  const char* limit = min == max ? "" : extent < min ? "at least " : "at most ";
  refuse_shape(
      port, tensor,
      "but axis " + std::to_string(axis) + " must be " + limit + std::to_string(extent < min ? min : max));
}

void check_input(const ferrule_port& port, const ferrule_tensor& tensor, Leeway leeway) {
  if (tensor.dtype != port.dtype) {
    const char* type = ferrule_dtype_name(tensor.dtype);
    refuse_input(port, std::string("must be ") + ferrule_dtype_name(port.dtype) + ", but is " +
                           (type != nullptr ? type : "of no known type"));
  }
  if (tensor.rank != port.rank)
    refuse_input(port,
                 "has rank " + std::to_string(tensor.rank) + ", but must have " + std::to_string(port.rank));
  if (tensor.rank > 0 && tensor.shape == nullptr) refuse_input(port, "has no shape");
  uint64_t bytes = ferrule_dtype_size(port.dtype);
  for (int axis = 0; axis < static_cast<int>(port.rank); ++axis) {
    check_extent(port, tensor, axis, leeway);
    // An extent of 0 must not hide the others, since rows are counted and visited.
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(tensor.shape[axis], 1), &bytes) ||
        bytes > kMostInputBytes)
      refuse_shape(port, tensor, "which is too large");
  }
  // Such a request costs its sender nothing.
  if (constexpr uint64_t kMostEmptyBytes = 1 << 24; element_count(tensor) == 0 && bytes > kMostEmptyBytes)
    refuse_shape(port, tensor, "which is too large");
  if (tensor.data == nullptr && element_count(tensor) > 0) refuse_input(port, "has no data");
}

}  // namespace

Method::Method(const Program& program, size_t method_index)
    : index(method_index),
      inputs(program.ports(FERRULE_INPUT, index)),
      outputs(program.ports(FERRULE_OUTPUT, index)),
      batching(program.batching(index)),
      rows(range_along(inputs, &ferrule_port::batch_axis)),
      length(range_along(inputs, &ferrule_port::length_axis)),
      has_state(!program.ports(FERRULE_STATE, index).empty()),
      has_fixed_inputs(std::ranges::all_of(inputs, has_fixed_shape)),
      has_fixed_outputs(std::ranges::all_of(outputs, has_fixed_shape)),
      is_batched(batching.why_not_batched == nullptr && !has_state && rows.input >= 0),
      is_packed(batching.why_not_packed == nullptr && !has_state && length.input >= 0),
      has_mask(batching.mask >= 0 && length.input >= 0 &&
               is_mask(inputs[static_cast<size_t>(batching.mask)])),
      ignores_padding(has_mask && !has_state && batching.why_padding_matters == nullptr) {
  name = program.method_name(index);
  for (size_t i = 0; i < inputs.size(); ++i) positions_.emplace(inputs[i].name, i);
}

void Method::arrange(std::span<const Input> given, std::vector<ferrule_tensor>& tensors) const {
  tensors.resize(inputs.size());
  size_t in_order = 0;
  if (given.size() == inputs.size()) {
    const bool has_names = !given.empty() && !given[0].name.empty();
    for (; in_order < given.size() && given[in_order].name == (has_names ? inputs[in_order].name : "");
         ++in_order)
      tensors[in_order] = given[in_order].tensor;
    if (in_order == given.size()) return;
  }
  if (!given.empty() && std::ranges::all_of(given, [](const Input& input) { return input.name.empty(); })) {
    throw Error("the method takes " + std::to_string(inputs.size()) + " inputs, but got " +
                std::to_string(given.size()) + ": it takes " + input_names());
  }
  arrange_by_name(given, tensors);
}

void Method::arrange_by_name(std::span<const Input> given, std::vector<ferrule_tensor>& tensors) const {
  std::vector<bool> is_given(inputs.size());
  for (const Input& input : given) {
    if (input.name.empty()) throw Error("some inputs have names and some do not: name all of them, or none");
    const auto found = positions_.find(input.name);
    if (found == positions_.end())
      throw Error("there is no input " + in_quotes(input.name) + ": the method takes " + input_names());
    if (is_given[found->second]) refuse_input(inputs[found->second], "is given twice");
    is_given[found->second] = true;
    tensors[found->second] = input.tensor;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_given[i]) refuse_input(inputs[i], "is missing: the method takes " + input_names());
  }
}

void Method::check(std::span<const ferrule_tensor> tensors, Leeway leeway) const {
  for (size_t i = 0; i < inputs.size(); ++i) check_input(inputs[i], tensors[i], leeway);
}

uint64_t Method::rows_in(std::span<const ferrule_tensor> tensors) const {
  if (rows.input < 0) return 1;
  const auto input = static_cast<size_t>(rows.input);
  return static_cast<uint64_t>(tensors[input].shape[inputs[input].batch_axis]);
}

std::string Method::input_names() const {
  std::string names;
  for (const ferrule_port& port : inputs) names += (names.empty() ? "" : ", ") + in_quotes(port.name);
  return names.empty() ? "none" : names;
}

}  // namespace ferrule::runners
