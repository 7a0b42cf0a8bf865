// Follows the batch axis through the operators' axis maps.
#include "batching/rows.h"

#include <algorithm>
#include <cstring>

#include "batching/indices.h"
#include "batching/links.h"
#include "batching/refusal.h"
#include "ir/given_dimensions.h"
#include "ir/ops.h"

namespace ferrule::batching {

using namespace ir;

namespace {

constexpr std::string_view kMixes = "mixes the rows of a batch";
constexpr std::string_view kCounts = "depends on the size of the batch";
constexpr std::string_view kTellsApart = "depends on a row's place in the batch";

/// Position p of `axis` belongs to row p / inner % batch. A value without one is shared by all rows.
struct Rows {
  int axis = -1;
  Size inner = 1;
  /// The elements are larger by this for each row before their own, as an index into the whole batch is.
  Size step = 0;

  explicit operator bool() const { return axis >= 0; }
  friend bool operator==(const Rows&, const Rows&) = default;
};

/// Whether a constant holds the same for every row.
bool repeats(const Tensor& tensor, const Rows& rows, int64_t batch) {
  const auto axis = static_cast<size_t>(rows.axis);
  if (tensor.strides()[axis] == 0 || tensor.count() == 0) return true;
  const Tensor dense = tensor.compact().dense();
  const auto run =
      static_cast<size_t>(dense.strides()[axis] * rows.inner.constant()) * size_of(dense.dtype());
  const size_t runs = static_cast<size_t>(dense.count()) * size_of(dense.dtype()) / run;
  for (size_t i = 0; i < runs; ++i) {
    if (i % static_cast<size_t>(batch) != 0 &&
        std::memcmp(dense.data() + i * run, dense.data() + (i - 1) * run, run) != 0)
      return false;
  }
  return true;
}

class RowTracer {
 public:
  RowTracer(const Graph& graph, Guess& guess) : guess_(guess), rows_(graph.value_count()) {
    for (size_t i = 0; i < guess.inputs.size(); ++i)
      rows_[graph.body.parameters[i].id()].axis = guess.inputs[i].batch;
    if (!batch().is_constant()) of_one_row_.set(batch().as_dimension()->id, 1);
  }

  void trace(const Block& block) {
    for (const Node* node : block.nodes) {
      if (!node->regions.empty()) {
        trace_regions(*node);
      } else if (node->as<Check>() == nullptr) {
        const Rows rows = trace(*node);
        for (size_t i = 0; i < node->outputs.size(); ++i) {
          // The states after a sequence have no axis of time.
          const bool is_last_state = rows && i > 0 && node->as<Recurrent>() != nullptr;
          define(*node, node->outputs[i], is_last_state ? Rows{1, rows.inner} : rows);
        }
      }
    }
  }

  int batch_axis(Value output, const std::string& name) {
    const Rows& rows = of(output);
    if (rows.step != 0) refuse(*output.node(), kTellsApart);
    if (rows && extent(output, rows.axis) != batch())
      unsupported("output {} has no axis of its own for the batch", in_quotes(name));
    return rows.axis;
  }

 private:
  const Size& batch() const { return guess_.batch; }
  const Rows& of(Value x) const { return x ? rows_[x.id()] : shared_; }
  Size extent(Value x, int axis) { return guess_.unify(x.extent(axis)); }
  bool counts_rows(const Shape& sizes) { return depends_on(guess_.unify(sizes), batch()); }

  void define(const Node& node, Value x, const Rows& rows) {
    Shape others = guess_.unify(x.shape());
    if (rows) {
      Size& along = others[static_cast<size_t>(rows.axis)];
      const std::optional<Size> outer = divide_exactly(along, batch() * rows.inner);
      if (!outer) refuse(node, kMixes);
      along = *outer;
    }
    if (depends_on(others, batch())) refuse(node, rows ? kMixes : kCounts);
    rows_[x.id()] = rows;
  }

  Rows trace(const Node& node) {
    if (std::ranges::none_of(node.inputs, [&](Value input) { return static_cast<bool>(of(input)); }))
      return from_shared(node);
    if (node.as<ReadSize>() != nullptr) refuse(node, "takes a size from the data of a batch");
    if (node.as<Reshape>() != nullptr) return reshaped(node);
    if (node.as<Index>() != nullptr) return picked(node, 0, {node.inputs.begin() + 1, node.inputs.end()});
    if (node.as<Scatter>() != nullptr) return scattered(node);
    if (const auto* gather = node.as<Gather>()) return picked(node, gather->axis, {node.input(1)});
    if (const auto* slice = node.as<Slice>(); slice != nullptr && slice->axis == of(node.input(0)).axis) {
      const Shape whole{0, extent(node.input(0), slice->axis), 1};
      if (guess_.unify(slice->sizes()) != whole) refuse(node, kMixes);
      return of(node.input(0));
    }
    if (node.as<Broadcast>() == nullptr && counts_rows(node.op->sizes())) refuse(node, kCounts);
    Rows rows = linked(node, node.inputs, node.op->axes(node));
    rows.step = step_of(node);
    return rows;
  }

