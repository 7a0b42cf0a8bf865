#include "runners/request.h"

#include <algorithm>
#include <bit>

#include "runners/padding.h"

namespace ferrule::runners {
namespace {

// Without a bound or a max_batch, a call takes what fits all of these. Past them a CPU gains little, and the
// arena, which is some tens of times the inputs and outputs, only grows.
constexpr int64_t kDefaultRows = 64;
constexpr int64_t kDefaultBytes = 4 << 20;
constexpr int64_t kDefaultPositions = 4096;

constexpr int64_t kDefaultSequencesInPack = 256;
constexpr int64_t kShortestLengthClass = 16;

/// The extent on which all inputs with that kind of axis agree; else 0.
int64_t common_extent(const Method& method, std::span<const ferrule_tensor> tensors,
                      int ferrule_port::*kind) {
  int64_t extent = -1;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const int axis = method.inputs[i].*kind;
    if (axis < 0) continue;
    if (extent >= 0 && tensors[i].shape[axis] != extent) return 0;
    extent = tensors[i].shape[axis];
  }
  return std::max<int64_t>(extent, 0);
}

/// Whether the length shows anywhere but on the ports' length axes. A varying extent might be such a place.
bool has_other_varying_extents(std::span<const ferrule_port> ports) {
  return std::ranges::any_of(ports, [](const ferrule_port& port) {
    for (int axis = 0; axis < static_cast<int>(port.rank); ++axis) {
      if (port.shape[axis] < 0 && axis != port.batch_axis && axis != port.length_axis) return true;
    }
    return false;
  });
}

MaskForm measure_rows(Request& request, std::span<const ferrule_tensor> tensors, int64_t rows) {
  const Method& method = *request.method;
  if (!method.has_mask) {
    request.used.assign(static_cast<size_t>(rows), request.own_length);
    return MaskForm::kAllOnes;
  }
  ferrule_tensor mask = tensors[static_cast<size_t>(method.batching.mask)];
  std::vector<std::byte> dense(is_dense(mask) ? 0 : byte_count(mask));
  if (!dense.empty()) {
    copy_dense(mask, dense.data());
    mask.data = dense.data();
  }
  return read_mask(mask, request.used);
}

/// Packs the sequences if it can, and else picks the length at which they run.
void plan_sequences(Request& request, MaskForm form, const Policy& policy) {
  const Method& method = *request.method;
  const int64_t length = request.own_length;
  const bool is_short = length < method.length.min;
  const bool may_drop = method.ignores_padding && form != MaskForm::kOther;
  const bool is_whole = form == MaskForm::kAllOnes && (!is_short || may_drop);
  const bool is_trimmed = form == MaskForm::kOnesThenZeros && may_drop && policy.drop_padding;
  const int64_t longest_packed = method.batching.max_packed_length;
  const bool may_take_apart =
      request.route == Route::kBatched || (request.used.size() == 1 && request.sequence == nullptr);

  if (method.is_packed && may_take_apart && (is_whole || is_trimmed) &&
      (longest_packed < 0 || length <= longest_packed)) {
    request.route = Route::kPacked;
    return;
  }
  if (method.length.is_fixed()) {
    request.call_length = request.least_length = method.length.max;
    request.drops_padding = is_trimmed;
  } else if (!method.is_packed && request.route == Route::kBatched && may_drop &&
             !has_other_varying_extents(method.inputs) && !has_other_varying_extents(method.outputs)) {
    const int64_t needed = is_trimmed ? *std::ranges::max_element(request.used) : length;
    request.route = Route::kPadded;
    request.least_length = std::max(needed, method.length.min);
    request.drops_padding = is_trimmed;
  }
}

void take_inputs(Request& request, std::span<const ferrule_tensor> tensors, bool must_copy) {
  const auto is_resized = [&](size_t i) {
    return request.call_length != request.own_length && request.method->inputs[i].length_axis >= 0;
  };
  InputBlock& inputs = request.inputs;
  inputs.clear(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (is_resized(i)) {
      inputs.own(tensors[i])[1] = request.call_length;
    } else if (must_copy || !is_dense(tensors[i])) {
      inputs.own(tensors[i]);
    } else {
      inputs.borrow(tensors[i]);
    }
  }
  inputs.allocate();
  for (size_t i = 0; i < tensors.size(); ++i) {
    request.input_bytes += byte_count(inputs[i]);
    if (is_resized(i)) {
      std::vector<std::byte> dense(byte_count(tensors[i]));
      copy_dense(tensors[i], dense.data());
      copy_resized({dense.data(), tensors[i].dtype, tensors[i].rank, tensors[i].shape, nullptr}, 0, inputs[i],
                   0, tensors[i].shape[0]);
    } else if (inputs.owns(i)) {
      copy_dense(tensors[i], inputs.data(i));
    }
  }
}

int64_t default_rows(const Request& request) {
  const Method& method = *request.method;
  double row_bytes = 1;
  bool is_bounded = true;
  for (size_t i = 0; i < method.inputs.size(); ++i) {
    const ferrule_port& port = method.inputs[i];
    is_bounded = is_bounded && std::count(port.max_shape, port.max_shape + port.rank, -1) == 0;
    if (port.batch_axis >= 0)
      row_bytes += static_cast<double>(byte_count(request.inputs[i])) / static_cast<double>(request.rows);
  }
  // The arena is then made for the bounds, whatever is run.
  if (is_bounded) return method.rows.max;
  for (const ferrule_port& port : method.outputs) {
    auto bytes = static_cast<double>(ferrule_dtype_size(port.dtype));
    for (size_t axis = 0; axis < port.rank; ++axis)
      bytes *= static_cast<double>(std::max<int64_t>(port.shape[axis], 1));
    if (port.batch_axis >= 0) row_bytes += bytes;
  }
  const int64_t rows = std::min({kDefaultRows, static_cast<int64_t>(kDefaultBytes / row_bytes),
                                 kDefaultPositions / std::max<int64_t>(request.least_length, 1)});
  return std::max({rows, method.rows.min, int64_t{1}});
}

int64_t most_rows_with(const Request& request, const Policy& policy) {
  const auto asked = static_cast<int64_t>(std::min<uint64_t>(policy.max_batch, INT32_MAX));
  if (request.route == Route::kPacked) return asked > 0 ? asked : kDefaultSequencesInPack;
  return std::min(asked > 0 ? asked : default_rows(request), request.method->rows.max);
}

bool may_differ(const Request& request, const ferrule_port& port, int axis) {
  return axis == port.batch_axis || (request.route != Route::kBatched && axis == port.length_axis);
}

uint64_t hash_shapes(const Request& request) {
  // Lengths meet only within a power of two, so that padding at most doubles the work.
  const auto length = static_cast<uint64_t>(std::max(request.least_length, kShortestLengthClass));
  uint64_t hash = request.route == Route::kPadded ? std::bit_ceil(length) : 1;
  for (size_t i = 0; i < request.method->inputs.size(); ++i) {
    const ferrule_port& port = request.method->inputs[i];
    for (int axis = 0; axis < static_cast<int>(port.rank); ++axis) {
      if (!may_differ(request, port, axis))
        hash = hash * 1000003 + static_cast<uint64_t>(request.inputs[i].shape[axis]);
    }
  }
  return hash;
}

}  // namespace

