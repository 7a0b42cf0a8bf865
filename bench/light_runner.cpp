// Times a LightRunner beside a bare Instance, on a model so small that the call itself is all that is timed.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "compile/compile_graph.h"
#include "ferrule/runners.hpp"
#include "ir/ops.h"

namespace ferrule {
namespace {

constexpr double kMostAddedNs = 1000;
constexpr int kRounds = 201;
constexpr int kCallsInRound = 500;
constexpr int64_t kShape[] = {1, 16};

Program sum_of_inputs(size_t count, bool is_fixed) {
  ir::Graph graph;
  graph.name = "sum";
  {
    const ir::Builder builder(graph, evaluate_constants);
    const ir::Size rows = is_fixed ? ir::Size(kShape[0]) : graph.new_dimension("batch", {0, kInt64Max});
    ir::Values inputs;
    for (size_t i = 0; i < count; ++i)
      inputs.push_back(graph.add_input(fmt::format("x{}", i), {DType::kFloat32, {rows, kShape[1]}}));
    ir::Value sum = -inputs[0];
    for (size_t i = 1; i < count; ++i) sum = sum + inputs[i];
    graph.add_output("y", sum);
  }
  Draft draft;
  add_method(graph, {}, draft);
  return load_draft(std::move(draft), nullptr);
}

template <class Call>
double nanoseconds_of(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCallsInRound; ++i) call();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() /
         kCallsInRound;
}

/// Prints a row, and gives what the runner adds.
double compare(size_t count, bool is_fixed) {
  const Program program = sum_of_inputs(count, is_fixed);
  const float x[kShape[1]] = {};
  float y[kShape[1]];
  const std::vector<ferrule_tensor> tensors(count, view(x, kShape));
  const ferrule_buffer buffers[] = {{y, sizeof(y)}};
  std::vector<Input> inputs;
  for (const ferrule_port& port : program.ports(FERRULE_INPUT)) inputs.push_back({port.name, tensors[0]});

  Instance instance(program);
  LightRunner runner(program);
  // Side by side in each round, since the machine's speed drifts by more than the difference.
  std::vector<double> bare, added;
  for (int round = 0; round < kRounds; ++round) {
    bare.push_back(nanoseconds_of([&] { instance.run(tensors, buffers); }));
    added.push_back(nanoseconds_of([&] { runner.run(inputs); }) - bare.back());
  }
  std::ranges::sort(bare);
  std::ranges::sort(added);
  fmt::print("{:>6} {:<8} {:>7.0f} ns {:>14.0f} ns\n", count, is_fixed ? "fixed" : "varying",
             bare[kRounds / 2], added[kRounds / 2]);
  return added[kRounds / 2];
}

}  // namespace
}  // namespace ferrule

int main() {
  // A process with one thread takes locks and memory more cheaply than a service does.
  std::async(std::launch::async, [] {}).wait();
  fmt::print("{:>6} {:<8} {:>10} {:>17}\n", "inputs", "shapes", "Instance", "LightRunner adds");
  double worst = 0;
  for (const size_t count : {1, 63}) {
    for (const bool is_fixed : {true, false}) worst = std::max(worst, ferrule::compare(count, is_fixed));
  }
  fmt::print("The most that it adds is {} the goal of {} ns.\n",
             worst < ferrule::kMostAddedNs ? "within" : "ABOVE", ferrule::kMostAddedNs);
}