  Rows from_shared(const Node& node) {
    if (!counts_rows(node.op->sizes())) return {};
    for (int axis = 0; !node.outputs.empty() && axis < node.output().rank(); ++axis) {
      const std::optional<Size> inner = divide_exactly(extent(node.output(), axis), batch());
      if (!inner || depends_on(*inner, batch())) continue;
      if (node.as<Iota>() != nullptr) return {axis, *inner, *inner};
      if (is_repeated(node.output(), axis)) return {axis, *inner};
    }
    refuse(node, kCounts);
  }

  static bool is_repeated(Value x, int axis) {
    if (x.made_by<Broadcast>() == nullptr) return false;
    const Value source = x.node()->input(0);
    return axis < x.rank() - source.rank() || source.extent(axis - x.rank()) == 1;
  }

  /// For a shared value that lies beside the rows, position for position.
  void require_alike(const Node& node, Value x, const Rows& rows) {
    if (extent(x, rows.axis) == 1 || is_repeated(x, rows.axis)) return;
    const Tensor* tensor = x.constant();
    if (tensor == nullptr || !constant_extents({batch(), rows.inner}) ||
        !repeats(*tensor, rows, batch().constant()))
      refuse(node, kTellsApart);
  }

  /// Where the rows of `inputs`, of which one at least has some, all go by way of `map`.
  Rows linked(const Node& node, const Values& inputs, const AxisMap& map) {
    Rows rows;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!of(inputs[i])) continue;
      const Rows own{kept_axis(map, i, of(inputs[i]).axis), of(inputs[i]).inner};
      if (!own || (rows && rows != own)) refuse(node, kMixes);
      rows = own;
    }
    for (const AxisLink& link : map) {
      const Value input = inputs[static_cast<size_t>(link.input)];
      if (link.output_axis == rows.axis && !of(input))
        require_alike(node, input, {link.input_axis, rows.inner});
    }
    return rows;
  }

  Size step_of(const Node& node) {
    if (std::ranges::all_of(node.inputs, [&](Value input) { return of(input).step == 0; })) return 0;
    const Size& first = of(node.input(0)).step;
    if (passes_indices(node)) return first;
    const auto* binary = node.as<Binary>();
    if (binary != nullptr && binary->kind == BinaryKind::kAdd) return first + of(node.input(1)).step;
    if (binary != nullptr && binary->kind == BinaryKind::kMul) {
      const std::optional<Shape> factor = known_sizes(node.input(first != 0 ? 1 : 0));
      if (factor && factor->size() == 1)
        return (first + of(node.input(1)).step) * guess_.unify(factor->front());
    }
    refuse(node, kTellsApart);
  }

  Rows reshaped(const Node& node) {
    const Rows& from = of(node.input(0));
    const Shape before = guess_.unify(node.input(0).shape());
    const Shape after = guess_.unify(node.output().shape());
    const Size run = from.inner * product({before.begin() + from.axis + 1, before.end()});
    if (product(before) != product(after)) refuse(node, kCounts);
    for (int axis = 0; axis < std::ssize(after); ++axis) {
      const std::optional<Size> inner = divide_exactly(run, product({after.begin() + axis + 1, after.end()}));
      if (inner && divide_exactly(after[static_cast<size_t>(axis)], batch() * *inner))
        return {axis, *inner, from.step};
    }
    refuse(node, kMixes);
  }

  /// The rows of what `indices` pick from the node's first input, whose axes from `first` on they index.
  Rows picked(const Node& node, int first, const Values& indices) {
    const Value data = node.input(0);
    const Rows& source = of(data);
    const int indexed = static_cast<int>(indices.size());
    int rank = 0;
    for (const Value index : indices) rank = std::max(rank, index.rank());
    if (source.step != 0) refuse(node, kTellsApart);

    Values operands = indices;
    operands.push_back(data);
    AxisMap map;
    for (int axis = 0; axis < data.rank(); ++axis) {
      if (axis < first || axis >= first + indexed)
        map.push_back({indexed, axis, axis < first ? axis : axis + rank - indexed});
    }
    for (int i = 0; i < indexed; ++i) {
      const Value index = indices[static_cast<size_t>(i)];
      const int lead = first + rank - index.rank();
      if (source.axis == first + i) {
        const int counted = counting_axis(index);
        if (counted >= 0 && extent(index, counted) == extent(data, source.axis)) {
          map.push_back({indexed, source.axis, lead + counted});
          operands[static_cast<size_t>(i)] = {};
          continue;
        }
        if (!stays_in_its_row(index, data)) refuse(node, kMixes);
        operands.back() = {};
        std::erase_if(map, [&](const AxisLink& link) { return link.input == indexed; });
      } else if (of(index).step != 0) {
        refuse(node, kTellsApart);
      }
      for (int axis = 0; axis < index.rank(); ++axis) map.push_back({i, axis, lead + axis});
    }
    return linked(node, operands, map);
  }

