// The operators that take graphs. Each gives a list, however many results its graph has.
#include <algorithm>

#include "import/aten/effects.h"
#include "import/aten/interpreter.h"
#include "import/aten/operators.h"
#include "import/common/formulas.h"
#include "ir/ops/control.h"

namespace ferrule::aten {
namespace {

/// A loop's body is built several times, and so that of an inner loop very often.
constexpr int kDeepestLoop = 8;

/// How deep loops nest in a graph that `target` takes, counting that operator too.
int loop_depth(std::string_view target, const Graph& graph) {
  int deepest = 0;
  for (const Node& node : graph.nodes) {
    for_each_graph(node,
                   [&](const Graph& inner) { deepest = std::max(deepest, loop_depth(node.target, inner)); });
  }
  return deepest + (target == "higher_order::cond" ? 0 : 1);
}

Items list_argument(Call& c, std::string_view name) {
  const Item item = c.item(name);
  if (item.as<Items>() == nullptr) fail("{} must be a list, not {}", name, item.describe());
  return *item.as<Items>();
}

/// With tensors of its own. A view that was read inside a region would keep a value that does not exist
/// outside it.
Item detached(const Item& item) {
  if (const auto* z = item.as<Complex>()) return Complex{Tensor(z->real.read()), Tensor(z->imaginary.read())};
  if (const auto* tensor = item.as<Tensor>()) return tensor->read();
  if (item.as<Items>() == nullptr) return item;
  Items items;
  for (const Item& each : *item.as<Items>()) items.push_back(detached(each));
  return items;
}

/// A graph argument, and the arguments that every pass of it gets last.
class Body {
 public:
  Body(Call& c, std::string_view name, const Items& shared) : builder_(c.builder()) {
    const Item item = c.item(name);
    if (item.as<std::shared_ptr<const Graph>>() == nullptr)
      fail("{} must be a graph, not {}", name, item.describe());
    graph_ = *item.as<std::shared_ptr<const Graph>>();
    if (loop_depth(c.schema().target, *graph_) > kDeepestLoop)
      unsupported("loops nest more than {} deep", kDeepestLoop);
    if (!inputs_written(*graph_).empty())
      unsupported("{} changes an input in place: return the new value", name);
    for (const Item& each : shared) shared_.push_back(detached(each));
  }

  Items operator()(Items inputs) const {
    inputs.insert(inputs.end(), shared_.begin(), shared_.end());
    return run_graph(builder_, *graph_, inputs);
  }

