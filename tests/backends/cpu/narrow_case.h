// The operands of a NarrowConv for a test, packed as format/kernels.fbs says, and what they stand for.
#pragma once

#include <bit>
#include <cmath>

#include "backends/cpu/conv_case.h"
#include "backends/cpu/run/narrow/narrow.h"

namespace ferrule::cpu::test {

inline Tensor tabulated(const Shape& shape, DType dtype, const std::function<double(const Index&)>& element) {
  const Tensor table(shape, dtype);
  for_each_index(shape, [&](const Index& index) { table.set(index, element(index)); });
  return table;
}

inline Tensor random_codes(const Shape& shape, DType dtype) {
  return dtype == DType::kInt8 ? Tensor::random(shape, dtype, -128, 128)
                               : Tensor::random(shape, dtype, 0, 256);
}

struct NarrowOptions {
  fb::NarrowForm form = fb::NarrowForm::Integers;
  DType x_dtype = DType::kFloat32;
  bool has_nibbles = false;
  int block = 0;
  /// Of the weights.
  bool has_zeros = false;
  bool scales_each_row = false;
};

class NarrowCase {
 public:
  using Form = fb::NarrowForm;

  NarrowCase(const Case& c, const NarrowOptions& options)
      : c_(c),
        options_(options),
        outputs_(c.groups * c.group_outputs),
        depth_(Tensor(c.filter_shape()).operand().count() / outputs_),
        operands_(narrow::kOutput) {
    make_weights();
    make_input();
  }

  fb::NarrowConvT attributes(const EpilogueCase& epilogue) const {
    fb::NarrowConvT conv;
    conv.windows = c_.attributes(epilogue).windows;
    conv.groups = c_.groups;
    conv.form = options_.form;
    conv.has_nibbles = options_.has_nibbles;
    conv.block = options_.block;
    conv.epilogue = epilogue.attributes();
    return conv;
  }

  std::vector<Tensor> inputs(const EpilogueCase& epilogue) const {
    std::vector<Tensor> all = operands_;
    std::ranges::copy(epilogue.inputs(operands_[kInput], operands_[kWeights]), all.begin());
    return all;
  }

  /// Before any scale of x or of the columns.
  Tensor sums() const {
    const Tensor plain = expected_result(c_, centred_x_, filter_, EpilogueCase(c_.y_shape(), 0));
    const Tensor& offsets = operands_[narrow::kOffsets];
    return tabulated(plain.shape(), DType::kFloat64, [&](const Index& i) {
      return plain.get(i) + (offsets.present() ? offsets.get({i.back()}) : 0);
    });
  }

  Tensor result(const EpilogueCase& epilogue) const {
    const Tensor unscaled = sums();
    const Tensor& by_column = operands_[narrow::kScales];
    return epilogue.applied_to([&](const Index& i) {
      return unscaled.get(i) * of_row(narrow::kInputScales, i, 1) *
             (by_column.present() ? by_column.get({i[4]}) : 1);
    });
  }

 private:
  bool has_blocks() const { return options_.form == Form::Expanded || options_.block > 0; }
  bool takes_codes() const { return options_.form == Form::Integers || options_.form == Form::Depthwise; }

  double of_row(narrow::NarrowOperand operand, const Index& i, double otherwise) const {
    const Tensor& given = operands_[operand];
    if (!given.present()) return otherwise;
    return given.get(options_.scales_each_row ? Index(i.begin(), i.end() - 1) : Index());
  }

  /// `element(row, column)` for each lane of each panel, and 0 past a group's last column.
  Tensor panels(int64_t rows, DType dtype, const std::function<double(int64_t, int64_t)>& element) const {
    return tabulated({c_.groups, ceil_div(c_.group_outputs, kPanelWidth), rows, kPanelWidth}, dtype,
                     [&](const Index& i) {
                       const int64_t column = i[1] * kPanelWidth + i[3];
                       return column < c_.group_outputs ? element(i[2], i[0] * c_.group_outputs + column) : 0;
                     });
  }

  Tensor packed(const Tensor& codes) const {
    const int64_t rows = options_.form == Form::BFloat16 ? 2 : options_.has_nibbles ? 8 : 4;
    return panels(ceil_div(depth_, rows), DType::kUInt32, [&](int64_t step, int64_t column) {
      uint32_t word = 0;
      for (int64_t i = 0; i < rows && step * rows + i < depth_; ++i) {
        const double code = codes.get({step * rows + i, column});
        word |= rows == 2
                    ? std::bit_cast<uint32_t>(static_cast<float>(code)) >> 16 << (16 * i)
                    : (static_cast<uint32_t>(static_cast<int>(code)) & 0xFFU) << (i % 4 * 8 + i / 4 * 4);
      }
      return word;
    });
  }

