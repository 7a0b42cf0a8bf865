// Compiles a model with an operator and a pass of one's own. run.c has the operator's kernel.
//
//   gate_compile model.onnx model.fer
#include <array>
#include <ferrule/custom.hpp>
#include <iostream>

namespace {

namespace custom = ferrule::custom;

/// example::gate(x, gate, slope) is x * (gate < 0 ? slope * gate : gate).
std::vector<custom::Type> gate_sizes(std::span<const std::optional<custom::Type>> inputs,
                                     const custom::Attributes& /*attributes*/) {
  custom::Type result = *inputs[0];
  const custom::Type& gate = *inputs[1];
  if (result.dtype != FERRULE_FLOAT32 || gate.dtype != FERRULE_FLOAT32 ||
      gate.shape.size() != result.shape.size())
    throw ferrule::Error("it takes two float32 tensors of one shape");
  for (size_t axis = 0; axis < result.shape.size(); ++axis)
    result.shape[axis] =
        custom::require_equal(result.shape[axis], gate.shape[axis], "the sizes of x and gate");
  return {result};
}

/// Finds x * relu(gate), either way round.
std::vector<custom::Value> fuse_gate(const custom::Node& node, const custom::Rewriter& rewriter) {
  if (node.op() != "mul") return {};
  for (size_t side = 0; side < 2; ++side) {
    const custom::Value x = *node.inputs()[side];
    const custom::Value opened = *node.inputs()[1 - side];
    const std::optional<custom::Node> relu = opened.producer();
    if (relu && relu->op() == "relu" && opened.users().size() == 1 && x.type().dtype == FERRULE_FLOAT32 &&
        x.type().shape == opened.type().shape)
      return rewriter.call("example::gate", {x, *relu->inputs()[0]});
  }
  return {};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: gate_compile MODEL FILE.fer\n";
    return 2;
  }
  custom::register_operator({"example::gate(Tensor x, Tensor gate, float slope=0.0) -> Tensor", gate_sizes});
  custom::compile_to_file(std::array{ferrule::Source::file(argv[1])}, argv[2], {},
                          std::array{custom::Pass{"fuse_gate", fuse_gate}});
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