Leeway leeway_of(const Method& method, const Policy& policy) {
  return {.any_rows = method.is_batched,
          .shorter = policy.packs && method.has_mask && method.length.is_fixed()};
}

void plan(Request& request, std::span<const ferrule_tensor> tensors, const Policy& policy, bool must_copy) {
  const Method& method = *request.method;
  const int64_t rows = common_extent(method, tensors, &ferrule_port::batch_axis);
  if (method.is_batched && rows > 0 && request.sequence == nullptr) {
    request.route = Route::kBatched;
    request.rows = rows;
  }
  request.own_length = rows > 0 ? common_extent(method, tensors, &ferrule_port::length_axis) : 0;
  request.call_length = request.least_length = request.own_length;
  if (request.own_length > 0) {
    const MaskForm form = measure_rows(request, tensors, rows);
    if (policy.packs) plan_sequences(request, form, policy);
  }
  take_inputs(request, tensors, must_copy);
  if (request.route == Route::kAlone) return;
  request.most_rows = most_rows_with(request, policy);
  request.shape_hash = hash_shapes(request);
}

bool can_share_call(const Request& a, const Request& b) {
  if (a.method != b.method || a.route != b.route || a.shape_hash != b.shape_hash) return false;
  for (size_t i = 0; a.route != Route::kAlone && i < a.method->inputs.size(); ++i) {
    const ferrule_port& port = a.method->inputs[i];
    for (int axis = 0; axis < static_cast<int>(port.rank); ++axis) {
      if (!may_differ(a, port, axis) && a.inputs[i].shape[axis] != b.inputs[i].shape[axis]) return false;
    }
    const std::byte* const first = bytes_of(a.inputs[i]);
    if (port.batch_axis < 0 && !std::equal(first, first + byte_count(a.inputs[i]), bytes_of(b.inputs[i])))
      return false;
  }
  return true;
}

void finish_outputs(Request& request) {
  for (size_t i = 0; i < request.outputs.size(); ++i) {
    Output& output = request.outputs[i];
    const ferrule_port& port = request.method->outputs[i];
    const bool is_sequence = port.length_axis >= 0 && output.shape[0] == std::ssize(request.used);
    if (is_sequence && request.call_length != request.own_length) {
      std::vector<int64_t> shape = output.shape;
      shape[1] = request.own_length;
      Output cut = make_output(port, shape);
      copy_resized(output.view(), 0, cut.view(), 0, shape[0]);
      output = std::move(cut);
    }
    if (is_sequence && request.drops_padding && output.shape[1] == request.own_length)
      clear_padding(output, request.used);
    if (!request.output_prefix.empty()) output.name.insert(0, request.output_prefix);
  }
}

}  // namespace ferrule::runners
