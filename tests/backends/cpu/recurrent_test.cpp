#include <algorithm>
#include <cmath>

#include "backends/cpu/harness.h"
#include "backends/cpu/unary_reference.h"

namespace ferrule::cpu::test {
namespace {

using Values = std::vector<double>;
constexpr CellKind kCells[] = {CellKind::kLstm, CellKind::kGru, CellKind::kSimple};

/// A layer with default attributes and random operands, which a test then changes.
struct Layer {
  Layer(CellKind kind, Direction way, int64_t step_count, int64_t sequences, int64_t input_count,
        int64_t unit_count)
      : cell(kind),
        direction(way),
        steps(step_count),
        batch(sequences),
        inputs(input_count),
        units(unit_count) {
    attributes.cell = static_cast<uint8_t>(cell);
    attributes.direction = static_cast<uint8_t>(direction);
    attributes.linear_before_reset = true;
    for (int64_t r = 0; r < directions; ++r) {
      for (int64_t i = 0; i < std::max<int64_t>(gates - 1, 1); ++i) {
        const UnaryKind function = i == 0 && gates > 1 ? UnaryKind::kSigmoid : UnaryKind::kTanh;
        attributes.activations.emplace_back(static_cast<uint8_t>(function), 0, 0);
      }
    }
  }

  std::vector<Tensor> operands() const {
    return {x, weights.packed(), recurrence.packed(), bias, lengths, h, c, peepholes};
  }

  CellKind cell;
  Direction direction;
  int64_t steps, batch, inputs, units;
  int64_t directions = direction == Direction::kBoth ? 2 : 1;
  int64_t gates = gate_count(cell);
  double reach = 1 / std::sqrt(static_cast<double>(units));
  fb::RecurrentT attributes;
  Tensor x = Tensor::random({batch, steps, inputs}).transposed({1, 0, 2});
  Tensor weights = Tensor::random({directions * gates, inputs, units});
  Tensor recurrence = Tensor::random({directions * gates, units, units}, DType::kFloat32, -reach, reach);
  Tensor bias = Tensor::random({directions, 2, gates, units});
  Tensor h = Tensor::random({batch, directions, units}).transposed({1, 0, 2});
  Tensor c = cell == CellKind::kLstm ? Tensor::random({directions, batch, units}) : Tensor();
  Tensor lengths, peepholes;
};

/// ONNX's formulas, for one sequence in one direction.
struct Reference {
  const Layer& layer;
  const Values& weights;
  const Values& recurrence;
  int64_t r;
  Values h, c;

  /// One side's product and bias: the input's for side 0, the recurrence's for side 1.
  double part(int64_t side, int64_t gate, int64_t unit, const Values& row) const {
    const int64_t depth = std::ssize(row);
    const double* column = (side == 0 ? weights : recurrence).data();
    const double* values = row.data();
    double sum = layer.bias.present() ? layer.bias.get({r, side, gate, unit}) : 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += values[k] * column[((r * layer.gates + gate) * depth + k) * layer.units + unit];
    return sum;
  }

  double activate(int64_t which, double value, bool is_gate = true) const {
    const auto& all = layer.attributes.activations;
    const fb::Activation& function = all[r * std::ssize(all) / layer.directions + which];
    const double clip = layer.attributes.clip;
    if (is_gate && clip > 0) value = std::clamp(value, -clip, clip);
    return unary_reference(static_cast<UnaryKind>(function.kind()), value, function.alpha(), function.beta());
  }

