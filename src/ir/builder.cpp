#include "ir/builder.h"

#include <algorithm>

#include "ir/budget.h"
#include "ir/fold.h"
#include "ir/ops/sizes.h"

namespace ferrule::ir {
namespace {

constexpr int64_t kSmallConstant = 256;

void append_text(std::vector<uint64_t>& words, std::string_view text) {
  const Digest digest = Digest::of(std::as_bytes(std::span(text)));
  words.insert(words.end(), {digest.low, digest.high});
}

Digest identify(const Op& op, const Values& inputs) {
  std::vector<uint64_t> words{inputs.size()};
  for (const Value input : inputs) words.push_back(input ? input.id() + 1 : 0);
  append_text(words, op.name());
  append_text(words, op.attributes());
  for (const Size& size : op.sizes()) words.insert(words.end(), {size.digest().low, size.digest().high});
  return Digest::of(words);
}

Digest identify(const Tensor& tensor) {
  std::vector<uint64_t> words(tensor.shape().begin(), tensor.shape().end());
  const Tensor dense = tensor.dense();
  const Digest contents =
      Digest::of({dense.data(), static_cast<size_t>(dense.count()) * size_of(dense.dtype())});
  words.insert(words.end(), {static_cast<uint64_t>(tensor.dtype()), contents.low, contents.high});
  return Digest::of(words);
}

void check_limits(const Type& type) {
  std::vector<int64_t> least;
  for (const Size& extent : type.shape) least.push_back(extent.is_constant() ? extent.constant() : 1);
  checked_count(least);
}

/// Puts `fill(value)` in the place of a {} for each value.
template <class Fill>
std::string fill_in(std::string_view message, const Shape& values, Fill fill) {
  std::string text;
  for (const Size& value : values) {
    const size_t at = message.find("{}");
    if (at == std::string_view::npos) break;
    text.append(message.substr(0, at)).append(fill(value));
    message.remove_prefix(at + 2);
  }
  return text.append(message);
}

}  // namespace

Builder::Builder(Graph& graph, Evaluator evaluator) : graph_(graph), evaluator_(std::move(evaluator)) {
  graph_.builder_ = this;
  scopes_.push_back({&graph_.body});
}

Builder::~Builder() { graph_.builder_ = nullptr; }

Values Builder::add(std::shared_ptr<const Op> op, Values inputs, std::vector<Block> regions) {
  throw_if_cancelled();
  std::vector<Type> types = op->infer(inputs, *this);
  for (const Type& type : types) check_limits(type);

  const bool is_plain = regions.empty();
  const Digest identity = is_plain ? identify(*op, inputs) : Digest{};
  if (is_plain) {
    if (const Value simpler = op->simplify(inputs)) return {simpler};
    for (const Scope& scope : scopes_) {
      if (const auto found = scope.nodes.find(identity); found != scope.nodes.end())
        return found->second->outputs;
    }
    if (Values folded = fold(*this, op, inputs, types); !folded.empty()) return folded;
  }

  Node* node = make_node(std::move(op), std::move(inputs), std::move(types));
  node->regions = std::move(regions);
  keep(node);
  if (is_plain) scopes_.back().nodes.emplace(identity, node);
  for (const Value output : node->outputs) {
    for (const Size& extent : output.shape()) note_nonnegative(extent);
  }
  return node->outputs;
}

Node* Builder::make_node(std::shared_ptr<const Op> op, Values inputs, std::vector<Type> types) {
  require_within(&ferrule_limits::nodes, ++nodes_made_, "the graph has grown to {} nodes");
  Node* node = graph_.new_node();
  node->op = std::move(op);
  node->inputs = std::move(inputs);
  node->origin = origin_;
  for (Type& type : types) node->outputs.push_back(graph_.new_value(std::move(type), node));
  return node;
}

Value Builder::constant(Tensor tensor) {
  Value* shared = tensor.count() <= kSmallConstant ? &small_constants_[identify(tensor)] : nullptr;
  if (shared != nullptr && *shared) return *shared;
  auto op = std::make_shared<Constant>();
  op->tensor = std::move(tensor);
  const Value value = make_node(op, {}, op->infer({}, *this))->output();
  if (shared != nullptr) *shared = value;
  return value;
}

Value Builder::scalar(double value, DType dtype) { return constant(Tensor::from_reals({value}, {}, dtype)); }

void Builder::require(const Size& condition, std::string_view message, const Shape& values) {
  if (condition == 0)
    fail("{}", fill_in(message, values, [](const Size& value) { return value.to_string(); }));
  if (condition.is_constant() || condition.range().min > 0) return;
  auto check = std::make_shared<Check>();
  check->condition = condition;
  check->message = (origin_ ? origin_->describe() + ": " : "") +
                   fill_in(message, values, [](const Size&) { return std::string(1, Check::kPlaceholder); });
  check->values = values;
  add(std::move(check), {});
}

Size Builder::require_equal(const Size& a, const Size& b, std::string_view message) {
  require(equal(a, b), message, {a, b});
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  return b.depth() < a.depth() ? b : a;
}

void Builder::require_nonnegative(const Size& size, std::string_view message, const Shape& values) {
  if (is_nonnegative(size)) return;
  require(less_equal(0, size), message, values);
  note_nonnegative(size);
}

void Builder::note_nonnegative(const Size& size) {
  if (size.is_constant() || size.range().min >= 0 || !is_moderate(size)) return;
  const auto entry = scopes_.back().least.try_emplace(size.terms_digest(), -size.constant()).first;
  entry->second = std::max(entry->second, -size.constant());
}

bool Builder::is_nonnegative(const Size& size) const {
  const auto knows = [&](const Scope& scope) {
    const auto found = scope.least.find(size.terms_digest());
    return found != scope.least.end() && saturating_add(found->second, size.constant()) >= 0;
  };
  return std::ranges::any_of(scopes_, knows) || ir::is_nonnegative(size);
}

Size Builder::min(const Size& a, const Size& b) const {
  if (is_moderate(a) && is_moderate(b)) {
    if (is_nonnegative(b - a)) return a;
    if (is_nonnegative(a - b)) return b;
  }
  return ir::min(a, b);
}

Size Builder::max(const Size& a, const Size& b) const {
  const Size smaller = min(a, b);
  if (smaller == a) return b;
  return smaller == b ? a : ir::max(a, b);
}

Block Builder::region(Values parameters, const std::function<Values()>& body) {
  Block block{std::move(parameters), {}, {}};
  const auto leave = [this, origin = origin_] {
    scopes_.pop_back();
    origin_ = origin;
  };
  scopes_.push_back({&block});
  try {
    block.results = body();
  } catch (...) {
    leave();
    throw;
  }
  leave();
  return block;
}

}  // namespace ferrule::ir
