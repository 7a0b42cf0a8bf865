#include <algorithm>

#include "backends/cpu/run/panels.h"
#include "backends/cpu/run/recurrent/layer.h"

namespace ferrule::cpu {
namespace {

using enum RecurrentLayer::Slot;
constexpr int64_t kBlockRows = RecurrentLayer::kBlockRows;

/// A group of sequences on its way through time. All take their first step together, so in reverse each
/// starts from its own end. One that has finished is stepped along with the others, and its results are
/// dropped.
class Group {
 public:
  Group(const RecurrentLayer& layer, const StepCall& call, int64_t direction, int64_t first, float* scratch)
      : layer_(layer),
        call_(call),
        direction_(direction),
        first_(first),
        count_(std::min(layer.group_size, layer.batch - first)),
        is_reversed_(direction == 1 || layer.direction == Direction::kReverse),
        biases_(scratch),
        peepholes_(biases_ + RecurrentLayer::kBiasRows * layer.width),
        h_(peepholes_ + RecurrentLayer::kPeepholeRows * layer.width),
        c_(h_ + count_ * layer.width),
        sums_(c_ + count_ * layer.width),
        gate_stride_(layer.block_steps * count_ * layer.width) {}

  void run() {
    const int64_t longest = start();
    for (int64_t step = 0; step < longest && !call_.is_cancelled(); step += layer_.block_steps) {
      const int64_t steps = std::min(layer_.block_steps, longest - step);
      CellRun block = start_block(step, steps);
      if (count_ == 1 && layer_.functions.run != nullptr) {
        layer_.functions.run({&block, 1}, steps);
        continue;
      }
      for (int64_t i = 0; i < steps; ++i, block.first.sums += block.first.size)
        take_step(block.first, step + i);
    }
    finish(longest);
  }

  /// Returns the longest length.
  int64_t start() {
    load_constants_and_state();
    int64_t longest = length(0);
    for (int64_t row = 1; row < count_; ++row) {
      is_ragged_ = is_ragged_ || length(row) != longest;
      longest = std::max(longest, length(row));
    }
    return longest;
  }

  CellRun start_block(int64_t first_step, int64_t steps) const {
    multiply_inputs(first_step, steps);
    const float* const peepholes = call_.data[kPeepholes] != nullptr ? peepholes_ : nullptr;
    return {{sums_, gate_stride_, h_, c_, layer_.width, count_ * layer_.width, peepholes},
            layer_.units,
            panels(kRecurrence, layer_.units, 0),
            candidate_bias(),
            at(kY, layer_.y, 0, time_of(first_step, 0)),
            is_reversed_ ? -layer_.y.time : layer_.y.time};
  }

  void finish(int64_t longest) const {
    if (!is_ragged_ && longest > 0) save_state(0, count_);
    if (is_ragged_ || longest == 0 || longest < layer_.steps) write_zeros();
  }

 private:
  int64_t length(int64_t row) const {
    const auto* lengths = call_.operand<const int32_t>(kLengths);
    if (lengths == nullptr) return layer_.steps;
    // They were checked, but a damaged file may lay an output over them.
    return std::clamp<int64_t>(lengths[(first_ + row) * layer_.lengths_stride], 0, layer_.steps);
  }

  int64_t time_of(int64_t step, int64_t row) const {
    return is_reversed_ ? std::max<int64_t>(length(row) - 1 - step, 0) : step;
  }

  /// Null if the operand is absent.
  float* at(size_t slot, const RecurrentLayer::Strides& strides, int64_t row, int64_t time = 0) const {
    auto* data = call_.operand<float>(slot);
    if (data == nullptr) return nullptr;
    return data + time * strides.time + direction_ * strides.direction + (first_ + row) * strides.sequence;
  }

  const float* panels(size_t slot, int64_t depth, int64_t gate) const {
    return call_.operand<float>(slot) +
           (direction_ * layer_.gates + gate) * round_up(layer_.units, kPanelWidth) * depth;
  }

  void copy(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows) const {
    if (from != nullptr && to != nullptr)
      layer_.copy(from, to, rows, layer_.units, from_stride, to_stride, 0, 0);
  }

  const float* candidate_bias() const { return biases_ + 3 * layer_.width; }

  void load_constants_and_state() const {
    const int64_t units = layer_.units;
    const int64_t width = layer_.width;
    std::fill(biases_, sums_, 0.0F);
    if (const float* bias = call_.operand<float>(kBias); bias != nullptr) {
      const int64_t half = layer_.gates * units;
      bias += direction_ * 2 * half;
      layer_.add(bias, bias + half, biases_, layer_.splits_candidate ? 2 : layer_.gates, units, units, units,
                 width);
      if (layer_.splits_candidate) copy(bias + 2 * units, half, biases_ + 2 * width, width, 2);
    }
    if (const float* peepholes = call_.operand<float>(kPeepholes); peepholes != nullptr) {
      copy(peepholes + direction_ * RecurrentLayer::kPeepholeRows * units, units, peepholes_, width,
           RecurrentLayer::kPeepholeRows);
    }
    copy(at(kH, layer_.h, 0), layer_.h.sequence, h_, width, count_);
    copy(at(kC, layer_.c, 0), layer_.c.sequence, c_, width, count_);
  }

  void save_state(int64_t row, int64_t rows) const {
    copy(h_ + row * layer_.width, layer_.width, at(kLastH, layer_.last_h, row), layer_.last_h.sequence, rows);
    copy(c_ + row * layer_.width, layer_.width, at(kLastC, layer_.last_c, row), layer_.last_c.sequence, rows);
  }