  void step(const Values& x) {
    const Values old = h;
    const auto sum = [&](int64_t gate, int64_t j) { return part(0, gate, j, x) + part(1, gate, j, old); };
    Values reset = old;
    for (int64_t j = 0; j < layer.units && layer.cell == CellKind::kGru; ++j)
      reset[j] *= activate(0, sum(1, j));
    for (int64_t j = 0; j < layer.units; ++j) {
      if (layer.cell == CellKind::kLstm) {
        const auto gate = [&](int64_t g) {
          return activate(
              0, sum(g, j) + (layer.peepholes.present() ? layer.peepholes.get({r, g, j}) * c[j] : 0));
        };
        const double input = gate(0);
        c[j] = (layer.attributes.couple_input_forget ? 1 - input : gate(2)) * c[j] +
               input * activate(1, sum(3, j));
        h[j] = gate(1) * activate(2, c[j], false);
      } else if (layer.cell == CellKind::kGru) {
        const double keep = activate(0, sum(0, j));
        const double recurrent = layer.attributes.linear_before_reset
                                     ? activate(0, sum(1, j)) * part(1, 2, j, old)
                                     : part(1, 2, j, reset);
        h[j] = (1 - keep) * activate(1, part(0, 2, j, x) + recurrent) + keep * old[j];
      } else {
        h[j] = activate(0, sum(0, j));
      }
    }
  }
};

/// y, last_h and last_c, each with one more unit that stays NaN.
std::vector<Tensor> blank_outputs(const Layer& layer) {
  const Shape state = {layer.directions, layer.batch, layer.units + 1};
  return {Tensor({layer.steps, layer.directions, layer.batch, layer.units + 1}), Tensor(state),
          Tensor(state)};
}

std::vector<Tensor> expected_outputs(const Layer& layer) {
  std::vector<Tensor> outputs = blank_outputs(layer);
  const Values weights = elements_of(layer.weights);
  const Values recurrence = elements_of(layer.recurrence);
  for_each_index({layer.directions, layer.batch}, [&](const Index& i) {
    const int64_t r = i[0];
    const int64_t b = i[1];
    const auto length = layer.lengths.present() ? static_cast<int64_t>(layer.lengths.get({b})) : layer.steps;
    const auto initial = [&](const Tensor& state) {
      return state.present() && length > 0 ? elements_of(state.sliced(0, r, 1).sliced(1, b, 1))
                                           : Values(layer.units);
    };
    Reference reference{layer, weights, recurrence, r, initial(layer.h), initial(layer.c)};
    for (int64_t s = 0; s < layer.steps; ++s) {
      const int64_t t = s < length && (r == 1 || layer.direction == Direction::kReverse) ? length - 1 - s : s;
      if (s < length) reference.step(elements_of(layer.x.sliced(0, t, 1).sliced(1, b, 1)));
      for (int64_t j = 0; j < layer.units; ++j) outputs[0].set({t, r, b, j}, s < length ? reference.h[j] : 0);
    }
    for (int64_t j = 0; j < layer.units; ++j) {
      outputs[1].set({r, b, j}, reference.h[j]);
      outputs[2].set({r, b, j}, reference.c[j]);
    }
  });
  return outputs;
}

/// `wanted` has a bit for each output.
void check(const Layer& layer, unsigned wanted = 7) {
  SCOPED_TRACE(
      ::testing::PrintToString(Shape{layer.gates, layer.steps, layer.batch, layer.inputs, layer.units}));
  if (layer.cell != CellKind::kLstm) wanted &= 3;
  const std::vector<Tensor> expected = expected_outputs(layer);
  const std::vector<Tensor> operands = layer.operands();
  for_each_target([&](const Target& target) {
    const std::vector<Tensor> whole = blank_outputs(layer);
    std::vector<Tensor> outputs(3);
    for (size_t i = 0; i < 3; ++i) {
      if ((wanted >> i & 1) != 0) outputs[i] = whole[i].sliced(whole[i].shape().size() - 1, 0, layer.units);
    }
    ASSERT_EQ(run(target, layer.attributes, operands, outputs), "");
    for (size_t i = 0; i < 3; ++i) {
      if (!outputs[i].present()) continue;
      EXPECT_TRUE(matches(
          whole[i], [&](const Index& at) { return expected[i].get(at); }, 5e-6))
          << "output " << i;
    }
  });
}

TEST(Recurrent, MatchesTheFormulasAtEveryWidthAndBatch) {
  for (const CellKind cell : kCells) {
    for (const int64_t units : {1, 4, 7, 8, 9, 12, 16, 17, 24, 25, 33, 49, 64})
      check({cell, Direction::kBoth, 3, 1, 3, units});
    for (const int64_t batch : {2, 3, 4, 5, 6, 7, 49})
      check({cell, Direction::kForward, 2, batch, 2, batch < 49 ? 19 : 3});
  }
}

TEST(Recurrent, CarriesItsStateAcrossBlocksOfSteps) {
  for (const CellKind cell : kCells) {
    check({cell, Direction::kBoth, 50, 1, 1, 5});
    check({cell, Direction::kReverse, 49, 1, 1, 26});
    check({cell, Direction::kReverse, 20, 5, 2, 3});
  }
}

TEST(Recurrent, StopsEachSequenceAtItsLength) {
  for (const CellKind cell : kCells) {
    for (const Values& lengths : {Values{2, 0, 14, 1, 11}, {3, 3}, {0, 0}, {6}}) {
      Layer layer(cell, Direction::kBoth, 14, std::ssize(lengths), 2, 5);
      layer.lengths =
          Tensor::of({layer.batch}, lengths, DType::kInt32).sliced(0, layer.batch - 1, layer.batch, -1);
      check(layer);
    }
    check({cell, Direction::kBoth, 0, 2, 2, 5});
    check({cell, Direction::kForward, 2, 2, 0, 5});
  }
}

TEST(Recurrent, HonoursEachAttribute) {
  const std::function<void(Layer&)> changes[] = {
      [](Layer& layer) { layer.attributes.clip = 0.4F; },
      [](Layer& layer) { layer.attributes.linear_before_reset = false; },
      [](Layer& layer) { layer.attributes.couple_input_forget = true; },
      [](Layer& layer) {
        layer.attributes.activations.front() = {static_cast<uint8_t>(UnaryKind::kHardSigmoid), 0.2F, 0.5F};
      },
      [](Layer& layer) {
        layer.attributes.activations.back() = {static_cast<uint8_t>(UnaryKind::kElu), 0.5F, 0};
      },
      [](Layer& layer) {
        if (layer.cell == CellKind::kLstm) layer.peepholes = Tensor::random({2, 3, layer.units});
      }};
  for (const CellKind cell : kCells) {
    Layer with_all(cell, Direction::kBoth, 3, 2, 2, 9);
    for (const auto& change : changes) {
      Layer layer(cell, Direction::kBoth, 3, 2, 2, 9);
      change(layer);
      check(layer);
      change(with_all);
    }
    check(with_all);
  }
}

TEST(Recurrent, DoesWithoutItsOptionalOperands) {
  for (const CellKind cell : kCells) {
    for (const int64_t batch : {1, 2}) {
      Layer layer(cell, Direction::kReverse, 3, batch, 2, 5);
      layer.bias = layer.h = layer.c = {};
      for (const unsigned wanted : {1, 2, 4}) check(layer, wanted);
    }
  }
}

TEST(Recurrent, SaturatesAndKeepsNaNToItsSequence) {
  for (const CellKind cell : kCells) {
    const Layer layer(cell, Direction::kForward, 3, 3, 2, 5);
    layer.x.set({1, 0, 0}, NAN);
    layer.x.set({0, 1, 1}, INFINITY);
    check(layer);
  }
}

TEST(Recurrent, SplitsSequencesOrProductsAcrossThreads) {
  check({CellKind::kLstm, Direction::kBoth, 3, 9, 2, 48});
  check({CellKind::kLstm, Direction::kForward, 2, 1, 2, 210});
}

TEST(Recurrent, ReportsALengthOutOfRange) {
  Layer layer(CellKind::kGru, Direction::kForward, 3, 2, 1, 1);
  for (const int length : {-1, 4}) {
    layer.lengths = Tensor::of({2}, {3, static_cast<double>(length)}, DType::kInt32);
    EXPECT_EQ(run(kPlainTarget, layer.attributes, layer.operands(), {{}, Tensor({1, 2, 1}), {}}),
              "sequence 1 has length " + std::to_string(length) + ", but the input has 3 steps");
  }
}

TEST(Recurrent, RefusesMalformedSteps) {
  const std::function<void(Layer&)> damages[] = {
      [](Layer& layer) { layer.attributes.cell = 3; },
      [](Layer& layer) { layer.attributes.direction = 3; },
      [](Layer& layer) { layer.attributes.clip = -1; },
      [](Layer& layer) { layer.attributes.activations.pop_back(); },
      [](Layer& layer) {
        layer.attributes.activations[0] = {static_cast<uint8_t>(UnaryKind::kNot), 0, 0};
      },
      [](Layer& layer) { layer.x = {}; },
      [](Layer& layer) {
        layer.x = Tensor({3, 2, 5});
      },
      [](Layer& layer) {
        layer.x = Tensor({3, 3, 2});
      },
      [](Layer& layer) {
        layer.x = layer.x.transposed({0, 2, 1});
      },
      [](Layer& layer) {
        layer.recurrence = Tensor({2, 4, 4});
      },
      [](Layer& layer) {
        layer.bias = Tensor({4}).broadcast({1, 2, 3, 4});
      },
      [](Layer& layer) { layer.lengths = Tensor({2}, DType::kInt64); },
      [](Layer& layer) {
        layer.h = Tensor({1, 2, 3});
      },
      [](Layer& layer) { layer.c = layer.h; },
  };
  for (const auto& damage : damages) {
    Layer layer(CellKind::kGru, Direction::kForward, 3, 2, 2, 4);
    damage(layer);
    const std::string message =
        run(kPlainTarget, layer.attributes, layer.operands(), {Tensor({3, 1, 2, 4}), {}, {}});
    EXPECT_NE(message.find("damaged"), std::string::npos) << "damage " << &damage - damages;
  }
}

}  // namespace
}  // namespace ferrule::cpu::test
