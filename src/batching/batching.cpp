#include "batching/batching.h"

#include <algorithm>

#include "batching/pack.h"
#include "batching/padding.h"
#include "batching/rows.h"
#include "import/mask.h"

namespace ferrule::batching {

using namespace ir;

namespace {

/// Why a proof failed; empty if it did not.
std::string attempt(const std::function<void()>& proof) {
  try {
    proof();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

/// Takes the first guess whose rows stay apart, or else the likeliest.
Guess find_rows(const Graph& graph, std::vector<Guess> guesses, Findings& findings) {
  std::vector<int> axes;
  auto taken = std::ranges::find_if(guesses, [&](Guess& guess) {
    const std::string reason = attempt([&] { axes = prove_rows_apart(graph, guess); });
    if (reason.empty() || findings.why_not_batched.empty()) findings.why_not_batched = reason;
    return reason.empty();
  });
  Guess& guess = taken != guesses.end() ? *taken : guesses.front();
  const std::vector<bool> are_sequences = find_sequence_outputs(graph, guess);
  findings.inputs = guess.inputs;
  for (size_t i = 0; i < graph.body.results.size(); ++i) {
    const Value output = graph.body.results[i];
    const int leading = output.rank() > 0 && guess.unify(output.extent(0)) == guess.batch ? 0 : -1;
    const int batch = axes.empty() ? leading : axes[i];
    findings.outputs.push_back({batch, batch == 0 && are_sequences[i] ? 1 : -1});
  }
  return guess;
}

/// `guess` is as for_one_sequence() needs it.
void examine_lengths(const Graph& graph, const Guess& guess, const CompileOptions& options,
                     const Evaluator& evaluator, Findings& findings) {
  const auto specialise = [&](std::optional<size_t> full_mask) {
    Single single = for_one_sequence(graph, guess, full_mask, evaluator);
    // Only now is a formula such as min(length, 512) seen to be the length.
    for (size_t i = 0; i < findings.outputs.size(); ++i) {
      if (findings.outputs[i].batch == 0 && token_axis(single.graph->body.results[i], single.length) == 1)
        findings.outputs[i].length = 1;
    }
    return single;
  };
  findings.why_padding_matters = attempt([&] {
    if (!findings.mask) unsupported("no input is known to be a mask: name one with --mask");
    const Single single = specialise(std::nullopt);
    prove_padding_ignored(single, *findings.mask, evaluator);
    for (size_t i = 0; i < findings.outputs.size(); ++i) {
      if (findings.outputs[i].length < 0 && depends_on(single.graph->body.results[i].shape(), single.length))
        unsupported("output {} is not [batch, length, ...]", in_quotes(graph.output_names[i]));
    }
    findings.max_packed_length = single.length.range().max;
  });
  findings.why_not_packed = attempt([&] {
    if (!options.pack) unsupported("it was compiled with --no-pack");
    const Single single = specialise(findings.mask);
    findings.packed = pack(single, findings.inputs, findings.outputs, findings.mask, evaluator);
    findings.max_packed_length = single.length.range().max;
  });
  if (findings.max_packed_length == kInt64Max) findings.max_packed_length = -1;
}

/// A fixed size hides what depends on it, so the proofs need the model with that size open.
void examine_reopened(const Graph& graph, const Guess& fixed, const CompileOptions& options,
                      const Reopen& reopen, const Evaluator& evaluator, Findings& findings) {
  std::map<std::string, std::vector<Extent>> shapes;
  for (size_t i = 0; i < fixed.inputs.size(); ++i) {
    if (fixed.inputs[i].batch < 0) continue;
    std::vector<Extent>& shape = shapes[graph.input_names[i]];
    for (const Size& extent : graph.body.parameters[i].shape())
      shape.push_back(extent.is_constant() ? Extent(extent.constant()) : Extent(extent.as_dimension()->name));
    if (fixed.batch.is_constant() && fixed.batch != 1)
      shape[static_cast<size_t>(fixed.inputs[i].batch)] = "open batch";
    if (fixed.inputs[i].length == 1 && fixed.length->is_constant()) shape[1] = "open length";
  }
  const std::unique_ptr<Graph> open = reopen(shapes);
  Findings general;
  const Guess guess = find_rows(*open, guess_axes(*open, findings.mask), general);
  const auto same = [](const PortAxes& a, const PortAxes& b) {
    return a.batch == b.batch && a.length == b.length;
  };
  if (fixed.batch.is_constant() && !general.why_not_batched.empty())
    unsupported("{}", general.why_not_batched);
  if (!std::ranges::equal(general.inputs, findings.inputs, same))
    unsupported("its inputs' sizes cannot be opened");
  // The open model is the same one, so what holds for it holds at the fixed sizes.
  if (general.why_not_batched.empty()) {
    findings.why_not_batched.clear();
    for (size_t i = 0; i < findings.outputs.size(); ++i) {
      const PortAxes& axes = general.outputs[i];
      if (axes.length == 1 || axes.batch != findings.outputs[i].batch) findings.outputs[i] = axes;
    }
  }
  examine_lengths(*open, guess, options, evaluator, findings);
}

}  // namespace

Findings examine(const Graph& graph, const CompileOptions& options, const Reopen& reopen,
                 const Evaluator& evaluator) {
  const auto none = [](const char* reason) { return Findings{reason, reason, reason}; };
  if (!graph.states.empty()) return none("it has state");
  if (!graph.input_timing.empty()) return none("it is streamed");
  Findings findings;
  findings.mask = find_mask(graph, options.mask);
  std::vector<Guess> guesses = guess_axes(graph, findings.mask);
  if (guesses.empty()) return none("no input has an axis for a batch");
  const Guess guess = find_rows(graph, std::move(guesses), findings);

  const std::string reason = attempt([&] {
    if (!guess.length) {
      findings.mask.reset();
      unsupported("it has no mask, and no input [batch, length, ...] whose length varies");
    }
    if (guess.length->is_constant() || (guess.batch.is_constant() && guess.batch != 1))
      return examine_reopened(graph, guess, options, reopen, evaluator, findings);
    examine_lengths(graph, guess, options, evaluator, findings);
  });
  if (!reason.empty()) findings.why_not_packed = findings.why_padding_matters = reason;
  return findings;
}

void check_mask(const CompileOptions& options, const std::vector<std::unique_ptr<Graph>>& graphs) {
  bool is_found = options.mask.empty();
  for (const auto& graph : graphs) {
    const std::optional<size_t> mask = find_mask(*graph, options.mask);
    if (!mask || graph->input_names[*mask] != options.mask) continue;
    is_found = true;
    if (const Value input = graph->body.parameters[*mask]; input.rank() != 2)
      fail("--mask names {}, which is {} and not [batch, length]", in_quotes(options.mask),
           input.type().to_string());
  }
  if (!is_found) fail("--mask names {}, which is not an input", in_quotes(options.mask));
}

}  // namespace ferrule::batching