  void write_zeros() const {
    const auto clear = [&](float* row) {
      if (row != nullptr) std::fill_n(row, layer_.units, 0.0F);
    };
    for (int64_t row = 0; row < count_; ++row) {
      for (int64_t time = length(row); time < layer_.steps; ++time) clear(at(kY, layer_.y, row, time));
      if (length(row) != 0) continue;
      clear(at(kLastH, layer_.last_h, row));
      clear(at(kLastC, layer_.last_c, row));
    }
  }

  /// Weights too large for a cache are partly still in it if every other pass takes them `backwards`.
  void multiply(const GateProduct& product, int64_t gates, bool backwards = false) const {
    const int64_t vectors = gates * layer_.vectors;
    const int64_t chunks = ceil_div(vectors, kChunkVectors);
    const auto run_chunks = [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = (backwards ? begin + end - 1 - i : i) * kChunkVectors;
        layer_.multiply_chunk(product, first, std::min(kChunkVectors, vectors - first));
      }
    };
    if (layer_.product_threads == 1) return run_chunks(0, chunks);
    const int64_t tasks =
        std::min(static_cast<int64_t>(layer_.product_threads),
                 task_count(layer_.product_threads, chunks,
                            product_cycles(product.row_count, product.depth, gates * layer_.units)));
    parallel_for(call_.pool, tasks, [&](int64_t task, size_t /*thread*/) {
      run_chunks(task_begin(task, tasks, chunks), task_begin(task + 1, tasks, chunks));
    });
  }

  void multiply_inputs(int64_t first_step, int64_t steps) const {
    const float* rows[kBlockRows];
    for (int64_t row = 0; row < count_; ++row) {
      const float* const x = call_.operand<float>(kX) + (first_ + row) * layer_.x.sequence;
      for (int64_t i = 0; i < steps; ++i)
        rows[i * count_ + row] = x + time_of(first_step + i, row) * layer_.x.time;
    }
    GateProduct product = product_of(rows, steps * count_, kWeights, layer_.inputs, 0);
    for (int64_t gate = 0; gate < layer_.gates; ++gate) {
      product.gates[gate] = {biases_ + gate * layer_.width, 0, sums_ + gate * gate_stride_};
    }
    multiply(product, layer_.gates);
  }

  /// Leaves the gates to the caller.
  GateProduct product_of(const float* const* rows, int64_t row_count, size_t slot, int64_t depth,
                         int64_t first_gate) const {
    GateProduct product;
    product.rows = rows;
    product.row_count = row_count;
    product.depth = depth;
    product.panels = panels(slot, depth, first_gate);
    product.width = layer_.width;
    return product;
  }

  /// Adds `state` times the recurrence to the sums of gates [begin, end).
  void multiply_state(const float* state, float* sums, int64_t begin, int64_t end, bool backwards) const {
    const float* rows[kBlockRows];
    for (int64_t row = 0; row < count_; ++row) rows[row] = state + row * layer_.width;
    GateProduct product = product_of(rows, count_, kRecurrence, layer_.units, begin);
    for (int64_t gate = begin; gate < end; ++gate) {
      product.gates[gate - begin] = {sums + gate * gate_stride_, layer_.width, sums + gate * gate_stride_};
    }
    if (layer_.splits_candidate) product.gates[2] = {candidate_bias(), 0, c_};
    multiply(product, end - begin, backwards);
  }

  void take_step(const CellStep& cell, int64_t step) const {
    const CellRules& rules = layer_.rules[direction_];
    const bool backwards = step % 2 != 0;
    if (layer_.functions.reset != nullptr) {
      multiply_state(h_, cell.sums, 0, 2, backwards);
      layer_.functions.reset(cell, rules);
      multiply_state(c_, cell.sums, 2, 3, backwards);
    } else {
      multiply_state(h_, cell.sums, 0, layer_.gates, backwards);
    }
    layer_.functions.update(cell, rules);

    if (!is_ragged_)
      return copy(h_, layer_.width, at(kY, layer_.y, 0, time_of(step, 0)), layer_.y.sequence, count_);
    for (int64_t row = 0; row < count_; ++row) {
      if (step < length(row))
        copy(h_ + row * layer_.width, 0, at(kY, layer_.y, row, time_of(step, row)), 0, 1);
      if (step + 1 == length(row)) save_state(row, 1);
    }
  }

  const RecurrentLayer& layer_;
  const StepCall& call_;
  int64_t direction_;
  int64_t first_;
  int64_t count_;
  bool is_reversed_;
  bool is_ragged_ = false;
  // The scratch, in order.
  float* biases_;
  float* peepholes_;
  float* h_;
  float* c_;
  /// For each gate, the rows of each step of a block.
  float* sums_;
  int64_t gate_stride_;
};

}  // namespace

void run_sequences(const RecurrentLayer& layer, const StepCall& call, int64_t direction, int64_t first,
                   float* scratch) {
  Group(layer, call, direction, first, scratch).run();
}

void run_both_ways(const RecurrentLayer& layer, const StepCall& call, float* forward_scratch,
                   float* reverse_scratch) {
  Group forward(layer, call, 0, 0, forward_scratch);
  Group reverse(layer, call, 1, 0, reverse_scratch);
  const int64_t length = forward.start();
  reverse.start();
  for (int64_t step = 0; step < length && !call.is_cancelled(); step += layer.block_steps) {
    const int64_t steps = std::min(layer.block_steps, length - step);
    const CellRun runs[] = {forward.start_block(step, steps), reverse.start_block(step, steps)};
    layer.functions.run({runs, 2}, steps);
  }
  forward.finish(length);
  reverse.finish(length);
}

}  // namespace ferrule::cpu
