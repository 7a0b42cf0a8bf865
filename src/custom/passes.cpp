#include "custom/passes.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/strided_copy.h"
#include "custom/node_view.h"
#include "custom/operators.h"
#include "custom/sizes.h"
#include "import/aten/operators.h"
#include "ir/verify.h"
#include "partition/delegated.h"
#include "passes/passes.h"

namespace ferrule::custom {

/// One pass over one graph. Users' handles lead here, and so cannot outlive it.
class PassRun : public std::enable_shared_from_this<PassRun> {
 public:
  explicit PassRun(ir::Graph& graph) {
    const auto note_results = [&](const ir::Block& block) {
      for (const ir::Value result : block.results) results_.insert(result.id());
    };
    note_results(graph.body);
    for_each_node(graph.body, [&](const ir::Node& node) {
      note_user(node);
      std::ranges::for_each(node.regions, note_results);
    });
  }

  static std::shared_ptr<PassRun> of(const std::weak_ptr<PassRun>& handle) {
    std::shared_ptr<PassRun> run = handle.lock();
    if (run == nullptr) fail("a node, value or rewriter is used after its pass has ended");
    return run;
  }

  Value show(ir::Value value) {
    shown_[value.id()] = value;
    return {weak_from_this(), value.id()};
  }
  Node show(const ir::Node& node) { return {weak_from_this(), &node}; }

  ir::Value find(const Value& value) const {
    if (of(value.run_).get() != this) fail("a value belongs to another graph");
    return shown_.at(value.id_);
  }

  std::vector<const ir::Node*> users_of(size_t value) { return users_[value]; }
  bool is_result(size_t value) const { return results_.contains(value); }

  void visit(const Pass& pass, passes::Rewriter& rewriter, const ir::Node& node) {
    if (node.outputs.empty() || node.as<ir::ReadSize>() != nullptr) return;
    ir::Builder& builder = rewriter.builder();
    const size_t nodes_before = builder.graph().all_nodes().size();
    builder_ = &builder;
    const std::string where = node.origin != nullptr ? ", at " + node.origin->describe() : "";
    run_rule(builder, "the pass " + in_quotes(pass.name) + where, [&] {
      const std::vector<Value> given = pass.rule(show(node), Rewriter(weak_from_this()));
      if (given.empty()) return;
      replace(pass, node, given, rewriter);
      std::for_each(builder.graph().all_nodes().begin() + static_cast<ptrdiff_t>(nodes_before),
                    builder.graph().all_nodes().end(), [&](const ir::Node& made) { note_user(made); });
    });
  }

  ir::Builder& builder() const { return *builder_; }

  aten::Item item_of(const Argument& argument) const {
    return std::visit(
        [this]<class T>(const T& given) -> aten::Item {
          if constexpr (std::is_same_v<T, Value>) {
            return find(given);
          } else if constexpr (std::is_same_v<T, Size>) {
            return aten::Number::of_integer(SizeAccess::formula(given));
          } else if constexpr (std::is_same_v<T, ferrule_dtype>) {
            return checked_dtype(given);
          } else if constexpr (std::is_same_v<T, Argument::List>) {
            return items_of(given);
          } else {
            return aten::literal({given});
          }
        },
        argument.value);
  }

  aten::Items items_of(const std::vector<Argument>& arguments) const {
    aten::Items items;
    for (const Argument& argument : arguments) items.push_back(item_of(argument));
    return items;
  }

 private:
  void note_user(const ir::Node& node) {
    for (const ir::Value input : node.inputs) {
      if (input) add_user(input, &node);
    }
  }

  void add_user(ir::Value value, const ir::Node* user) {
    std::vector<const ir::Node*>& users = users_[value.id()];
    if (users.empty() || users.back() != user) users.push_back(user);
  }

  void replace(const Pass& pass, const ir::Node& node, const std::vector<Value>& given,
               passes::Rewriter& rewriter) {
    if (given.size() != node.outputs.size())
      fail("it gives {} values for the node's {} outputs", given.size(), node.outputs.size());
    for (size_t i = 0; i < given.size(); ++i) {
      const ir::Value old = node.outputs[i];
      const ir::Value better = find(given[i]);
      if (better.is(old)) continue;
      const auto differs = [](const ir::Size& a, const ir::Size& b) { return equal(a, b) == 0; };
      if (better.dtype() != old.dtype() ||
          !std::ranges::equal(better.shape(), old.shape(), std::not_fn(differs)))
        fail("it gives {} in the place of {}", better.type().to_string(), old.type().to_string());
      for (size_t axis = 0; axis < old.shape().size(); ++axis)
        builder().require_equal(
            better.shape()[axis], old.shape()[axis],
            "the pass " + without_braces(in_quotes(pass.name)) + " gave a size of {} for one of {}");
      rewriter.replace(old, better);
      for (const ir::Node* user : users_of(old.id())) add_user(better, user);
      if (is_result(old.id())) results_.insert(better.id());
    }
  }

