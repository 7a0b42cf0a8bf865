#include "import/pooling.h"

#include <algorithm>

#include "import/mask.h"
#include "ir/ops.h"

namespace ferrule {
namespace {

/// As in sentence-transformers, so that a row of padding or a vector of zeros gives zeros.
constexpr double kLeastPooledCount = 1e-9;
constexpr double kLeastPooledNorm = 1e-12;

const char* pooling_flag(const CompileOptions& options) {
  return options.pool.empty() ? "--normalize" : "--pool";
}

size_t output_to_pool(const ir::Graph& graph, const CompileOptions& options) {
  const int rank = options.pool.empty() ? 2 : 3;
  std::optional<size_t> chosen;
  std::string offered;
  size_t count = 0;
  for (size_t i = 0; i < graph.output_names.size(); ++i) {
    if (std::ranges::count(graph.states, i, &ir::StatePair::output) > 0) continue;
    const ir::Value output = graph.body.results[i];
    const std::string& name = graph.output_names[i];
    offered += fmt::format("{}{} is {}", count++ > 0 ? ", " : "", in_quotes(name), output.type().to_string());
    if (is_float(output.dtype()) && output.rank() == rank && (!chosen || name == kPooledOutput)) chosen = i;
  }
  if (!chosen) {
    fail("{} needs an output of floats {}, but {}\n  {}", pooling_flag(options),
         rank == 3 ? "[batch, length, width]" : "[batch, width]", count > 0 ? offered : "there is no output",
         rank == 3 ? "--output can name an inner value" : "--pool makes one from [batch, length, width]");
  }
  const auto is_kept = [&](const std::string& name) { return std::ranges::count(options.outputs, name) > 0; };
  if (count > 1 && is_kept(graph.output_names[*chosen]))
    fail("{} takes one output, but --output keeps {}: {}", pooling_flag(options), count, offered);
  return *chosen;
}

bool holds_one_value(const ConstantInput& constant) {
  const size_t step = std::min(ferrule_dtype_size(constant.dtype), constant.bytes.size());
  return std::ranges::equal(std::span(constant.bytes).subspan(step),
                            std::span(constant.bytes).first(constant.bytes.size() - step));
}

/// A plain mean would count the padding, so it is only for a model that shows no sign of a mask.
void require_no_missed_mask(const ir::Graph& graph, const CompileOptions& options) {
  for (const std::string& name : graph.input_names) {
    if (is_named_like_a_mask(name)) {
      fail("--pool mean cannot tell whether input {} marks the padding: name the mask with --mask",
           in_quotes(name));
    }
  }
  for (const auto& [name, constant] : options.constants) {
    if ((name == options.mask || is_named_like_a_mask(name)) && !holds_one_value(constant))
      fail("--pool mean needs the mask {} as an input, but --const fixes it", in_quotes(name));
  }
}

ir::Value masked_mean(ir::Value tokens, ir::Value mask, const std::string& mask_name) {
  if (mask.rank() != 2) {
    fail("--pool mean needs a mask [batch, length], but {} is {}", in_quotes(mask_name),
         mask.type().to_string());
  }
  ir::Builder& builder = tokens.builder();
  builder.require_equal(tokens.extent(0), mask.extent(0), "the output has {} rows, but the mask has {}");
  builder.require_equal(tokens.extent(1), mask.extent(1), "the output has {} positions, but the mask has {}");
  const ir::Value fitted = assume_shape(mask, {tokens.extent(0), tokens.extent(1)});
  const ir::Value weights = unsqueeze(cast(fitted, tokens.dtype()), {2});
  const auto total = [](ir::Value x) { return reduce(ReduceKind::kSum, x, {1}, false); };
  return total(tokens * weights) / maximum(total(weights), kLeastPooledCount);
}

void note_pooling(ir::Graph& graph, const char* key, const std::string& value) {
  graph.origin.emplace_back(std::string(kPoolingKeyPrefix) + key, value);
}

ir::Value pooled(ir::Value tokens, ir::Graph& graph, const CompileOptions& options) {
  note_pooling(graph, "pool", options.pool);
  if (options.pool == "cls") {
    tokens.builder().require_nonnegative(tokens.extent(1) - 1, "an empty sequence has no first position");
    return pick(tokens, 1, 0);
  }
  const std::optional<size_t> mask = find_mask(graph, options.mask);
  if (!mask) {
    require_no_missed_mask(graph, options);
    return reduce(ReduceKind::kMean, tokens, {1}, false);
  }
  note_pooling(graph, "mask", graph.input_names[*mask]);
  return masked_mean(tokens, graph.body.parameters[*mask], graph.input_names[*mask]);
}

void make_only_output(ir::Graph& graph, ir::Value embedding) {
  const std::vector<std::string> names = std::exchange(graph.output_names, {});
  const ir::Values results = std::exchange(graph.body.results, {});
  graph.add_output(kPooledOutput, embedding);
  for (ir::StatePair& state : graph.states) {
    if (names[state.output] == kPooledOutput) fail("a state's output is called {} too", kPooledOutput);
    graph.add_output(names[state.output], results[state.output]);
    state.output = graph.output_names.size() - 1;
  }
}

}  // namespace

void append_pooling(ir::Graph& graph, const CompileOptions& options, const ir::Evaluator& evaluator) {
  if (options.pool.empty() && !options.normalize) return;
  if (!options.pool.empty() && options.pool != "mean" && options.pool != "cls")
    fail("--pool is {}, but must be mean or cls", in_quotes(options.pool));
  if (!options.stream.empty())
    fail("{} needs whole sequences, so it cannot go with --stream", pooling_flag(options));

  const size_t output = output_to_pool(graph, options);
  note_pooling(graph, "output", graph.output_names[output]);
  ir::Builder builder(graph, evaluator);
  builder.set_origin(std::make_shared<ir::Origin>(ir::Origin{kPooledOutput, pooling_flag(options)}));
  const DType dtype = graph.body.results[output].dtype();
  // 16 bits hold neither the least count nor a long sum.
  ir::Value x = cast(graph.body.results[output], dtype == DType::kFloat64 ? dtype : DType::kFloat32);
  try {
    if (!options.pool.empty()) x = pooled(x, graph, options);
  } catch (const Error& error) {
    throw within("pooling " + in_quotes(graph.output_names[output]), error);
  }
  if (options.normalize) {
    note_pooling(graph, "normalize", "true");
    x = x / maximum(sqrt(reduce(ReduceKind::kSum, x * x, {1})), kLeastPooledNorm);
  }
  make_only_output(graph, cast(x, dtype));
}

}  // namespace ferrule
