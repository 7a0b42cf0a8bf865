// Each composite's kernel against its decomposition.
#include "passes/passes.h"
#include "support/graphs.h"

namespace ferrule::test {
namespace {

using namespace ir;

using Composite = std::function<Values(Model& model, Value x)>;

std::vector<double> run_composite(const std::vector<int64_t>& shape, const Composite& build,
                                  bool decomposed) {
  Model model;
  Shape symbolic = to_shape(shape);
  symbolic[0] = model.dimension("n");
  for (const Value y : build(model, model.input("x", symbolic))) model.output(y);
  const size_t nodes = model.finish().body.nodes.size();
  if (decomposed) {
    passes::decompose(model.graph, evaluate_constants, [](const Node&) { return true; });
    EXPECT_GT(model.graph.body.nodes.size(), nodes);
  }
  Instance instance(model.compile({{}, /*optimize=*/false}));
  return call(instance, {noise(shape)});
}

void expect_same(const std::vector<int64_t>& shape, const Composite& build) {
  EXPECT_THAT(run_composite(shape, build, true), IsCloseTo(run_composite(shape, build, false)));
}

TEST(Composite, SoftmaxAndNorm) {
  for (const bool variant : {false, true}) {
    expect_same({3, 17, 2}, [&](Model&, Value x) { return Values{softmax(x, 1, variant)}; });
    expect_same({3, 17}, [&](Model& model, Value x) {
      Norm op;
      op.epsilon = 0.01F;
      op.rms = variant;
      return Values{model.builder().add_one(op, {x, model.noise({17}), model.noise({17})})};
    });
  }
}

TEST(Composite, Attention) {
  expect_same({2, 3, 7, 5}, [](Model& model, Value x) {
    return Values{attention(x, x * x, -x, model.noise({1, 7}), 0.4F)};
  });
}

TEST(Composite, Recurrent) {
  const Function sigmoid{UnaryKind::kSigmoid};
  const Function tanh{UnaryKind::kTanh};
  const std::vector<Function> activations[] = {
      {sigmoid, tanh, tanh, sigmoid, tanh, sigmoid}, {sigmoid, tanh, sigmoid, tanh}, {tanh, sigmoid}};
  for (const CellKind cell : {CellKind::kLstm, CellKind::kGru, CellKind::kSimple}) {
    for (const bool variant : {false, true}) {
      expect_same({4, 3, 2}, [&](Model& model, Value x) {
        Recurrent op;
        op.cell = cell;
        op.direction = Direction::kBoth;
        op.activations = activations[static_cast<size_t>(cell)];
        op.clip = variant ? 0.7F : 0;
        op.linear_before_reset = variant && cell == CellKind::kGru;
        op.couple_input_forget = variant && cell == CellKind::kLstm;
        const int64_t rows = gate_count(cell) * 5;
        const Value lengths = model.builder().constant(Tensor::from_integers({4, 0, 2}, {3}, DType::kInt32));
        Values inputs{
            x,       model.noise({2, rows, 2}), model.noise({2, rows, 5}), model.noise({2, 2 * rows}),
            lengths, model.noise({2, 3, 5})};
        if (cell == CellKind::kLstm)
          inputs.insert(inputs.end(), {model.noise({2, 3, 5}), model.noise({2, 15})});
        return recurrent(inputs, op);
      });
    }
  }
}

TEST(Composite, Resize) {
  for (int kind = 0; kind < static_cast<int>(ResizeKind::kCount); ++kind) {
    for (int mode = 0; mode < static_cast<int>(Coordinates::kCount); ++mode) {
      for (const bool variant : {false, true}) {
        SCOPED_TRACE(fmt::format("kind {}, coordinates {}, variant {}", kind, mode, variant));
        expect_same({2, 5, 9}, [&](Model& model, Value x) {
          Resize op;
          op.kind = static_cast<ResizeKind>(kind);
          op.coordinates = static_cast<Coordinates>(mode);
          op.rounding = variant ? Rounding::kCeil : Rounding::kHalfDown;
          op.resized = {1, 2};
          op.extents = {8, 4};
          op.antialias = op.exclude_outside = variant && op.kind != ResizeKind::kNearest;
          op.extrapolation = 7;
          return Values{resize(x, {}, model.builder().constant(floats({0.1, -0.3, 1.2, 0.8})), op)};
        });
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::test
