#include "backends/cpu/compile/coded_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "backends/cpu/run/products/depthwise.h"
#include "ir/ops/quantize.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

constexpr int kNibbleBits = 4;
/// A block is whole lanes of nibbles.
constexpr int64_t kBlockUnit = 8;

/// Calls `visit(index, row, output)` for each element of dense weights. Convolutions have one block, so their
/// rows do not matter.
template <class Visit>
void for_each_weight(const Tensor& weights, int output_axis, const Visit& visit) {
  const int64_t outer = weights.shape()[0];
  const int64_t inner = weights.count() / outer;
  for (int64_t i = 0; i < outer; ++i) {
    for (int64_t j = 0; j < inner; ++j) {
      visit(static_cast<size_t>(i * inner + j), output_axis == 0 ? 0 : i,
            static_cast<size_t>(output_axis == 0 ? i : j));
    }
  }
}

Tensor unpacked(const Tensor& packed, const Unpack& op) {
  const Tensor bytes = packed.dense();
  std::vector<int64_t> shape = bytes.shape();
  const int64_t row_bytes = std::exchange(shape.back(), op.count.constant());
  std::vector<std::byte> codes(static_cast<size_t>(checked_count(shape)));
  const int sign = op.is_signed ? 1 << (op.bits - 1) : 0;
  const std::byte* row = bytes.data();
  for (std::byte* to = codes.data(); to != codes.data() + codes.size(); row += row_bytes) {
    for (int64_t bit = 0; bit < shape.back() * op.bits; bit += op.bits) {
      const int code = static_cast<int>(row[bit / 8]) >> bit % 8 & ((1 << op.bits) - 1);
      *to++ = static_cast<std::byte>((code ^ sign) - sign);
    }
  }
  return {op.is_signed ? DType::kInt8 : DType::kUInt8, shape, std::move(codes)};
}

/// The integers that `value` always holds. `bits` is set if they were packed.
std::optional<Tensor> constant_codes(Value value, int& bits) {
  Values path;
  for (; value.constant() == nullptr; value = value.node()->input(0)) {
    const bool keeps_codes = value.made_by<Unpack>() != nullptr || value.made_by<Transpose>() != nullptr ||
                             value.made_by<Reshape>() != nullptr;
    if (!keeps_codes || !constant_extents(value.shape())) return std::nullopt;
    path.push_back(value);
  }
  std::optional<Tensor> codes = *value.constant();
  for (; codes && !path.empty(); path.pop_back()) {
    if (const auto* turn = path.back().made_by<Transpose>()) {
      codes = codes->transposed(turn->order);
    } else if (const auto* unpack = path.back().made_by<Unpack>()) {
      bits = unpack->bits;
      codes = unpacked(*codes, *unpack);
    } else {
      codes = codes->dense().reshaped(*constant_extents(path.back().shape()));
    }
  }
  return codes;
}

/// Without its zeros and scales.
std::optional<CodedWeights> codes_of(Value value, int output_axis) {
  CodedWeights weights{.output_axis = output_axis};
  const std::optional<Tensor> codes =
      size_of(value.dtype()) == 1 ? constant_codes(value, weights.bits) : std::nullopt;
  // Narrower codes would grow as nibbles.
  if (!codes || codes->count() == 0 || weights.bits < kNibbleBits) return std::nullopt;
  weights.codes = *codes;
  return weights;
}

/// `parameter`, which broadcasts against the weights, for each output. Nothing if it varies in another way.
std::optional<Tensor> by_output(const Tensor& parameter, const CodedWeights& weights) {
  const int axis =
      weights.output_axis - static_cast<int>(weights.codes.shape().size() - parameter.shape().size());
  const int64_t count = parameter.count();
  if (count != 1 &&
      (axis < 0 || parameter.shape()[static_cast<size_t>(axis)] != count || count != weights.outputs()))
    return std::nullopt;
  return parameter.dense().reshaped({count})->broadcast({weights.outputs()});
}

/// The codes, each less its entry of `shifts` [B, O], as int8. Nothing if one does not fit.
std::optional<Tensor> shifted(const CodedWeights& weights, const std::vector<int64_t>& shifts) {
  const bool is_signed = weights.codes.dtype() == DType::kInt8;
  if (is_signed && std::ranges::all_of(shifts, [](int64_t shift) { return shift == 0; }))
    return weights.codes;
  const Tensor codes = weights.codes.dense();
  const std::byte* from = codes.data();
  std::vector<std::byte> result(static_cast<size_t>(codes.count()));
  const auto outputs = static_cast<size_t>(weights.outputs());
  const int flip = is_signed ? 0x80 : 0;
  bool fits = true;
  for_each_weight(codes, weights.output_axis, [&](size_t index, int64_t row, size_t output) {
    const auto block = static_cast<size_t>(weights.block > 0 ? row / weights.block : 0);
    const int64_t code = (static_cast<int>(from[index]) ^ flip) - flip - shifts[block * outputs + output];
    fits = fits && code >= INT8_MIN && code <= INT8_MAX;
    result[index] = static_cast<std::byte>(code);
  });
  return fits ? std::optional(Tensor(DType::kInt8, codes.shape(), std::move(result))) : std::nullopt;
}

}  // namespace

std::optional<CodedWeights> integer_weights(Value codes, Value zero, int output_axis) {
  std::optional<CodedWeights> weights = codes_of(codes, output_axis);
  if (!weights || (zero && (zero.constant() == nullptr || zero.rank() > codes.rank()))) return std::nullopt;
  const std::optional<Tensor> zeros =
      by_output(zero ? *zero.constant() : Tensor::from_integers({0}, {}), *weights);
  if (!zeros) return std::nullopt;
  weights->zeros = zeros->integers();
  return weights;
}

