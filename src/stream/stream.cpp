#include "stream/stream.h"

#include "ir/ops/quantize.h"
#include "passes/passes.h"
#include "stream/block.h"
#include "stream/call.h"

namespace ferrule::stream {

using namespace ir;

namespace {

/// Longer than any receptive field, and divisible by the usual strides.
constexpr int64_t kReferenceLength = int64_t{4096} * 27 * 25 * 7;
constexpr int64_t kRarerStrides = int64_t{7} * 11 * 13;

/// A check that a signal of some length fails, if there is one.
const Check* failed_check(std::span<Node* const> nodes, Substitution& at_length) {
  for (const Node* node : nodes) {
    const auto* check = node->as<Check>();
    if (check != nullptr && at_length(check->condition) == 0) return check;
  }
  return nullptr;
}

/// With strides, what a model pads and crops may depend on where in a period the signal ends. This is a long
/// length that it accepts, and from which it crops the least.
int64_t fitting_length(Builder& builder, std::span<Node* const> nodes, const Size& length, Trace& trace) {
  const Graph& graph = builder.graph();
  const int64_t base = ferrule::ceil_div(kReferenceLength, trace.period()) * trace.period();
  std::vector<bool> is_accepted;
  int64_t least = kInt64Max;
  const Check* failed = nullptr;
  for (int64_t samples = base; samples < base + trace.period(); ++samples) {
    Substitution at_length(length.as_dimension()->id, samples);
    const Check* check = failed_check(nodes, at_length);
    is_accepted.push_back(check == nullptr);
    if (check != nullptr) {
      failed = check;
      continue;
    }
    int64_t cropped = 0;
    for (const Value output : graph.body.results) {
      if (trace.stage_of(output) == kNoStage) continue;
      const Stage& stage = trace.stages()[static_cast<size_t>(trace.stage_of(output))];
      const int64_t positions = at_length(output.extent(stage.layout.axis)).typical();
      cropped = std::max(cropped, samples - positions * stage.rate.samples / stage.rate.positions);
    }
    least = std::min(least, cropped);
  }
  if (least == kInt64Max && failed != nullptr) {
    std::string message = failed->message;
    std::ranges::replace(message, Check::kPlaceholder, '?');
    unsupported("cannot stream a model that does not take a long signal: {}", message);
  }
  while (!is_accepted[static_cast<size_t>(least % trace.period())]) ++least;
  return base + least % trace.period();
}

/// A trace at one length passes over nodes that follow the length, and may then fail on their results. A
/// trace at two lengths stops at the cause.
Trace trace_at_one_length(Builder& builder, std::span<Node* const> nodes, const Size& length) {
  try {
    return {builder, nodes, {length, kReferenceLength, kReferenceLength}};
  } catch (const Error&) {
    const Trace stricter(builder, nodes, {length, kReferenceLength, kReferenceLength * (1 + kRarerStrides)});
    throw;
  }
}

Trace trace_graph(Builder& builder, const Size& length) {
  Block& body = builder.graph().body;
  const std::vector<Node*> nodes = std::exchange(body.nodes, {});
  if (length.is_constant()) return {builder, nodes, {length, 0, 0}};
  // A first trace finds the strides, which say what length suits the second.
  int64_t reference = 0;
  int64_t period = 0;
  builder.region({}, [&] {
    Trace first = trace_at_one_length(builder, nodes, length);
    reference = fitting_length(builder, nodes, length, first);
    period = first.period();
    return Values();
  });
  return {builder, nodes, {length, reference, reference + (kReferenceLength / period + 1) * period}};
}

/// By result: its stage, or kNoStage.
std::vector<int> output_stages(const Graph& graph, Trace& trace) {
  std::vector<int> outputs;
  for (size_t i = 0; i < graph.body.results.size(); ++i) {
    const std::string name = in_quotes(graph.output_names[i]);
    const int stage = outputs.emplace_back(trace.stage_of(graph.body.results[i]));
    if (trace.varies(graph.body.results[i]))
      unsupported("output {} cannot be streamed: it depends on the signal's length", name);
    if (stage == kNoStage) continue;
    if (trace.stages()[static_cast<size_t>(stage)].layout.is_merged())
      unsupported("output {} cannot be streamed: it has time merged with another axis", name);
    if (std::ranges::count(graph.states, i, &StatePair::output) > 0)
      unsupported("output {} runs along time, so --state cannot carry it: --stream keeps the history", name);
  }
  return outputs;
}

bool recurs_before(const Stages& stages, size_t last) {
  std::vector<bool> recurs;
  for (const Stage& stage : std::span(stages).first(last + 1)) {
    bool found = stage.recurrent != nullptr;
    for_each_source(stage, [&](size_t source) { found = found || recurs[source]; });
    recurs.push_back(found);
  }
  return recurs.back();
}

/// Returns how many zeros precede the signal: as many as any output loses. An output that loses fewer has the
/// difference cropped, so that all start with the signal.
int64_t align_outputs(Graph& graph, Trace& trace, std::vector<int>& outputs) {
  const Stages& stages = trace.stages();
  const Schedule schedule(stages, trace.period(), 0);
  std::map<size_t, int64_t> cropped;
  int64_t zeros = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != kNoStage)
      zeros = std::max(zeros, cropped[i] = schedule.cropped(static_cast<size_t>(outputs[i])));
  }
  for (size_t stage = 0; cropped.empty() && stage < stages.size(); ++stage) {
    if (stages[stage].recurrent != nullptr) zeros = std::max(zeros, schedule.cropped(stage));
  }
  for (const auto& [i, samples] : cropped) {
    const Rate rate = stages[static_cast<size_t>(outputs[i])].rate;
    const int64_t skipped = (zeros - samples) * rate.positions / rate.samples;
    graph.output_timing[graph.output_names[i]].lead_in = skipped;
    outputs[i] = trace.crop(outputs[i], skipped, 0);
  }
  return zeros;
}

