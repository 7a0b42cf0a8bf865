#include "import/common/formulas.h"
#include "import/onnx/ops/common.h"
#include "ir/ops/norms.h"

namespace ferrule::onnx {
namespace {

/// From log-probabilities [N, C, more...], with the node's targets and weights.
Value likelihood_loss(Node& n, Value logs) {
  ir::Builder& builder = n.builder();
  const Size& batch = logs.extent(0);
  const Size& classes = logs.extent(1);
  const Shape more = extents(logs, 2, logs.rank());
  Value targets =
      reshape(require_shape(as_int64(n.input(1), "the targets"), join({batch}, more), "the targets"),
              {batch, product(more)});
  const Value ignored =
      n.has("ignore_index") ? equals(targets, size_scalar(builder, n.integer("ignore_index"))) : Value();
  const auto unless_ignored = [&](Value x) { return ignored ? where(ignored, 0, x) : x; };
  targets = checked_indices(unless_ignored(targets), classes, "a target");

  Value weights = full(builder, targets.shape(), 1, logs.dtype());
  if (const Value given = n.optional_input(2))
    weights = gather(cast(require_shape(given, {classes}, "the weights"), logs.dtype()), targets, 0);
  const Value picked =
      index(reshape(logs, {batch, classes, product(more)}),
            {positions(builder, batch, 0, 2), targets, positions(builder, product(more), 1, 2)});
  const Value losses = unless_ignored(-picked * weights);

  enum class Reduction : uint8_t { kMean, kSum, kNone };
  const auto reduction = n.choice<Reduction>(
      "reduction", {{"mean", Reduction::kMean}, {"sum", Reduction::kSum}, {"none", Reduction::kNone}});
  if (reduction == Reduction::kNone) return reshape(losses, join({batch}, more));
  const auto total = [](Value x) { return reduce(ReduceKind::kSum, x, {0, 1}, false); };
  return reduction == Reduction::kSum ? total(losses) : total(losses) / total(unless_ignored(weights));
}

Value class_scores(Node& n) {
  require_float(n.input(0));
  require_least_rank(n.input(0), 2, "the input");
  return widened(n.input(0));
}

Value negative_log_likelihood_loss(Node& n) {
  return cast(likelihood_loss(n, class_scores(n)), n.input(0).dtype());
}

Values softmax_cross_entropy_loss(Node& n) {
  const Value logs = softmax(class_scores(n), 1, /*log=*/true);
  return {cast(likelihood_loss(n, logs), n.input(0).dtype()), cast(logs, n.input(0).dtype())};
}

constexpr Operator kLossesRows[] = {
    {"NegativeLogLikelihoodLoss", 12, negative_log_likelihood_loss},
    {"SoftmaxCrossEntropyLoss", 12, softmax_cross_entropy_loss},
};

}  // namespace

extern constexpr Family kLossesFamily{"Losses", kLossesRows};

}  // namespace ferrule::onnx