  ir::Builder* builder_ = nullptr;
  std::map<size_t, ir::Value> shown_;
  std::map<size_t, std::vector<const ir::Node*>> users_;
  std::set<size_t> results_;
};

size_t Value::id() const { return id_; }

Type Value::type() const { return public_type(PassRun::of(run_)->find(*this).type()); }

bool Value::is_result() const { return PassRun::of(run_)->is_result(id_); }

std::optional<ConstantInput> Value::constant() const {
  const ir::Tensor* tensor = PassRun::of(run_)->find(*this).constant();
  if (tensor == nullptr) return std::nullopt;
  ConstantInput copy{static_cast<ferrule_dtype>(tensor->dtype()), tensor->shape(),
                     std::vector<std::byte>(static_cast<size_t>(tensor->count()) * size_of(tensor->dtype()))};
  if (!copy.bytes.empty()) tensor->copy_to(copy.bytes.data());
  return copy;
}

std::optional<Node> Value::producer() const {
  const auto run = PassRun::of(run_);
  const ir::Value value = run->find(*this);
  if (value.node() == nullptr || value.constant() != nullptr) return std::nullopt;
  return run->show(*value.node());
}

std::vector<Node> Value::users() const {
  const auto run = PassRun::of(run_);
  std::vector<Node> nodes;
  for (const ir::Node* user : run->users_of(id_)) nodes.push_back(run->show(*user));
  return nodes;
}

std::string Node::op() const {
  PassRun::of(run_);
  return view_of(*node_).op;
}

Attributes Node::attributes() const {
  PassRun::of(run_);
  return view_of(*node_).attributes;
}

std::vector<std::optional<Value>> Node::inputs() const {
  const auto run = PassRun::of(run_);
  std::vector<std::optional<Value>> values;
  for (const ir::Value input : shown_inputs(*node_))
    values.push_back(input ? std::optional(run->show(input)) : std::nullopt);
  return values;
}

std::vector<Value> Node::outputs() const {
  const auto run = PassRun::of(run_);
  std::vector<Value> values;
  for (const ir::Value output : node_->outputs) values.push_back(run->show(output));
  return values;
}

std::string Node::source_name() const {
  PassRun::of(run_);
  return node_->origin != nullptr ? node_->origin->name : "";
}

std::string Node::source_op() const {
  PassRun::of(run_);
  return node_->origin != nullptr ? node_->origin->op : "";
}

std::vector<Value> Rewriter::call(std::string_view spelling, const std::vector<Argument>& arguments,
                                  const std::vector<std::pair<std::string, Argument>>& keywords) const {
  const auto run = PassRun::of(run_);
  const std::string target = aten::canonical_target(spelling);
  if (!aten::find_operator(target)) {
    const std::vector<std::string> others =
        aten::overloads_of(target.substr(0, target.find('.', target.find(':'))));
    unsupported("there is no operator {}{}{}", printable(target), others.empty() ? "" : ", but there is ",
                fmt::join(others, ", "));
  }
  try {
    aten::Keywords named;
    for (const auto& [name, argument] : keywords) named.emplace_back(name, run->item_of(argument));
    const aten::Item result = aten::call_operator(run->builder(), target, run->items_of(arguments), named);
    std::vector<Value> values;
    for (const aten::Item& each : results_in(result))
      values.push_back(run->show(each.to_value(run->builder())));
    return values;
  } catch (const Error& error) {
    throw within(printable(target), error);
  }
}

Value Rewriter::constant(const ferrule_tensor& tensor) const {
  const auto run = PassRun::of(run_);
  const DType dtype = checked_dtype(tensor.dtype);
  const std::vector<int64_t> shape(tensor.shape, tensor.shape + tensor.rank);
  std::vector<std::byte> bytes(static_cast<size_t>(ir::checked_count(shape)) * size_of(dtype));
  if (!bytes.empty())
    copy_to_row_major(tensor.data, shape, tensor.byte_strides, size_of(dtype), bytes.data());
  return run->show(run->builder().constant({dtype, shape, std::move(bytes)}));
}

void check_passes(std::span<const Pass> given) {
  std::vector<std::string_view> names;
  for (const passes::Pass& pass : passes::all_passes()) names.emplace_back(pass.name);
  for (const Pass& pass : given) {
    if (pass.name.empty() || !pass.rule) fail("a pass needs a name and a rule");
    if (!pass.after.empty() && std::ranges::count(names, pass.after) == 0) {
      fail("the pass {} is to follow {}, which is none of: {}", in_quotes(pass.name), in_quotes(pass.after),
           fmt::join(names, ", "));
    }
  }
}

void run_passes(ir::Graph& graph, std::span<const Pass> given, std::string_view rewrite,
                const ir::Evaluator& evaluator) {
  for (const Pass& pass : given) {
    if (pass.after != rewrite) continue;
    const auto run = std::make_shared<PassRun>(graph);
    passes::rewrite(graph, evaluator, [&](passes::Rewriter& rewriter, const ir::Node& node) {
      run->visit(pass, rewriter, node);
      return ir::Value();
    });
    try {
      verify(graph, pass.name);
    } catch (const Error&) {
      fail(
          "the pass {} used a value that comes after the node which it replaced, or from another branch or "
          "loop",
          in_quotes(pass.name));
    }
    remove_unused_calls(graph);
  }
}

namespace {

bool erase_unused_calls(ir::Block& block, const std::vector<int>& uses) {
  bool has_erased =
      std::erase_if(block.nodes, [&](const ir::Node* node) {
        return node->as<Delegated>() != nullptr && node->as<Delegated>()->states.empty() &&
               std::ranges::all_of(node->outputs, [&](ir::Value x) { return uses[x.id()] == 0; });
      }) > 0;
  for (ir::Node* node : block.nodes) {
    for (ir::Block& region : node->regions) has_erased = erase_unused_calls(region, uses) || has_erased;
  }
  return has_erased;
}

}  // namespace

void remove_unused_calls(ir::Graph& graph) {
  while (erase_unused_calls(graph.body, passes::count_uses(graph))) passes::remove_dead_nodes(graph);
}

}  // namespace ferrule::custom