  bool stays_in_its_row(Value index, Value data) {
    const Rows& source = of(data);
    if (of(index).step != source.inner || extent(data, source.axis) != batch() * source.inner) return false;
    const std::optional<Size> largest = largest_index(index, guess_.unify);
    // With a batch of one there are no rows before.
    return largest && is_nonnegative(source.inner - 1 - of_one_row_(*largest));
  }

  Rows scattered(const Node& node) {
    const Value updates = node.input(1);
    if (!of(node.input(0))) refuse(node, kMixes);
    const Rows places = picked(node, 0, {node.inputs.begin() + 2, node.inputs.end()});
    if (!of(updates)) require_alike(node, updates, places);
    if (of(updates) && of(updates) != places) refuse(node, kMixes);
    return of(node.input(0));
  }

  /// Of a value that is one thing on one path, and another on the other.
  Rows joined(const Node& node, Value a, Value b) {
    if (!of(a)) std::swap(a, b);
    if (of(a).step != 0 || (of(b) && of(b) != of(a))) refuse(node, kMixes);
    if (of(a) && !of(b)) require_alike(node, b, of(a));
    return of(a);
  }

  void trace_regions(const Node& node) {
    const Block& body = node.regions[0];
    if (node.as<Loop>() != nullptr) {
      for (size_t i = 0; i < node.inputs.size(); ++i) define(node, body.parameters[i], of(node.inputs[i]));
      for (bool has_changed = true; std::exchange(has_changed, false);) {
        trace(body);
        for (size_t i = 0; i < node.inputs.size(); ++i) {
          const Rows rows = joined(node, node.inputs[i], body.results[i]);
          if (of(body.parameters[i]) && of(body.parameters[i]) != rows) refuse(node, kMixes);
          has_changed = has_changed || of(body.parameters[i]) != rows;
          define(node, body.parameters[i], rows);
          define(node, node.outputs[i], rows);
        }
      }
    } else {
      for (const Block& branch : node.regions) trace(branch);
      for (size_t i = 0; i < node.outputs.size(); ++i)
        define(node, node.outputs[i], joined(node, body.results[i], node.regions[1].results[i]));
    }
  }

  Guess& guess_;
  Substitution of_one_row_;
  std::vector<Rows> rows_;
  Rows shared_;
};

/// At a fixed batch of one, rows never meet. The outputs only have to line up.
std::vector<int> leading_axes(const Graph& graph) {
  GivenDimensions given;
  for (const Value input : graph.body.parameters) given.add(input.shape());
  for (size_t i = 0; i < graph.body.results.size(); ++i) {
    const Value output = graph.body.results[i];
    if (output.rank() == 0 || output.extent(0) != 1)
      unsupported("output {} has no axis for the batch", in_quotes(graph.output_names[i]));
    if (!given.determine_all(output.shape()))
      unsupported("the size of output {} depends on data", in_quotes(graph.output_names[i]));
  }
  return std::vector<int>(graph.body.results.size());
}

}  // namespace

std::vector<int> prove_rows_apart(const Graph& graph, Guess& guess) {
  if (guess.batch == 1) return leading_axes(graph);
  for (size_t i = 0; i < guess.inputs.size(); ++i) {
    Shape others = guess.unify(graph.body.parameters[i].shape());
    if (guess.inputs[i].batch >= 0) others.erase(others.begin() + guess.inputs[i].batch);
    if (depends_on(others, guess.batch))
      unsupported("input {} has the size of the batch on two axes", in_quotes(graph.input_names[i]));
  }
  RowTracer tracer(graph, guess);
  tracer.trace(graph.body);
  std::vector<int> axes;
  for (size_t i = 0; i < graph.body.results.size(); ++i)
    axes.push_back(tracer.batch_axis(graph.body.results[i], graph.output_names[i]));
  return axes;
}

}  // namespace ferrule::batching