 private:
  ir::Builder& builder_;
  std::shared_ptr<const Graph> graph_;
  Items shared_;
};

/// A region takes and gives only tensors.
Values as_values(ir::Builder& builder, const Items& items) {
  Values values;
  for (const Item& item : items) {
    if (!item.is_none()) values.push_back(item.to_exact_value(builder));
  }
  return values;
}

/// Undoes as_values(), for values that take the place of `models`.
Items as_items(std::span<const Value> values, const Items& models) {
  Items items;
  size_t next = 0;
  for (const Item& model : models) {
    if (!model.is_none() && next == values.size()) fail("a graph gives too few results");
    const Value value = model.is_none() ? Value() : values[next++];
    items.push_back(model.as<Number>() != nullptr ? Item(Number::read(value)) : Item(value));
  }
  return items;
}

Value as_truth(Value x) { return cast(scalar_of(x, "a condition"), DType::kBool); }

Item cond(Call& c) {
  const Items operands = list_argument(c, "operands");
  const Body if_true(c, "true_fn", operands);
  const Body if_false(c, "false_fn", operands);
  Items models;
  const auto branch = [&](const Body& body) { return as_values(c.builder(), models = body({})); };
  const Values results = ir::conditional(
      as_truth(c.tensor("pred")), [&] { return branch(if_true); }, [&] { return branch(if_false); });
  return as_items(results, models);
}

Item while_loop(Call& c) {
  ir::Builder& builder = c.builder();
  const Items initial = list_argument(c, "carried_inputs");
  const Items shared = list_argument(c, "additional_inputs");
  const Body test(c, "cond_fn", shared);
  const Body body(c, "body_fn", shared);
  const auto with_test = [&](const Items& carried) {
    Values values = as_values(builder, carried);
    const Items verdict = test(as_items(values, initial));
    if (verdict.size() != 1) fail("cond_fn must give one result, but gives {}", verdict.size());
    values.insert(values.begin(), as_truth(verdict[0].to_value(builder)));
    return values;
  };
  const Values last = ir::loop(with_test(initial), [&](const Values& all) {
    return with_test(body(as_items(std::span(all).subspan(1), initial)));
  });
  return as_items(std::span(last).subspan(1), initial);
}

Size common_length(const Values& xs) {
  if (xs.empty()) fail("xs is empty");
  for (const Value x : xs) {
    require_least_rank(x, 1, "each of xs");
    x.builder().require_equal(x.extent(0), xs[0].extent(0),
                              "xs have the lengths {} and {}, which must be equal");
  }
  return xs[0].extent(0);
}

/// `step` gets the carried values and a row of each of `xs`. It gives the next carried values, and then rows
/// that are stacked.
Values scan_rows(const Values& initial, const Values& xs, const std::function<Values(const Values&)>& step) {
  const Size length = common_length(xs);
  ir::Builder& builder = xs[0].builder();
  const auto pass = [&](Value position, const Values& all) {
    Values inputs(all.begin(), all.begin() + std::ssize(initial));
    for (const Value x : xs) inputs.push_back(gather(x, position, 0));
    Values results = step(inputs);
    if (results.size() < initial.size()) fail("its graph gives too few results");
    return results;
  };
  // A pass that is thrown away shows the rows' types.
  const Value anywhere = builder.graph().new_value({DType::kInt64, {}}, nullptr);
  Values trial;
  for (const Value x : initial) trial.push_back(builder.graph().new_value(x.type(), nullptr));
  const Values rows = builder.region({anywhere}, [&] { return pass(anywhere, trial); }).results;
  Values all = initial;
  for (size_t i = initial.size(); i < rows.size(); ++i)
    all.push_back(full(builder, join({length}, rows[i].shape()), 0, rows[i].dtype()));
  if (all.empty()) return all;
  return carry_through(length, all, [&](Value position, const Values& carried) {
    Values results = pass(position, carried);
    if (results.size() != carried.size())
      fail("its graph gives {} results in one pass, and {} in another", carried.size(), results.size());
    for (size_t i = initial.size(); i < results.size(); ++i)
      results[i] = scatter(carried[i], results[i], {position});
    return results;
  });
}

Item scan(Call& c) {
  const Body body(c, "combine_fn", list_argument(c, "additional_inputs"));
  return scan_rows(c.tensors("init"), c.tensors("xs"), [&](const Values& inputs) {
    return as_values(c.builder(), body({inputs.begin(), inputs.end()}));
  });
}

Item map(Call& c) {
  const Body body(c, "f", list_argument(c, "pos_args"));
  return scan_rows({}, c.tensors("xs"), [&](const Values& inputs) {
    return as_values(c.builder(), body({inputs.begin(), inputs.end()}));
  });
}

constexpr Row kRows[] = {
    {"higher_order::cond(Tensor pred, Any true_fn, Any false_fn, Any operands)", cond},
    {"higher_order::while_loop(Any cond_fn, Any body_fn, Any carried_inputs, Any additional_inputs)",
     while_loop},
    {"higher_order::scan(Any combine_fn, Tensor[] init, Tensor[] xs, Any additional_inputs)", scan},
    {"higher_order::map_impl(Any f, Tensor[] xs, Any pos_args)", map},
};

}  // namespace

extern constexpr Family kRegionFamily{"Control flow", kRows};

}  // namespace ferrule::aten
