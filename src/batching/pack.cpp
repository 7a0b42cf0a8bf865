// An operator on tokens takes the pack as one long sequence. Every other runs in a loop over the sequences,
// as it would for each alone, and so is right whatever it does.
#include "batching/pack.h"

#include <map>

#include "batching/stages.h"
#include "ir/ops.h"
#include "passes/rewriter.h"

namespace ferrule::batching {

using namespace ir;

namespace {

/// Copies nodes with some size in the place of the length. `fetch` gives the values that are made elsewhere.
class StageCopier {
 public:
  StageCopier(Builder& builder, const Stages& stages, Substitution sizes, std::function<Value(Value)> fetch)
      : builder_(builder), stages_(stages), sizes_(std::move(sizes)), fetch_(std::move(fetch)) {}

  void define(Value original, Value copy) { copies_[original.id()] = copy; }

  Value copy_of(Value x) {
    if (!x) return x;
    if (!copies_.contains(x.id())) {
      if (stages_.stage_of(x) == Stages::kRepeated) {
        copy(*x.node());
      } else {
        define(x, fetch_(x));
      }
    }
    return copies_.at(x.id());
  }

  void copy(const Node& node) {
    Values inputs;
    for (const Value input : node.inputs) inputs.push_back(copy_of(input));
    builder_.set_origin(node.origin);
    const Values outputs = builder_.add(sizes_(node), inputs);
    for (size_t i = 0; i < outputs.size(); ++i) define(node.outputs[i], outputs[i]);
  }

 private:
  Builder& builder_;
  const Stages& stages_;
  Substitution sizes_;
  std::function<Value(Value)> fetch_;
  std::map<size_t, Value> copies_;
};

class Packer {
 public:
  Packer(const Single& single, const Stages& stages, Builder& builder)
      : length_(single.length),
        stages_(stages),
        builder_(builder),
        tokens_(builder.graph().new_dimension("tokens", {1, kInt64Max})),
        sequences_(builder.graph().new_dimension("sequences", {1, kInt64Max})),
        whole_(builder, stages, with_length(tokens_),
               [&builder](Value x) { return builder.constant(*x.constant()); }) {}

  void add_input(const std::string& name, Value original, const PortAxes& axes) {
    const Value input =
        builder_.graph().add_input(name, {original.dtype(), port_shape(name, original, axes)});
    if (axes.length == 1) {
      whole_.define(original, unsqueeze(input, {0}));
    } else if (axes.batch == 0) {
      flat_[original.id()] = reshape(input, {product(input.shape())});
    } else {
      whole_.define(original, input);
    }
  }

  void add_lengths() {
    builder_.set_origin(origin_);
    lengths_ = builder_.graph().add_input("lengths", {DType::kInt64, {sequences_}});
    builder_.require_equal(to_sizes(reduce(ReduceKind::kSum, lengths_, {0}))[0], tokens_,
                           "the lengths add up to {}, but there are {} positions");
    longest_ = to_sizes(reduce(ReduceKind::kMax, lengths_, {0}), length_.range())[0];
  }

  void add_stages() {
    for (size_t stage = 0; stage < stages_.nodes().size(); ++stage) {
      if (Stages::is_for_each_sequence(static_cast<int>(stage))) {
        add_loop(stages_.nodes()[stage]);
        continue;
      }
      for (const Node* node : stages_.nodes()[stage])
        stages_.has_packed_kernel(*node) ? add_attention(*node) : whole_.copy(*node);
    }
  }

  void add_output(const std::string& name, Value original, const PortAxes& axes) {
    const Shape shape = port_shape(name, original, axes);
    const bool is_shared = stages_.stage_of(original) == Stages::kShared;
    if (axes.batch < 0 && !is_shared) unsupported("output {} has no axis for the batch", in_quotes(name));
    builder_.set_origin(original.node() != nullptr ? original.node()->origin : origin_);
    if (flat_.contains(original.id())) {
      builder_.graph().add_output(name,
                                  reshape(assume_shape(flat_.at(original.id()), {product(shape)}), shape));
    } else {
      const Value whole = whole_.copy_of(original);
      builder_.graph().add_output(name, is_shared ? broadcast(whole, shape) : reshape(whole, shape));
    }
  }

 private:
  Substitution with_length(const Size& length) const { return {length_.as_dimension()->id, length}; }

  Shape port_shape(const std::string& name, Value original, const PortAxes& axes) const {
    Shape shape = original.shape();
    if (axes.length == 1) shape.erase(shape.begin());
    if (axes.batch == 0) shape[0] = axes.length == 1 ? tokens_ : sequences_;
    if (axes.batch > 0 || depends_on(shape, length_))
      unsupported("{} is neither [batch, length, ...] nor [batch, ...]", in_quotes(name));
    return shape;
  }

  void add_attention(const Node& node) {
    PackedAttention op;
    op.each = *node.as<Attention>();
    op.longest = longest_;
    const Values inputs{whole_.copy_of(node.input(0)), whole_.copy_of(node.input(1)),
                        whole_.copy_of(node.input(2)), lengths_};
    builder_.set_origin(node.origin);
    whole_.define(node.output(), builder_.add_one(std::move(op), inputs));
  }