  void make_weights() {
    const Shape shape{depth_, outputs_};
    const Tensor codes = options_.form == Form::BFloat16 ? Tensor::random(shape, DType::kBFloat16)
                         : options_.has_nibbles          ? Tensor::random(shape, DType::kInt8, 0, 16)
                                                         : random_codes(shape, DType::kInt8);
    const int64_t block = options_.block > 0 ? options_.block : depth_;
    const Shape blocks{ceil_div(depth_, block), outputs_};
    const Tensor zeros = Tensor::random(blocks, DType::kInt8, 0, options_.has_zeros ? 16 : 1);
    const Tensor scales = Tensor::random(blocks, DType::kFloat32, 0.001, 0.004);
    const Tensor weights = tabulated(shape, DType::kFloat64, [&](const Index& i) {
      const Index own{i[0] / block, i[1]};
      return (codes.get(i) - zeros.get(own)) * (has_blocks() ? scales.get(own) : 1);
    });
    filter_ = Tensor::of(c_.filter_shape(), elements_of(weights), DType::kFloat64);
    operands_[kWeights] = options_.form == Form::Depthwise ? weights_operand(c_, filter_) : packed(codes);

    const auto in_panels = [&](const Tensor& table) {
      return panels(blocks[0], table.dtype(), [&](int64_t row, int64_t column) {
        return table.get({row, column});
      });
    };
    if (has_blocks()) operands_[narrow::kBlockScales] = in_panels(scales);
    if (options_.has_zeros && has_blocks()) operands_[narrow::kBlockZeros] = in_panels(zeros);
    if (options_.has_zeros && !has_blocks() && options_.form == Form::Integers)
      operands_[narrow::kZeros] = Tensor::of({outputs_}, elements_of(zeros), DType::kInt32);
    if (takes_codes()) make_vectors(weights);
  }

  void make_vectors(const Tensor& weights) {
    operands_[narrow::kScales] = Tensor::random({outputs_}, DType::kFloat32, 1e-4, 2e-4);
    if (!has_blocks() && options_.x_dtype != DType::kFloat32)
      operands_[narrow::kOffsets] = Tensor::random({outputs_}, DType::kInt32, -3000, 3000);
    if (options_.form == Form::Depthwise) return;
    operands_[narrow::kTotals] =
        tabulated({outputs_}, has_blocks() ? DType::kFloat32 : DType::kInt32, [&](const Index& i) {
          double total = 0;
          for (int64_t row = 0; row < depth_; ++row) total += weights.get({row, i[0]});
          return total;
        });
  }

  void make_input() {
    Tensor& x = operands_[kInput];
    if (options_.x_dtype == DType::kFloat32) {
      x = takes_codes() ? floats_on_a_grid() : Tensor::random(c_.x_shape());
      centred_x_ =
          options_.form == Form::BFloat16 ? Tensor::of(x.shape(), elements_of(x), DType::kBFloat16) : x;
      return;
    }
    x = random_codes(c_.x_shape(), options_.x_dtype);
    const Shape rows(x.shape().begin(), x.shape().begin() + (options_.scales_each_row ? 4 : 0));
    operands_[narrow::kInputScales] = Tensor::random(rows, DType::kFloat32, 0.05, 0.1);
    operands_[narrow::kInputZeros] = random_codes(rows, options_.x_dtype);
    centred_x_ = tabulated(x.shape(), DType::kFloat64,
                           [&](const Index& i) { return x.get(i) - of_row(narrow::kInputZeros, i, 0); });
  }

  /// Each position spans 254 steps of a sixteenth, so quantising loses nothing.
  Tensor floats_on_a_grid() const {
    const Tensor steps = Tensor::random(c_.x_shape(), DType::kInt32, -100, 155);
    return tabulated(c_.x_shape(), DType::kFloat32, [&](const Index& i) {
      const int64_t channel = i[4] % c_.group_inputs;
      return (channel == 0 ? -100 : channel == 1 ? 154 : steps.get(i)) / 16;
    });
  }

  Case c_;
  NarrowOptions options_;
  int64_t outputs_;
  int64_t depth_;
  std::vector<Tensor> operands_;
  Tensor filter_;
  Tensor centred_x_;
};

}  // namespace ferrule::cpu::test
