// The nodes that stand for what a backend has taken, for a user's operator, and for a nested program.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/backend.h"
#include "format/calls.h"
#include "ir/op.h"

namespace ferrule {

namespace custom {
struct Use;
}  // namespace custom

struct Delegated final : ir::Op {
  /// A state that has left the outer graph.
  struct State {
    std::string input_name;
    std::string output_name;
    ir::Type type;
    ir::Type next_type;
    std::optional<ir::Tensor> initial;
  };

  std::string backend;
  ir::Tensor blob;
  std::vector<ir::Type> types;
  std::vector<State> states;
  /// As in CompiledSubgraph.
  std::vector<ir::Order> input_orders;
  std::vector<ir::Order> output_orders;
  /// If only running it tells its outputs' sizes: how many they are. Its one output is then their extents, as
  /// int64 [late_outputs, kMaxRank], and a DelegatedOutputs follows.
  int late_outputs = 0;
  ir::Size total_flops;
  /// Sets apart two subgraphs that take the same inputs.
  int number = 0;
  /// Likewise, for the blobs of two operators or programs.
  Digest contents;
  /// Only for a user's operator.
  std::shared_ptr<const custom::Use> use;

  void take(CompiledSubgraph& compiled) {
    const int64_t bytes = std::ssize(compiled.blob);
    blob = {DType::kUInt8, {bytes}, std::move(compiled.blob)};
    input_orders = compiled.input_orders;
    output_orders = compiled.output_orders;
  }

  std::string_view name() const override {
    return names_operator(backend) ? std::string_view(backend) : "delegate";
  }
  std::string attributes() const override {
    return fmt::format("{} {} {:x}{:x}", backend, number, contents.high, contents.low);
  }
  std::vector<ir::Type> infer(const ir::Values& /*inputs*/, ir::Builder& /*builder*/) const override {
    return types;
  }
  bool has_effect() const override { return true; }
  ir::Size flops(const ir::Node& /*node*/) const override { return total_flops; }
};

/// Fetches the outputs of the last Delegated, whose extents are its input.
struct DelegatedOutputs final : ir::Op {
  std::vector<ir::Type> types;

  std::string_view name() const override { return "delegate_outputs"; }
  std::vector<ir::Type> infer(const ir::Values& /*inputs*/, ir::Builder& /*builder*/) const override {
    return types;
  }
  bool has_effect() const override { return true; }
};

}  // namespace ferrule