  /// How a loop stores a sequence's value: by tokens, or else flat.
  Value as_rows(Value original, Value x) const {
    const int axis = token_axis(original, length_);
    return axis >= 0 ? move_axis(x, axis, 0) : reshape(x, {product(x.shape())});
  }

  Value no_rows(Value original) {
    const int axis = token_axis(original, length_);
    Shape shape = axis >= 0 ? original.shape() : Shape();
    if (axis >= 0) shape.erase(shape.begin() + axis);
    shape.insert(shape.begin(), 0);
    return full(builder_, shape, 0, original.dtype());
  }

  void add_loop(const std::vector<const Node*>& nodes) {
    Values read_flat;
    Values written;
    for (const Node* node : nodes) {
      for (const Value input : node->inputs) {
        if (input && flat_.contains(input.id()) &&
            std::ranges::none_of(read_flat, [&](Value each) { return each.is(input); }))
          read_flat.push_back(input);
      }
      std::ranges::copy_if(node->outputs, std::back_inserter(written),
                           [&](Value x) { return stages_.is_needed_later(x); });
    }
    builder_.set_origin(origin_);
    const Value zero = size_scalar(builder_, 0);
    Values initial{builder_.scalar(1, DType::kBool), zero, zero};
    initial.insert(initial.end(), read_flat.size(), zero);
    for (const Value x : written) initial.push_back(no_rows(x));
    const Values last =
        loop(initial, [&](const Values& carried) { return run_one(nodes, read_flat, written, carried); });

    auto rows = last.end() - std::ssize(written);
    for (const Value x : written) {
      const Value stored = *rows++;
      const int axis = token_axis(x, length_);
      if (axis >= 0) whole_.define(x, move_axis(slice(stored, 0, 0, tokens_), 0, axis));
      if (axis < 0) flat_[x.id()] = stored;
    }
  }

  /// A loop carries whether to go on, the sequence's number, its first token, where it begins in each flat
  /// value that is read, and the rows so far of each that is written.
  Values run_one(const std::vector<const Node*>& nodes, const Values& read_flat, const Values& written,
                 const Values& carried) {
    const Value count = gather(lengths_, carried[1], 0);
    const Size length = to_sizes(count, length_.range())[0];
    const auto place = [](Value offset) { return to_sizes(offset, {0, kInt64Max})[0]; };
    const Size start = place(carried[2]);
    Values next{carried[1] + 1 < size_scalar(builder_, sequences_), carried[1] + 1, carried[2] + count};

    StageCopier one(builder_, stages_, with_length(length), [&](Value x) {
      if (x.constant() != nullptr) return builder_.constant(*x.constant());
      const Value whole = whole_.copy_of(x);
      return stages_.stage_of(x) == Stages::kShared ? whole
                                                    : slice(whole, token_axis(x, length_), start, length);
    });
    for (const Value x : read_flat) {
      const Shape shape = with_length(length)(x.shape());
      const Value offset = carried[next.size()];
      one.define(x, reshape(slice(flat_.at(x.id()), 0, place(offset), product(shape)), shape));
      next.push_back(offset + size_scalar(builder_, product(shape)));
    }
    for (const Node* node : nodes) one.copy(*node);
    for (const Value x : written)
      next.push_back(concat({carried[next.size()], as_rows(x, one.copy_of(x))}, 0));
    return next;
  }

  Size length_;
  const Stages& stages_;
  Builder& builder_;
  std::shared_ptr<const Origin> origin_ = std::make_shared<const Origin>(Origin{"sequences", "Pack"});
  Size tokens_;
  Size sequences_;
  Value lengths_;
  Size longest_;
  /// Shared values, and those with a token axis, which here has all the tokens.
  StageCopier whole_;
  /// Any other value of each sequence, flattened and end to end.
  std::map<size_t, Value> flat_;
};

}  // namespace

std::unique_ptr<Graph> pack(const Single& single, const std::vector<PortAxes>& inputs,
                            const std::vector<PortAxes>& outputs, std::optional<size_t> mask,
                            const Evaluator& evaluator) {
  const Graph& graph = *single.graph;
  const Stages stages(single, inputs);
  auto packed = std::make_unique<Graph>();
  packed->name = graph.name;
  packed->needs_denormals = graph.needs_denormals;
  packed->share_dimensions_with(graph);
  {
    Builder builder(*packed, evaluator);
    Packer packer(single, stages, builder);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (i != mask) packer.add_input(graph.input_names[i], graph.body.parameters[i], inputs[i]);
    }
    packer.add_lengths();
    packer.add_stages();
    for (size_t i = 0; i < outputs.size(); ++i)
      packer.add_output(graph.output_names[i], graph.body.results[i], outputs[i]);
  }
  passes::remove_dead_nodes(*packed);
  return packed;
}

}  // namespace ferrule::batching
