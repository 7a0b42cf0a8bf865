#include "backends/cpu/compile/narrow_weights.h"

#include <bit>
#include <cstring>

#include "backends/cpu/run/panels.h"
#include "base/half.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

/// The weights as matrices [G, K, N], with their rows ordered by tap and then by channel.
struct Matrices {
  Tensor source;
  bool is_conv;
  int64_t groups, rows, columns;

  explicit Matrices(const ProductCall& call)
      : source(*call.inputs[Product::kWeights].constant()),
        is_conv(call.op.conv != nullptr),
        groups(is_conv ? call.op.conv->groups : 1),
        rows(source.count() / source.shape()[is_conv ? 0 : 1]),
        columns(source.count() / rows / groups) {}

  Tensor dense() const {
    if (!is_conv) return source.dense();
    const int64_t channels = source.shape()[1];
    return source.dense()
        .reshaped({groups, columns, channels, rows / channels})
        ->transposed({0, 3, 2, 1})
        .dense();
  }

  int64_t panels() const { return ceil_div(columns, kPanelWidth); }
};

template <class T>
T element(const std::byte* data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * static_cast<int64_t>(sizeof(T)), sizeof(T));
  return value;
}

template <class T>
Tensor tensor_of(DType dtype, std::vector<int64_t> shape, std::vector<T> elements) {
  const auto owner = std::make_shared<const std::vector<T>>(std::move(elements));
  return {dtype, std::move(shape), std::as_bytes(std::span(*owner)), owner};
}

View store_panels(const Matrices& matrices, const Narrowing& narrow, Plan& plan) {
  const bool rounds = narrow.form == fb::NarrowForm::BFloat16;
  const int64_t lane_rows = rounds ? 2 : narrow.has_nibbles ? 8 : 4;
  const int64_t steps = ceil_div(matrices.rows, lane_rows);
  const std::vector<int64_t> shape{matrices.groups, matrices.panels(), steps, kPanelWidth};
  const auto produce = [matrices, rounds, lane_rows, steps, shape] {
    const Tensor dense = matrices.dense();
    std::vector<uint32_t> lanes(static_cast<size_t>(checked_count(shape)));
    for (int64_t group = 0, index = 0; group < matrices.groups; ++group) {
      for (int64_t row = 0; row < matrices.rows; ++row) {
        const int64_t part = row % lane_rows;
        const int64_t shift = rounds ? 16 * part : part % 4 * 8 + part / 4 * 4;
        uint32_t* first = lanes.data() + (group * matrices.panels() * steps + row / lane_rows) * kPanelWidth;
        for (int64_t column = 0; column < matrices.columns; ++column, ++index) {
          const uint32_t bits = rounds
                                    ? std::bit_cast<uint16_t>(BFloat16(element<float>(dense.data(), index)))
                                    : element<uint8_t>(dense.data(), index);
          first[column / kPanelWidth * steps * kPanelWidth + column % kPanelWidth] |= bits << shift;
        }
      }
    }
    return tensor_of(DType::kUInt32, shape, std::move(lanes));
  };
  const int64_t bytes = checked_count(shape) * static_cast<int64_t>(sizeof(uint32_t));
  return plan.store({fb::WeightLayout::NarrowPanels16, bytes, produce,
                     recipe_of(matrices.source, {-lane_rows, matrices.groups, matrices.is_conv ? 1 : 0})},
                    DType::kUInt32, to_shape(shape));
}

/// From [B, O] to [G, P, B, 16].
View store_block_table(Value table, const Matrices& matrices, Plan& plan) {
  if (!table) return {};
  const Tensor dense = table.constant()->dense();
  const int64_t blocks = dense.shape()[0];
  const auto size = static_cast<int64_t>(size_of(dense.dtype()));
  const std::vector<int64_t> shape{matrices.groups, matrices.panels(), blocks, kPanelWidth};
  std::vector<std::byte> bytes(static_cast<size_t>(checked_count(shape) * size));
  for (int64_t panel = 0; panel < matrices.groups * matrices.panels(); ++panel) {
    const int64_t column = panel % matrices.panels() * kPanelWidth;
    const int64_t output = panel / matrices.panels() * matrices.columns + column;
    for (int64_t block = 0; block < blocks; ++block) {
      std::copy_n(dense.data() + (block * dense.shape()[1] + output) * size,
                  std::min(kPanelWidth, matrices.columns - column) * size,
                  bytes.data() + (panel * blocks + block) * kPanelWidth * size);
    }
  }
  return plan.store(Tensor(dense.dtype(), shape, std::move(bytes)), row_major(shape.size()));
}

std::vector<double> entries_of(Value table, size_t count, double absent) {
  return table ? table.constant()->reals() : std::vector(count, absent);
}

Tensor column_totals(const ProductCall& call, const Matrices& matrices) {
  const bool has_blocks = call.op.narrow->block > 0;
  const int64_t block = has_blocks ? call.op.narrow->block : matrices.rows;
  const int64_t outputs = matrices.groups * matrices.columns;
  const auto count = static_cast<size_t>(ceil_div(matrices.rows, block) * outputs);
  const std::vector<double> zeros =
      entries_of(call.inputs[has_blocks ? Product::kBlockZeros : Product::kZeros], count, 0);
  const std::vector<double> scales = entries_of(call.inputs[Product::kBlockScales], count, 1);
  const Tensor dense = matrices.dense();
  std::vector<double> totals(static_cast<size_t>(outputs));
  for (int64_t group = 0, index = 0; group < matrices.groups; ++group) {
    for (int64_t row = 0; row < matrices.rows; ++row) {
      const auto first = static_cast<size_t>(group * matrices.columns);
      const auto entry = static_cast<size_t>(row / block * outputs);
      for (size_t output = first; output < first + static_cast<size_t>(matrices.columns); ++output, ++index)
        totals[output] +=
            (element<int8_t>(dense.data(), index) - zeros[entry + output]) * scales[entry + output];
    }
  }
  if (has_blocks) return Tensor::from_reals(totals, {outputs});
  return Tensor::from_integers({totals.begin(), totals.end()}, {outputs}, DType::kInt32);
}

}  // namespace

NarrowWeights store_narrow_weights(const ProductCall& call, Plan& plan) {
  const Matrices matrices(call);
  const bool has_totals = call.op.narrow->form == fb::NarrowForm::Integers;
  return {store_panels(matrices, *call.op.narrow, plan),
          store_block_table(call.inputs[Product::kBlockScales], matrices, plan),
          store_block_table(call.inputs[Product::kBlockZeros], matrices, plan),
          has_totals ? plan.store(column_totals(call, matrices), {0}) : View()};
}

Tensor centred_weights(const ProductCall& call) {
  const Tensor& codes = *call.inputs[Product::kWeights].constant();
  const auto channels = static_cast<size_t>(codes.shape()[0]);
  const std::vector<double> zeros = entries_of(call.inputs[Product::kZeros], channels, 0);
  std::vector<double> weights = codes.reals();
  for (size_t i = 0; i < weights.size(); ++i) weights[i] -= zeros[i / (weights.size() / channels)];
  return Tensor::from_reals(weights, codes.shape());
}

}  // namespace ferrule::cpu
