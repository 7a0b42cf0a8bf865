// Builds graphs by hand, compiles them, and calls them.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "compile/compile_graph.h"
#include "ir/ops.h"

namespace ferrule::test {

/// A graph with its builder.
class Model {
 public:
  explicit Model(std::string name = "forward");

  ir::Value input(const std::string& name, ir::Shape shape, DType dtype = DType::kFloat32);
  /// Makes an input a state.
  void state(ir::Value current, ir::Value next);
  void output(ir::Value value);
  ir::Size dimension(const std::string& name, ir::Range range = {0, kInt64Max}) {
    return graph.new_dimension(name, range);
  }
  /// A constant of seeded noise.
  ir::Value noise(const std::vector<int64_t>& shape, DType dtype = DType::kFloat32);
  ir::Builder& builder() { return *builder_; }

  /// Each ends the building.
  ir::Graph& finish();
  Program compile(const GraphOptions& options = {}, const ferrule_load_options* load_options = nullptr);

  ir::Graph graph;

 private:
  std::optional<ir::Builder> builder_;
  int seed_ = 100;
};

/// Uniform in -1..1.
ir::Tensor noise(const std::vector<int64_t>& shape, int seed = 0, DType dtype = DType::kFloat32);
ir::Tensor floats(const std::vector<double>& values);
ir::Tensor integers(const std::vector<int64_t>& values);

/// `tensor` is dense, and outlives the view.
ferrule_tensor view_of(const ir::Tensor& tensor);
std::vector<double> values_of(const ferrule_tensor& tensor);

/// Runs a call, and returns the elements of every output, one after the other.
std::vector<double> call(Instance& instance, const std::vector<ir::Tensor>& inputs);

/// The message of the ferrule::Error that `body` throws, or "" if it throws none.
std::string error_of(const std::function<void()>& body);

MATCHER_P(IsCloseTo, expected, ::testing::PrintToString(expected)) {
  return ::testing::ExplainMatchResult(::testing::Pointwise(::testing::DoubleNear(1e-5), expected), arg,
                                       result_listener);
}

}  // namespace ferrule::test