std::optional<CodedWeights> dequantised_weights(Value value, int output_axis) {
  Order order = row_major(value.shape().size());
  if (const auto* turn = value.made_by<Transpose>()) {
    order = turn->order;
    value = value.node()->input(0);
  }
  const auto* op = value.made_by<Dequantize>();
  if (op == nullptr) return std::nullopt;
  const Value scale = value.node()->input(1);
  const Value zero = value.node()->input(2);
  if (scale.constant() == nullptr || (zero && is_float(zero.dtype()))) return std::nullopt;
  std::optional<CodedWeights> weights = codes_of(value.node()->input(0), output_axis);
  int ignored = 0;
  const std::optional<Tensor> zeros = zero ? constant_codes(zero, ignored) : Tensor::from_integers({0}, {});
  if (!weights || !zeros) return std::nullopt;
  weights->codes = weights->codes.transposed(order);

  const bool varies = scale.rank() > 0 || !zeros->shape().empty();
  const bool is_along_outputs = op->granularity.axis == order[static_cast<size_t>(output_axis)];
  weights->block = varies ? op->granularity.block : 0;
  if (weights->block > 0 ? output_axis != 1 || is_along_outputs : varies && !is_along_outputs)
    return std::nullopt;
  const int64_t blocks = weights->block > 0 ? ceil_div(weights->codes.shape()[0], weights->block) : 1;
  const auto table = [&](const Tensor& parameter) {
    const bool is_matrix = weights->block > 0 && !parameter.shape().empty();
    return (is_matrix ? parameter.transposed(order) : parameter).broadcast({blocks, weights->outputs()});
  };
  weights->zeros = table(*zeros).integers();
  weights->scales = table(*scale.constant()).reals();
  if (blocks == 1) weights->block = 0;
  return weights->block % kBlockUnit == 0 ? weights : std::nullopt;
}

std::optional<CodedWeights> quantise_weights(const Tensor& given, int output_axis) {
  const Tensor floats = given.dense();
  const auto weight_at = [data = floats.data()](size_t index) {
    float weight = 0;
    std::memcpy(&weight, data + index * sizeof(weight), sizeof(weight));
    return weight;
  };
  std::vector<float> steps(static_cast<size_t>(floats.shape()[static_cast<size_t>(output_axis)]));
  bool is_finite = true;
  for_each_weight(floats, output_axis, [&](size_t index, int64_t /*row*/, size_t output) {
    is_finite = is_finite && std::isfinite(weight_at(index));
    steps[output] = std::max(steps[output], std::abs(weight_at(index)));
  });
  if (!is_finite) return std::nullopt;
  for (float& step : steps) step = std::max(step / INT8_MAX, std::numeric_limits<float>::min());
  std::vector<std::byte> codes(static_cast<size_t>(floats.count()));
  for_each_weight(floats, output_axis, [&](size_t index, int64_t /*row*/, size_t output) {
    codes[index] = static_cast<std::byte>(std::lrint(weight_at(index) / steps[output]));
  });
  return CodedWeights{.codes = Tensor(DType::kInt8, floats.shape(), std::move(codes)),
                      .output_axis = output_axis,
                      .zeros = std::vector<int64_t>(steps.size()),
                      .scales = {steps.begin(), steps.end()}};
}

bool give_weights(ProductCall& call, const CodedWeights& weights, fb::NarrowForm form, Builder& builder) {
  using enum fb::NarrowForm;
  const int64_t outputs = weights.outputs();
  const int64_t depth = weights.codes.count() / outputs;
  if (form == Depthwise && (depth > kMostDepthwiseTaps || weights.codes.shape().size() > 4)) return false;
  const bool is_signed = weights.codes.dtype() == DType::kInt8;
  // Nibbles are 0 to 15, and so are their zero points.
  const int64_t nibble_shift = is_signed ? -(1 << (kNibbleBits - 1)) : 0;
  const auto is_nibble = [&](int64_t zero) {
    return zero >= nibble_shift && zero - nibble_shift < 1 << kNibbleBits;
  };
  Narrowing narrow{form};
  narrow.has_nibbles = weights.bits == kNibbleBits && form != Depthwise && !weights.scales.empty() &&
                       std::ranges::all_of(weights.zeros, is_nibble);
  narrow.block = static_cast<int>(narrow.has_nibbles && weights.block == 0 ? round_up(depth, kBlockUnit)
                                                                           : weights.block);
  const bool has_blocks = form == Expanded || narrow.block > 0;

  std::optional<Tensor> codes = narrow.has_nibbles ? std::nullopt : shifted(weights, weights.zeros);
  std::vector<int64_t> zeros;
  if (!codes) {
    if (form == Integers && has_blocks && !narrow.has_nibbles) return false;
    const int64_t shift = narrow.has_nibbles ? nibble_shift : is_signed ? 0 : -INT8_MIN;
    codes = shifted(weights, std::vector(weights.zeros.size(), shift));
    for (const int64_t zero : weights.zeros) zeros.push_back(zero - shift);
  }
  if (!codes) return false;
  const std::vector<int64_t> shape =
      has_blocks ? std::vector{std::ssize(weights.zeros) / outputs, outputs} : std::vector{outputs};
  call.op.narrow = narrow;
  call.inputs[Product::kWeights] = builder.constant(*codes);
  if (!zeros.empty()) {
    call.inputs[has_blocks ? Product::kBlockZeros : Product::kZeros] =
        builder.constant(Tensor::from_integers(zeros, shape, has_blocks ? DType::kInt8 : DType::kInt32));
  }
  if (!weights.scales.empty()) {
    call.inputs[has_blocks ? Product::kBlockScales : Product::kScales] =
        builder.constant(Tensor::from_reals(weights.scales, shape));
  }
  return true;
}

}  // namespace ferrule::cpu