void describe_output(Timing& timing, const Stages& stages, const Schedule& schedule, size_t stage) {
  timing.axis = stages[stage].layout.axis;
  timing.positions = stages[stage].rate.positions;
  timing.samples = stages[stage].rate.samples;
  timing.receptive_field = schedule.receptive_field(stage);
  timing.is_recurrent = recurs_before(stages, stage);
  timing.latency = schedule.latency(stage);
  timing.period = schedule.period();
}

}  // namespace

void convert(Graph& graph, const CompileOptions& options, const std::string& state_prefix,
             const Evaluator& evaluator) {
  if (graph.input_timing.empty()) return;
  // Its padding stands for a zero point, which its decomposition subtracts first.
  passes::decompose(graph, evaluator, [](const Node& node) { return node.as<IntegerConv>() != nullptr; });

  Builder builder(graph, evaluator);
  Trace trace = trace_graph(builder, signal_length(graph));
  CallPlan plan{block_size(graph, options), output_stages(graph, trace), std::nullopt, state_prefix};
  const int64_t zeros = align_outputs(graph, trace, plan.outputs);
  const Schedule schedule(trace.stages(), trace.period(), zeros);

  for (auto& [name, timing] : graph.input_timing) {
    timing.lead_in = zeros;
    timing.period = schedule.period();
  }
  // What the zeros put out is returned by the first call, which therefore has to run them.
  bool zeros_reach_output = false;
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    if (plan.outputs[i] == kNoStage) continue;
    const auto stage = static_cast<size_t>(plan.outputs[i]);
    describe_output(graph.output_timing[graph.output_names[i]], trace.stages(), schedule, stage);
    zeros_reach_output = zeros_reach_output || schedule.steps(stage, 0) > 0;
  }
  if (!zeros_reach_output) plan.memories = run_lead_in(trace.stages(), schedule, evaluator);
  build_call(builder, trace, schedule, plan);
}

}  // namespace ferrule::stream
